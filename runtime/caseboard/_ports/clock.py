"""Time, which the simulator replaces."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeVar

from caseboard_protocol.errors import Unavailable

T = TypeVar("T")


class Alarm(Protocol):
    def cancel(self) -> None: ...


class Clock(ABC):
    @abstractmethod
    def now(self) -> float:
        """Seconds since 1970."""

    @abstractmethod
    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm: ...

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.Event()
        alarm = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            alarm.cancel()

    async def within(self, seconds: float, future: asyncio.Future[T], what: str) -> T:
        """The future's result, or `Unavailable` if that takes too long."""

        def give_up() -> None:
            if not future.done():
                future.set_exception(Unavailable(f"{what} did not answer in {seconds:.3g} s"))

        alarm = self.call_later(seconds, give_up)
        try:
            return await future
        finally:
            alarm.cancel()


class SystemClock(Clock):
    def now(self) -> float:
        return time.time()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm:
        return asyncio.get_running_loop().call_later(seconds, callback)
