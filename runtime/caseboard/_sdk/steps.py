"""Running a step once: find its record, or reserve, run and record."""

import asyncio
import inspect
import math
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, get_args, get_origin

import anyio
import msgspec
from msgspec import Raw
from msgspec.structs import replace

from caseboard_protocol import wire
from caseboard_protocol.errors import Invalid
from caseboard_protocol.messages import Step, Usage

from . import spans
from .errors import PermanentError, TryAgain
from .subjects import encode

# Sends a request to the supervisor, repeating it until it is answered.
Link = Callable[[wire.OfAttempt], Awaitable[Raw]]

_MAX_NAME = 200


async def call(function: Callable[..., Any], *args: Any) -> Any:
    """Await a coroutine function; run any other in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    # A limiter of its own: threads abandoned at a time-out must not starve later ones.
    limiter = anyio.CapacityLimiter(math.inf)
    result = await anyio.to_thread.run_sync(
        function, *args, abandon_on_cancel=True, limiter=limiter
    )
    return await result if inspect.isawaitable(result) else result


class Steps:
    def __init__(self, start: wire.Start, link: Link, *, replaying: bool = False) -> None:
        self._may_have_records = replaying or start.attempt > 1
        self._attempt = start.case_id, start.turn_id, start.attempt
        self._link = link
        self._occurrences: Counter[str] = Counter()
        self._cancelled: list[str] = []  # steps that still hold their reservations

    async def run(
        self,
        name: str,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        reserve: Usage | None,
        usage: Callable[[Any], Usage] | None,
        returns: Any,
    ) -> Step[Any]:
        if not isinstance(name, str) or not 0 < len(name) <= _MAX_NAME:
            raise PermanentError(f"a step needs a name of at most {_MAX_NAME} characters")
        key = self._key(name, function, args)
        with spans.current.step(name) as on_record:
            found: Step[Raw] | None = None
            while reserve and self._cancelled:  # or this step would wait for them in vain
                await self._link(wire.Release(*self._attempt, self._cancelled.pop()))
            if reserve or self._may_have_records:
                begun = await self._link(wire.Begin(*self._attempt, key, reserve or Usage()))
                found = msgspec.json.decode(begun, type=Step[Raw] | None)
            step = found or await self._perform(
                name, key, partial(call, function, *args), reserve, usage
            )
            on_record(step, found is not None)
        # Decoded even when fresh, so that a first run and a retry see the very same value.
        try:
            kind = _return_type(function) if returns is None else returns
            return replace(step, result=msgspec.json.decode(step.result, type=kind))
        except (msgspec.DecodeError, TypeError) as error:
            raise PermanentError(f"step {name}'s result does not fit its type: {error}") from None

    async def _perform(
        self,
        name: str,
        key: str,
        work: Callable[[], Awaitable[Any]],
        reserve: Usage | None,
        usage: Callable[[Any], Usage] | None,
    ) -> Step[Raw]:
        began = time.monotonic()
        try:
            value = await work()
            used = usage(value) if usage else reserve or Usage()
            if not isinstance(used, Usage):
                raise PermanentError(f"step {name}: usage= must return a Usage, not {used!r}")
            try:
                result = encode(value)
            except Invalid as error:
                raise PermanentError(f"step {name}: {error}", usage=used) from None
        except asyncio.CancelledError:
            self._cancelled.append(key)
            raise
        except Exception as error:
            if reserve:
                known = error.usage if isinstance(error, PermanentError | TryAgain) else None
                await self._link(wire.Release(*self._attempt, key, known))
            raise
        seconds = time.monotonic() - began
        stored = await self._link(wire.Record(*self._attempt, key, name, result, seconds, used))
        return replace(msgspec.json.decode(stored, type=Step[Raw]), result=result)

    def _key(self, name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> str:
        """The arguments are hashed, never stored: they may hold secrets."""
        bound = (function.args, function.keywords) if isinstance(function, partial) else ()
        digest = sha256(b"".join(map(_fingerprint, (*args, *bound)))).hexdigest()[:16]
        self._occurrences[call_key := f"{name}:{digest}"] += 1
        return f"{call_key}:{self._occurrences[call_key]}"


def _fingerprint(argument: Any) -> bytes:
    """What is not data, such as a connection pool, counts only by its type."""
    with suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(argument, enc_hook=_as_data, order="deterministic") + b"\n"
    with suppress(TypeError, ValueError, RecursionError):  # keys that cannot be sorted as text
        return ascii(msgspec.to_builtins(argument, enc_hook=_as_data)).encode() + b"\n"
    return f"{type(argument).__qualname__}\n".encode()


def _as_data(value: Any) -> object:
    """Data compares by value. Anything else may change between attempts and still be the same."""
    kind: Any = type(value)
    if isinstance(value, os.PathLike | str | int | float):
        return str(value)
    if hasattr(kind, "tolist"):
        return value.tolist()
    if kind.__eq__ is not object.__eq__ and hasattr(value, "__dict__"):
        return {name: field for name, field in vars(value).items() if not name.startswith("_")}
    return kind.__qualname__


def _return_type(function: Callable[..., Any]) -> Any:
    try:
        kind = inspect.signature(function, eval_str=True).return_annotation
    except (NameError, TypeError, ValueError):
        return Any
    if get_origin(kind) in (Awaitable, Coroutine):
        return get_args(kind)[-1]
    return Any if kind is inspect.Signature.empty else kind
