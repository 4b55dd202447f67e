"""Running a service until a signal stops it."""

import asyncio
import gc
import os
import signal
from collections.abc import Coroutine
from types import FrameType
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)


async def until_signalled(service: Coroutine[Any, Any, None]) -> None:
    """The first SIGINT or SIGTERM cancels the service, which drains. The second exits at once."""
    # Collecting after every 700 new objects, the default, takes a tenth of a busy daemon's time.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    running, signalled = asyncio.create_task(service), False

    # Not the loop's own signal handlers: the second signal must work while an agent blocks it.
    def stop(number: int, _: FrameType | None) -> None:
        nonlocal signalled
        if signalled or os.getpid() != pid:  # a handler's forked helper has nothing to drain
            os._exit(128 + number)
        signalled = True
        running.get_loop().call_soon_threadsafe(running.cancel)

    pid = os.getpid()
    for number in _STOPS:
        signal.signal(number, stop)
    try:
        await running
    except asyncio.CancelledError:
        if not signalled:
            raise
