"""One attempt: from a start to its result or failure."""

import asyncio
from traceback import format_exception
from typing import Any

from msgspec import Struct

from caseboard_protocol import wire
from caseboard_protocol.errors import BudgetExceeded, Conflict

from .agent import AnyAgent, contract_of
from .context import Context
from .errors import PermanentError, TryAgain
from .steps import Link, call

_MAX_ERROR = 2000


class Seat(Struct, frozen=True):
    """An agent in its place in a team."""

    agent: AnyAgent
    types: dict[str, Any] = {}  # the team's, by subject
    shared: Any = None


async def run_turn(seat: Seat, start: wire.Start, link: Link) -> wire.Result | wire.Failure:
    contract = contract_of(seat.agent)
    signature = contract.signature
    ctx = Context(start, contract, link, seat.types, seat.shared)
    try:
        inputs = start.inputs or (await ctx._fetch("inputs", None)).messages
        ctx.inputs = [contract.decode(message) for message in inputs]
        values = list(ctx.inputs) if signature.wants_envelope else [m.body for m in ctx.inputs]
        args = [values if signature.gathers else values[0], *[ctx] * signature.wants_context]
        ctx._outbox.returned(await call(seat.agent.handler, *args))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from None
        return _failure(ctx, error)
    return wire.Result(start.case_id, start.turn_id, start.attempt, ctx._outbox.posts)


def _failure(ctx: Context, raised: BaseException) -> wire.Failure:
    leaves = _leaves(raised)
    decisive = (e for e in leaves if isinstance(e, PermanentError | BudgetExceeded))
    error = next(decisive, leaves[0])
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:_MAX_ERROR]
    # A lone surrogate in the text would otherwise make the report itself fail.
    failure = wire.Failure(*ctx._attempt, text.encode(errors="replace").decode())
    if isinstance(error, PermanentError):
        failure.kind = "permanent"
    elif isinstance(error, BudgetExceeded):
        failure.kind = "budget"
    elif isinstance(error, TryAgain):
        failure.after = min(max(error.after, 0), 1e9)
    elif not isinstance(error, Conflict):
        # As text: structlog's default rendering would print local variables, secrets included.
        ctx.log.warning("the handler raised", exception="".join(format_exception(raised)))
    return failure


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in _leaves(each)]
    return [error]
