"""A group of background tasks that callbacks can add to."""

import asyncio
from collections.abc import Coroutine
from types import TracebackType
from typing import Any, NoReturn, Self

import anyio

_CLEANUP_SECONDS = 10


class Tasks:
    """Cheaper than a task group, which matters at several tasks a turn.

    Leaving the block cancels them. The first error is not thrown into the block; `failure` has it.
    """

    def __init__(self) -> None:
        # Ordered, so that a simulation replays exactly.
        self._running: dict[asyncio.Task[None], None] = {}
        self._errors: list[BaseException] = []
        self._failed = asyncio.Event()
        self.loop = asyncio.get_running_loop()
        self.closed = False

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self._running[task] = None
        task.add_done_callback(self._done)
        if self.closed:
            task.cancel()
        return task

    def fail(self, error: BaseException) -> None:
        self._errors.append(error)
        self._failed.set()

    async def failure(self) -> NoReturn:
        await self._failed.wait()
        raise self._errors[0]

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self.closed = True
        for task in self._running:
            task.cancel()
        if self._running:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._running, timeout=_CLEANUP_SECONDS)
