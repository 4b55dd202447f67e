"""The daemon's own start and stop, and its index's process."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from caseboard import Client, Team, serve
from tests.faults.support import TEAMS
from tests.faults.teams import Job
from tests.support.daemon import eventually
from tests.support.messages import Go
from tests.support.processes import Daemon


async def test_it_can_be_cancelled_while_a_lifespan_is_still_starting(tmp_path):
    starting = asyncio.Event()

    @asynccontextmanager
    async def unreachable_database():
        starting.set()
        await anyio.sleep_forever()
        yield

    team = Team("t", [], opens_on=Go, lifespan=unreachable_database)
    serving = asyncio.create_task(serve(team, data=tmp_path, listen="127.0.0.1:0"))
    await starting.wait()
    serving.cancel()
    await asyncio.wait([serving], timeout=30)
    assert serving.cancelled()


def command_of(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def indexer_of(daemon):
    lists = Path(f"/proc/{daemon.pid}/task").glob("*/children")
    children = [int(pid) for each in lists for pid in each.read_text().split()]
    return next(pid for pid in children if b"indexer_child" in command_of(pid))


@pytest.mark.slow
async def test_the_index_is_started_again_if_it_dies_and_never_outlives_the_daemon(tmp_path):
    with Daemon(tmp_path, f"{TEAMS}:sums") as daemon:
        async with Client(daemon.nats) as client:
            first = indexer_of(daemon)
            assert daemon.nats.encode() not in command_of(first)
            os.kill(first, signal.SIGKILL)
            case = await client.run("sums", Job(1))
            assert [each.id for each in await client.cases()] == [case.id]
        second = indexer_of(daemon)
        daemon.kill()
        await eventually(lambda: not command_of(second))
