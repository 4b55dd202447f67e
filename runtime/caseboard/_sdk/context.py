"""`Context`: what a handler can know and do during its turn."""

from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Any, Literal, TypeVar, overload

import msgspec
import structlog
from msgspec import Raw
from msgspec.structs import replace

from caseboard_protocol import wire
from caseboard_protocol.messages import Entity, Message, State, Step, Usage
from caseboard_protocol.views import CaseSummary

from .agent import Contract
from .decoding import decode
from .posts import Outbox, Source
from .steps import Link, Steps
from .subjects import Topics, patterns_of, types_in

T = TypeVar("T")


class Context:
    """Posts and asks take effect together, when the handler returns. Steps are recorded at once."""

    def __init__(
        self, start: wire.Start, contract: Contract, link: Link, types: dict[str, Any], shared: Any
    ) -> None:
        self.agent = contract.spec.name
        self.case_id = start.case_id
        self.trace_id = start.trace_id
        self.turn_id = start.turn_id
        """The same on every retry and redrive: the idempotency key for outside effects."""
        self.round = start.round
        self.attempt = start.attempt
        self.key = start.key
        """The case's key, by path."""
        self.previous = start.previous
        """The id of the case before this one with the same key, if there was one."""
        self.inputs: list[Message[Any]] = []
        self.shared = shared
        """What the team's `lifespan` yielded."""
        self._start, self._contract, self._link, self._types = start, contract, link, types
        self._outbox = Outbox(contract)

    @cached_property
    def log(self) -> structlog.typing.FilteringBoundLogger:
        logger: structlog.typing.FilteringBoundLogger = structlog.get_logger("caseboard").bind(
            agent=self._contract.spec.name,
            case_id=self.case_id,
            trace_id=self.trace_id,
            turn_id=self.turn_id,
            attempt=self.attempt,
        )
        return logger

    def post(
        self,
        body: object,
        sources: Iterable[Source] | None = None,
        delay: float = 0,
        once: str | None = None,
        *,
        subject: str | None = None,
    ) -> None:
        """Post a message, whose type must be in the return annotation or in `posts=`.

        sources: the messages or steps that it cites, or their ids; by default this turn's steps.
        delay: seconds until it appears. The timer survives restarts, and no worker waits.
        once: a key. Of the case's posts with this key, only the first appears.
        subject: for a body that is plain JSON.
        """
        self._outbox.post(body, sources, delay, once, subject)

    def ask(
        self,
        question: object,
        *,
        default: object,
        timeout: float,
        sources: Iterable[Source] | None = None,
        once: str | None = None,
        subject: str | None = None,
    ) -> None:
        """Post a question for a person or a machine. The answer comes as a later message.

        With no answer after `timeout` seconds, `default` is the answer.
        """
        self._outbox.ask(question, default, timeout, sources, once, subject)

    @overload
    async def read(self, what: type[T]) -> list[Message[T]]: ...
    @overload
    async def read(self, what: Topics | None = None) -> list[Message[Any]]: ...
    async def read(self, what: Topics | None = None) -> list[Message[Any]]:
        """The board's messages, in order, as they stood when this turn first started."""
        return self._decoded((await self._fetch("board", what)).messages, what)

    @overload
    async def causes(self, what: type[T]) -> list[Message[T]]: ...
    @overload
    async def causes(self, what: Topics | None = None) -> list[Message[Any]]: ...
    async def causes(self, what: Topics | None = None) -> list[Message[Any]]:
        """What caused this turn's inputs: an answer's question, a dead letter's inputs."""
        return self._decoded((await self._fetch("causes", what)).messages, what)

    async def entities(self) -> dict[str, Entity[Any]]:
        """Each entity's last event, inherited ones included."""
        page = await self._fetch("entities", None)
        return {
            message.entity: Entity(message.entity, message, page.last_seen[message.entity])
            for message in self._decoded(page.messages, None)
            if message.entity
        }

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]],
        *args: Any,
        reserve: Usage | None = None,
        usage: Callable[[T], Usage] | None = None,
        returns: Any = None,
    ) -> T: ...
    @overload
    async def step(
        self,
        name: str,
        fn: Callable[..., T],
        *args: Any,
        reserve: Usage | None = None,
        usage: Callable[[T], Usage] | None = None,
        returns: Any = None,
    ) -> T: ...
    async def step(
        self,
        name: str,
        fn: Callable[..., Any],
        *args: Any,
        reserve: Usage | None = None,
        usage: Callable[[Any], Usage] | None = None,
        returns: Any = None,
    ) -> Any:
        """Run `fn(*args)` and record its result; a retry of this turn gets the record instead.

        The result comes back through JSON, as `returns` or else as `fn`'s return annotation.

        reserve: the most that it may cost. It waits for other reservations to settle, and raises
            `BudgetExceeded` if it cannot fit.
        usage: what it did cost, from its result; the whole reservation by default.
        """
        return (await self._steps.run(name, fn, args, reserve, usage, returns)).result

    async def record(
        self,
        name: str,
        fn: Callable[..., Any],
        *args: Any,
        reserve: Usage | None = None,
        usage: Callable[[Any], Usage] | None = None,
        returns: Any = None,
    ) -> Step[Any]:
        """Like `step`, but gives the whole record, which a post can cite by itself."""
        return await self._steps.run(name, fn, args, reserve, usage, returns)

    @overload
    async def recent(self, what: type[T], *, within: float) -> list[Message[T]]: ...
    @overload
    async def recent(self, what: Topics, *, within: float) -> list[Message[Any]]: ...
    async def recent(self, what: Topics, *, within: float) -> list[Message[Any]]:
        """Events of the last `within` seconds that are not in this case: the latest 1,000.

        It is recorded as a step, whose id each message carries, so that they can be cited.
        """

        async def fetch(subjects: tuple[str, ...], seconds: float) -> Raw:
            return await self._link(wire.Recent(*self._attempt, subjects, seconds))

        step = await self.record(
            "recent", fetch, patterns_of(what), within, returns=list[Message[Raw]]
        )
        here = {"id": step.id, "case_id": self.case_id, "trace_id": self.trace_id}
        return self._decoded([replace(message, **here) for message in step.result], what)

    async def cases(
        self, like: str | None = None, *, state: State | None = None, limit: int = 10
    ) -> Step[list[CaseSummary]]:
        """The team's other cases: those that share most words with `like`, or else the newest."""

        async def fetch(*query: Any) -> Raw:
            return await self._link(wire.Recall(*self._attempt, *query))

        return await self.record("cases", fetch, like, state, limit, returns=list[CaseSummary])

    @property
    def _attempt(self) -> tuple[str, str, int]:
        return self.case_id, self.turn_id, self.attempt

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self._start, self._link)

    async def _fetch(
        self, what: Literal["board", "inputs", "causes", "entities"], topics: Topics | None
    ) -> wire.Page:
        subjects = None if topics is None else patterns_of(topics)
        whole = wire.Page([], 0)
        while whole.next is not None:
            data = await self._link(wire.Read(*self._attempt, what, subjects, whole.next))
            page = msgspec.json.decode(data, type=wire.Page)
            whole.messages += page.messages
            whole.last_seen |= page.last_seen
            whole.next = page.next
        return whole

    def _decoded(self, messages: list[Message[Raw]], topics: Topics | None) -> list[Message[Any]]:
        types = {**self._types, **self._contract.types, **types_in(topics or ())}
        return [decode(message, types) for message in messages]
