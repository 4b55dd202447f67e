"""A clock that moves only when told to, and a seeded order for whatever is in flight."""

import asyncio
import heapq
import math
import random
from collections.abc import Callable
from itertools import count

from .._ports import Clock

Callback = Callable[[], object]

_MOST_SPINS = 200


class _Alarm:
    def __init__(self, callback: Callback) -> None:
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        self.callback = None


class VirtualClock(Clock):
    def __init__(self, seed: int, start: float) -> None:
        self.random = random.Random(seed)
        self.stirred = asyncio.Event()  # set whenever there is something new to do
        self._now = start
        self._alarms: list[tuple[float, int, _Alarm]] = []
        self._order = count()
        self._in_flight: list[Callback] = []

    def now(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callback) -> _Alarm:
        alarm = _Alarm(callback)
        # Always later than now, or a rounding error could make a timer spin without end.
        due = max(self._now + seconds, math.nextafter(self._now, math.inf) if seconds > 0 else 0)
        heapq.heappush(self._alarms, (due, next(self._order), alarm))
        self.stirred.set()
        return alarm

    def call_soon(self, callback: Callback) -> None:
        """Deliver at this very instant, in an order that the seed decides."""
        self._in_flight.append(callback)
        self.stirred.set()

    @property
    def next_alarm(self) -> float:
        while self._alarms and not self._alarms[0][2].callback:
            heapq.heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else math.inf

    def move_to(self, instant: float) -> None:
        self._now = max(self._now, min(instant, self.next_alarm))

    async def run_instant(self) -> None:
        """Do everything that can happen without time passing."""
        while True:
            await _let_tasks_run()
            if self._in_flight:
                chosen = self.random.randrange(len(self._in_flight))
                self._in_flight[chosen], self._in_flight[-1] = (
                    self._in_flight[-1],
                    self._in_flight[chosen],
                )
                self._in_flight.pop()()
            elif self.next_alarm <= self._now:
                if callback := heapq.heappop(self._alarms)[2].callback:
                    callback()
            else:
                return


async def _let_tasks_run() -> None:
    """Yield until no other task is ready. asyncio has no public way to ask; other loops, none."""
    ready = getattr(asyncio.get_running_loop(), "_ready", True)
    for _ in range(_MOST_SPINS):
        await asyncio.sleep(0)
        if not ready:
            return
