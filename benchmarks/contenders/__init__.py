"""Each system under test, written as its own docs recommend.

A contender is `async with module.start(workload, fsync, folder) as run`, and `await run(n)` takes
one alert through the workload and returns its result.

    chain5   five steps in a row, each adding 1 to `count`
    fan8     one step makes eight parts, eight steps each add 1 to one, and a last one sums them
"""

PADDING = "x" * 460  # so that an alert is about 500 bytes


def expected(workload: str, n: int) -> int:
    return n + 5 if workload == "chain5" else 8 * (n + 1)
