"""Running a service so that cancelling it drains it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import anyio

Started = Callable[[], Awaitable[object]]


async def run_until_cancelled(service: Callable[[Started], Coroutine[Any, Any, None]]) -> None:
    """Once it is ready the service calls its argument, which gives the wait for the order to stop.

    It has a task of its own, so nothing that its drain needs is cancelled with us. Before it is
    ready it has nothing to drain, and is simply cancelled.
    """
    stop, ready = asyncio.Event(), False

    def started() -> Awaitable[object]:
        nonlocal ready
        ready = True
        return stop.wait()

    running = asyncio.create_task(service(started))
    try:
        await asyncio.wait([running])
    finally:
        stop.set()
        if not ready:
            running.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([running])
        if not running.cancelled():
            running.result()


async def first_of(*waits: Awaitable[object]) -> None:
    """Return, or raise, as the first of these does."""
    racing = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in racing:
            task.cancel()
