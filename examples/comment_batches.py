"""A fan-out with a join, and a fallback for the branch that fails.

python examples/comment_batches.py
caseboard serve examples/comment_batches.py:team
"""

import asyncio
from collections import Counter

from msgspec import Struct

from caseboard import Context, DeadLetter, Team, TryAgain, agent, subject
from caseboard.testing import Simulator


@subject("comments.exported")
class Comments(Struct):
    texts: list[str]


@subject("comments.batch")
class Batch(Struct):
    texts: list[str]


@subject("comments.tally")
class Tally(Struct):
    moods: dict[str, int]
    by_rule: bool = False


@subject("comments.summary")
class Summary(Struct):
    moods: dict[str, int]
    batches: int
    by_rule: int


async def ask_model(texts: list[str]) -> list[str]:
    """Stands in for a model, and like a real one it chokes on some input."""
    if any(len(text) > 1000 for text in texts):
        raise TryAgain("the model timed out")
    return ["unhappy" if "broke" in text or "refund" in text else "happy" for text in texts]


@agent
async def split(comments: Comments) -> list[Batch]:
    return [Batch(comments.texts[n : n + 100]) for n in range(0, len(comments.texts), 100)]


@agent(retries=2, concurrency=4)
async def analyse(batch: Batch, ctx: Context) -> Tally:
    return Tally(Counter(await ctx.step("model", ask_model, batch.texts)))


@agent
async def fall_back(_: DeadLetter, ctx: Context) -> Tally | None:
    texts = [text for batch in await ctx.causes(Batch) for text in batch.body.texts]
    moods = Counter("unhappy" if "refund" in text else "unknown" for text in texts)
    return Tally(moods, by_rule=True) if texts else None


@agent
async def summarise(tallies: list[Tally]) -> Summary:
    moods = sum((Counter(tally.moods) for tally in tallies), Counter[str]())
    return Summary(moods, len(tallies), sum(tally.by_rule for tally in tallies))


team = Team(
    "comments", [split, analyse, fall_back, summarise], opens_on=[Comments], ends_on=[Summary]
)

EXPORT = Comments(["love it", "works well", "it broke", "fast delivery", "refund please"] * 200)
EXPORT.texts[640] = "so good " * 500


async def main() -> None:
    async with Simulator(team) as sim:
        case = await sim.run(team, EXPORT)
    print(f"{len(EXPORT.texts):,} comments in {case.result.batches} batches ({case.reason})")
    for turn in case.turns:
        if turn.state == "dead":
            print(f"A rule took one over after {turn.attempts} attempts: {turn.error}")
    for mood, count in sorted(case.result.moods.items()):
        print(f"  {mood:8}{count:4}")


if __name__ == "__main__":
    asyncio.run(main())
