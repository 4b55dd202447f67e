"""The same backend twice: in memory, and on each version of nats-server."""

import asyncio
import secrets
from contextlib import AsyncExitStack

import pytest

from caseboard._memory import Cluster, Network, VirtualClock
from caseboard._nats import NatsOptions, connect
from caseboard._ports import Pace
from tests.support.programs import NATS_SUITES
from tests.support.servers import NatsServer


@pytest.fixture(scope="module", params=["memory", *NATS_SUITES])
def server(request):
    if request.param == "memory":
        yield None
        return
    with NatsServer(suite=request.param) as started:
        yield started


@pytest.fixture
async def join(server):
    """Each call gives another process's backend, on one new installation."""
    if server:
        options = NatsOptions(server.url, prefix=f"t{secrets.token_hex(4)}")
        async with AsyncExitStack() as stack:
            yield lambda: stack.enter_async_context(connect(options, replicas=1))
        return
    cluster = Cluster(clock := VirtualClock(0, 1000.0))

    async def in_memory():
        return Network(cluster).backend(Pace())

    async def keep_time():
        while True:
            await clock.run_instant()
            await asyncio.sleep(0.001)
            clock.move_to(clock.now() + 0.001)

    ticking = asyncio.create_task(keep_time())
    yield in_memory
    ticking.cancel()
