"""Running a service so that cancelling it drains it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import anyio


async def run_until_cancelled(
    service: Callable[[asyncio.Event], Coroutine[Any, Any, None]],
) -> None:
    """The service gets a task of its own, so nothing that its drain needs is cancelled with us."""
    stop = asyncio.Event()
    running = asyncio.create_task(service(stop))
    try:
        await asyncio.wait([running])
    finally:
        stop.set()
        with anyio.CancelScope(shield=True):
            await running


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
