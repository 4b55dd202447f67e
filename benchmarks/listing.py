"""How quickly a full store lists and searches, and that deleting its index loses nothing.

    python benchmarks/listing.py [CASES]

A real daemon runs every case. Times are of whole HTTP requests, from a client in the same process.
It exits with 1 if any request takes 200 ms, or if the rebuilt index differs from the first.
"""

import argparse
import asyncio
import hashlib
import logging
import shutil
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
import httpx2
import structlog
from msgspec import Struct

from caseboard import Client, Team, agent, serve, subject

TARGET_MS = 200
REPEATS = 15
IN_FLIGHT = 200
SYMPTOMS = ["disk full", "slow responses", "certificate expired", "out of memory", "queue backlog"]
QUERIES = {
    "first page": "",
    "first page of a team's closed cases": "team=listing&state=closed",
    "filter that matches nothing": "reason=budget",
    "search for one case": "search=host0x",
    "search that matches a fifth": "search=certificate+expired",
    "search that matches all": "search=checked",
    "search for a word's beginning": "search=h",
}


@subject("bench.alert")
class Alert(Struct):
    host: str
    service: str
    symptom: str


@subject("bench.report")
class Report(Struct):
    summary: str


@agent
async def report(alert: Alert) -> Report:
    return Report(f"Checked {alert.host} of {alert.service}: {alert.symptom}.")


team = Team("listing", [report], opens_on=[Alert], ends_on=[Report], key="host")


@asynccontextmanager
async def daemon(data: Path) -> AsyncIterator[tuple[str, httpx2.AsyncClient]]:
    async with anyio.create_task_group() as tasks:
        serving = await tasks.start(
            partial(serve, team, data=data, listen="127.0.0.1:0", fsync=False)
        )
        async with httpx2.AsyncClient(base_url=serving.url, timeout=60, trust_env=False) as http:
            yield serving.nats, http
        tasks.cancel_scope.cancel()


async def fill(nats: str, count: int) -> None:
    numbers = iter(range(count))

    async def send(client: Client) -> None:
        for n in numbers:
            alert = Alert(f"host{n}x", f"service{n % 200}", SYMPTOMS[n % len(SYMPTOMS)])
            await client.run(team, alert)

    async with Client(nats) as client:
        await asyncio.gather(*(send(client) for _ in range(IN_FLIGHT)))


async def get(http: httpx2.AsyncClient, path: str) -> httpx2.Response:
    while (reply := await http.get(path)).status_code == 503:  # the index is being built
        await asyncio.sleep(0.1)
    return reply.raise_for_status()


async def timings(http: httpx2.AsyncClient) -> float:
    """Print each query's times, and return the slowest of all, in milliseconds."""
    paths = {name: f"/v1/cases?{query}" for name, query in QUERIES.items()}
    slowest = 0.0
    for name, path in {**paths, "scorecards": "/v1/scorecards"}.items():
        times = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            reply = await get(http, path)
            times.append((time.perf_counter() - began) * 1000)
        rows = len(next(iter(reply.json().values())))
        median, worst = statistics.median(times), max(times)
        print(f"{name:38} {rows:4} rows  median {median:6.1f} ms  worst {worst:6.1f} ms")
        slowest = max(slowest, worst)
    return slowest


async def contents(http: httpx2.AsyncClient) -> tuple[int, str, list[object]]:
    """The number of closed cases, a hash of every page and search, and the scorecards."""
    digest, closed, after = hashlib.sha256(), 0, ""
    while after is not None:
        reply = await get(http, f"/v1/cases?limit=1000&after={after}")
        digest.update(reply.content)
        page = reply.json()
        closed += sum(case["state"] == "closed" for case in page["cases"])
        after = page["next"]
    for query in QUERIES.values():
        digest.update((await get(http, f"/v1/cases?{query}")).content)
    return closed, digest.hexdigest(), (await get(http, "/v1/scorecards")).json()["scorecards"]


async def main(count: int, data: Path) -> bool:
    async with daemon(data) as (nats, http):
        began = time.perf_counter()
        await fill(nats, count)
        await get(http, "/v1/cases?limit=1")
        print(f"ran {count:,} cases in {time.perf_counter() - began:.1f} s")
        slowest = await timings(http)
        before = await contents(http)
    shutil.rmtree(data / "index")
    began = time.perf_counter()
    async with daemon(data) as (_, http):
        await get(http, "/v1/cases?limit=1")
        print(f"started and rebuilt the deleted index in {time.perf_counter() - began:.1f} s")
        after = await contents(http)
    whole = after == before and after[0] == count
    print(f"it lists {after[0]:,} closed cases:", "nothing lost" if whole else "IT DIFFERS")
    print(f"slowest request: {slowest:.0f} ms, against a target of {TARGET_MS} ms")
    return whole and slowest < TARGET_MS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=int, nargs="?", default=100_000)
    cases = parser.parse_args().cases
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    with tempfile.TemporaryDirectory(prefix="caseboard-") as folder:
        raise SystemExit(not asyncio.run(main(cases, Path(folder))))
