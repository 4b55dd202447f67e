"""Processes whose every message may be dropped, delayed or repeated, and that pause and crash."""

import asyncio
from functools import partial

from caseboard._memory import Network
from caseboard._ports import Clock


class Weather:
    """How bad the network is. Each seed draws its own; `calm` ends it."""

    def __init__(self, random):
        self.random = random
        self.drop, self.repeat, self.delay = (random.choice([0, 0.01, 0.05]) for _ in range(3))
        self.latency = random.choice([0.001, 0.02, 0.1])

    def calm(self):
        self.drop = self.repeat = self.delay = 0
        self.latency = 0.001

    def delays(self):
        """One delay for each copy of a message that arrives."""
        draw = self.random.random
        copies = 0 if draw() < self.drop else 2 if draw() < self.repeat else 1
        return [draw() * (10 if draw() < self.delay else self.latency) for _ in range(copies)]


class Process(Network, Clock):
    """One process's network and clock. Every await in caseboard ends in one of the two."""

    def __init__(self, cluster, weather, skew=0):
        super().__init__(cluster)
        self.world, self.clock = cluster.clock, self
        self.weather, self.skew = weather, skew
        self.task = None
        self.crashed = False
        self._held = None  # what came due while it was paused

    def now(self):
        return self.world.now() + self.skew

    def call_later(self, seconds, callback):
        alarm = _Alarm(callback)
        # A microsecond late, as a real timer is: with skew, "exactly on time" may round to early.
        alarm.inner = self.world.call_later(seconds + 1e-6, partial(self._run, alarm.ring))
        return alarm

    def carry(self, deliver):
        if not self.crashed:
            for delay in self.weather.delays():
                self.world.call_later(delay, partial(self._run, deliver))

    def pause(self, seconds):
        if self._held is None:
            self._held = []
            self.world.call_later(seconds, self.resume)

    def resume(self):
        held, self._held = self._held or [], None
        for callback in held:
            self.world.call_soon(callback)

    def start(self, main):
        self.task = asyncio.create_task(main)
        return self

    def crash(self):
        """What it has already sent may still arrive."""
        self.crashed = True
        self.task.cancel()
        self.resume()

    def _run(self, callback):
        if self._held is None:
            callback()
        else:
            self._held.append(callback)


class _Alarm:
    def __init__(self, callback):
        self.callback = callback

    def ring(self):
        if self.callback:
            self.callback()

    def cancel(self):
        self.callback = None
        self.inner.cancel()
