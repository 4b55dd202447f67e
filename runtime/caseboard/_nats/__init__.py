"""The ports, on real NATS. No other package imports nats-py."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from caseboard_protocol.subjects import Names

from .._ports import Backend, SystemClock, Tasks
from .bus import NatsBus
from .connection import Connection
from .log import NatsLog
from .options import NatsOptions
from .streams import create_streams, stream_names

__all__ = ["NatsOptions", "connect"]


@asynccontextmanager
async def connect(options: NatsOptions, *, replicas: int | None = None) -> AsyncIterator[Backend]:
    """Connect, and stay connected. With `replicas`, create the streams that are missing."""
    names, clock = Names(options.prefix), SystemClock()
    async with Tasks() as tasks, Connection(options, tasks, clock) as connection:
        if replicas is not None:
            await create_streams(connection, names, replicas)
        events, board, state, objects = (NatsLog(connection, name) for name in stream_names(names))
        yield Backend(names, NatsBus(connection), events, board, state, objects, clock)
