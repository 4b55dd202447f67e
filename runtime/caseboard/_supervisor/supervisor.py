"""One term of office: from taking over a team until being stopped or deposed."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

import msgspec

from caseboard_protocol.errors import Unavailable
from caseboard_protocol.state import Lease

from .._ports import Backend, Tasks
from .agent_desk import AgentDesk
from .control_desk import ControlDesk
from .feed import Feed
from .lanes import Lanes
from .observer import Observer
from .registry import Registry
from .roles import TeamRole
from .shared import Shared

_LONGEST_DOUBT = 60


class Supervisor:
    def __init__(
        self,
        backend: Backend,
        role: TeamRole,
        lease: Lease,
        tasks: Tasks,
        observers: Sequence[Observer],
    ) -> None:
        self.shared = Shared(backend, role.variants, lease.epoch, tasks, observers)
        self.lanes = Lanes(self.shared)
        self.feed = Feed(self.shared, self.lanes, lease.checkpoint)
        self._registry = Registry(self.shared)
        self._agents = AgentDesk(self.shared, self.lanes, self._registry)
        self._control = ControlDesk(self.shared, self.lanes, self.feed, self._registry, role.types)

    async def run(self) -> NoReturn:
        shared = self.shared
        bus, names, team = shared.backend.bus, shared.backend.names, shared.team
        with ExitStack() as stack:
            stack.callback(
                await bus.subscribe(names.agent(team, "*"), self._agents.handle, sole=True)
            )
            stack.callback(
                await bus.subscribe(names.control(team), self._control.handle, sole=True)
            )
            bus.send(names.hello(team), msgspec.json.encode({"epoch": shared.epoch}))
            await self._registry.load()
            await self.lanes.take_over()
            shared.tasks.spawn(self.feed.run())
            shared.tasks.spawn(self._keep_roster())
            shared.tasks.spawn(self._settle_rooms())
            while True:
                shared.crew.sweep()
                await shared.clock.sleep(shared.backend.pace.heartbeat)
                if not bus.connected:
                    shared.hold_hearing()

    async def _settle_rooms(self) -> None:
        """A late commit can only open a lane with a queue, or with an event that we have now read.

        Once each of those has had a commit of ours, none can, and the count of open cases is true.
        """
        await self.feed.caught_up.wait()
        with suppress(Unavailable):  # one lane in trouble must not keep the team from opening cases
            await self.shared.clock.within(_LONGEST_DOUBT, self.lanes.flushed(), "a lane")
        self.shared.rooms_in_doubt = 0
        self.shared.rooms.offer()

    async def _keep_roster(self) -> NoReturn:
        while True:
            await self.shared.clock.sleep(2 * self.shared.backend.pace.heartbeat)
            with suppress(Unavailable):
                await self.lanes.save_roster()
