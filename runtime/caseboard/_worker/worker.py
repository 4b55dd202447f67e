"""All the agents that one process runs."""

import asyncio
import re
import secrets
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from typing import Self

from .._ports import Backend, Tasks
from .._sdk.agent import AnyAgent
from .._sdk.team import Team, types_of
from .._sdk.turn import Seat
from .station import Station


def process_name() -> str:
    """New at every start, so that a restarted process is never taken for its former self."""
    host = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])[:32]
    return f"{host}-{secrets.token_hex(4)}"


class Worker:
    def __init__(self, backend: Backend, tasks: Tasks, stations: list[Station]) -> None:
        self._backend, self.tasks, self.stations = backend, tasks, stations

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        backend: Backend,
        name: str,
        teams: Iterable[Team],
        plug_ins: Iterable[tuple[str, AnyAgent]] = (),
    ) -> AsyncIterator[Self]:
        """`plug_ins` are single agents, each with the name of the team that it joins."""
        seats: dict[tuple[str, str], dict[str | None, Seat]] = {}
        async with AsyncExitStack() as stack:
            for team in teams:
                shared = await stack.enter_async_context(team.lifespan()) if team.lifespan else None
                for agent in team.agents:
                    seat = Seat(agent, types_of(team), shared)
                    seats.setdefault((team.name, agent.name), {})[team.variant] = seat
            for team_name, agent in plug_ins:
                seats[team_name, agent.name] = {None: Seat(agent)}
            tasks = await stack.enter_async_context(Tasks())
            stations = [Station(backend, key[0], each, name, tasks) for key, each in seats.items()]
            subscriptions = stack.enter_context(ExitStack())
            for station in stations:
                await station.open(subscriptions)
            yield cls(backend, tasks, stations)

    @property
    def busy(self) -> set[tuple[str, int]]:
        return {attempt for station in self.stations for attempt in station.running}

    async def register(self) -> None:
        for station in self.stations:
            await station.register()

    def start(self) -> None:
        for station in self.stations:
            self.tasks.spawn(station.keep_beating())

    async def drain(self, seconds: float) -> None:
        """Let running turns finish, for so long at most, then tell the supervisor that we go."""
        if not self.stations:
            return
        draining = [self.tasks.spawn(station.drain()) for station in self.stations]
        alarm = self._backend.clock.call_later(seconds, lambda: [t.cancel() for t in draining])
        await asyncio.wait(draining)
        alarm.cancel()
        await asyncio.wait([self.tasks.spawn(station.leave()) for station in self.stations])
