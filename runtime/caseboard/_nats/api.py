"""JetStream's request API, called directly: nats-py's wrappers cost a third of the throughput."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from nats.aio.msg import Msg

from caseboard_protocol.errors import Unavailable

from .._ports import NoResponders, Stale
from .connection import Connection, status_of

TIMEOUT = 5.0
# A cluster says nothing to a call while it has no leader, or if it gives a consumer to a dead peer.
_REPEATED, _REPEAT_AFTER = ("STREAM.INFO.", "STREAM.MSG.GET.", "CONSUMER.CREATE."), 1.0

NO_MESSAGE, NO_STREAM = 10037, 10059
_WRONG_SEQUENCE = {10071, 10164}  # the second is a cluster's "another write is in flight"


class Problem(Struct):
    err_code: int = 0
    description: str = ""


class Stored(Struct):
    subject: str
    seq: int
    time: datetime
    data: bytes = b""
    hdrs: bytes = b""


class StreamState(Struct):
    last_seq: int = 0
    subjects: dict[str, int] | None = None


class Answer(Struct):
    """The fields that we read, from every kind of answer."""

    error: Problem | None = None
    seq: int = 0
    message: Stored | None = None
    name: str = ""
    num_pending: int = 0
    created: str = ""
    state: StreamState | None = None
    config: dict[str, Any] = {}


class Refusal(Unavailable):
    def __init__(self, problem: Problem) -> None:
        super().__init__(f"JetStream refused: {problem.description}")
        self.number = problem.err_code


_answers = msgspec.json.Decoder(Answer)


async def call(connection: Connection, operation: str, body: object = None) -> Answer:
    data = b"" if body is None else msgspec.json.encode(body)
    subject = f"$JS.API.{operation}"
    future: asyncio.Future[Answer] = connection.loop.create_future()
    reply, again = _expect(connection, future, subject, storing=False), None

    def send() -> None:
        nonlocal again
        connection.publish(subject, data, reply)
        if operation.startswith(_REPEATED):
            again = connection.clock.call_later(_REPEAT_AFTER, send)

    send()
    try:
        return await future
    finally:
        if again:
            again.cancel()


def store(
    connection: Connection, subject: str, data: bytes, headers: Mapping[str, str] | None
) -> asyncio.Future[int]:
    """Publish to a stream. The result is the message's sequence."""
    future: asyncio.Future[int] = connection.loop.create_future()
    connection.publish(subject, data, _expect(connection, future, subject, storing=True), headers)
    return future


def _expect(
    connection: Connection, future: asyncio.Future[Any], subject: str, *, storing: bool
) -> str:
    def receive(message: Msg) -> None:
        if status_of(message):
            future.set_exception(NoResponders(f"no JetStream stream answers on {subject}"))
            return
        try:
            answer = _answers.decode(message.data)
        except msgspec.DecodeError:
            return  # from a plain subscriber that answers whatever it sees
        if answer.error:
            stale = answer.error.err_code in _WRONG_SEQUENCE
            future.set_exception(Stale(subject) if stale else Refusal(answer.error))
        elif not storing:
            future.set_result(answer)
        elif answer.seq:
            future.set_result(answer.seq)

    return connection.expect_reply(future, receive, TIMEOUT)
