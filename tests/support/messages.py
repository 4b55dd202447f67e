"""Message types and small helpers that many tests share."""

from msgspec import Struct

from caseboard import subject


@subject("t.go")
class Go(Struct):
    n: int = 0
    key: str | None = None


@subject("t.more")
class More(Struct):
    n: int = 0
    key: str | None = None


@subject("t.ping")
class Ping(Struct):
    n: int = 0


@subject("t.pong")
class Pong(Struct):
    n: int = 0


@subject("t.done")
class Done(Struct):
    text: str = ""


@subject("t.question")
class Question(Struct):
    n: int = 0


@subject("t.verdict")
class Verdict(Struct):
    approved: bool


def bodies(case, kind):
    return [message.body for message in case.messages if isinstance(message.body, kind)]


def posts(case):
    return [message for message in case.messages if message.author != "event"]


async def all_cases(client, **filters):
    """Oldest first, and whole."""
    return [await client.case(c.id) for c in reversed(await client.cases(limit=1000, **filters))]


async def only_case(client):
    (case,) = await all_cases(client)
    return case
