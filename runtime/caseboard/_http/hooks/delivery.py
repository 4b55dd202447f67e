"""One request from a sender, and the events made of it."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from caseboard_protocol import bodies
from caseboard_protocol.errors import Invalid, TooLarge
from caseboard_protocol.subjects import REJECTED, check_subject

from ..._store.events import Outgoing, check

MAX_EVENTS = 100_000


class Delivery(Struct, frozen=True):
    hook: str
    body: bytes
    headers: Mapping[str, str]  # names in lower case
    at: float

    def json(self) -> Any:
        return bodies.parse(self.body)

    def __post_init__(self) -> None:
        """Refuse before decoding: millions of empty objects would take half a gigabyte."""
        most = 10 * MAX_EVENTS
        if 2 * most < len(self.body) and bodies.skeleton(self.body).count(b"[") > most:
            raise TooLarge(f"the request holds more than the limit of {most:,} objects and arrays")


def listed(value: Any) -> list[Any]:
    """The items of a batch, or the one item that was sent alone."""
    items = value if isinstance(value, list) else [value]
    if len(items) > MAX_EVENTS:
        raise TooLarge(f"the request holds {len(items):,} items; the limit is {MAX_EVENTS:,}")
    return items


def event(
    subject: str,
    body: object,
    *,
    id: str | None = None,
    entity: str | None = None,
    traceparent: str | None = None,
) -> Outgoing:
    outgoing = Outgoing(subject, Raw(msgspec.json.encode(body)), id, entity, traceparent)
    check(outgoing)
    return outgoing


def dead_letter(subject: str, item: object, error: str, identity: object = None) -> Outgoing:
    """An item that cannot be read. Sent again with the same identity, it is a duplicate."""
    try:
        check_subject(subject)
    except Invalid:
        subject = REJECTED  # nobody can be listening for it, so every team reports it
    name = digest([error, identity or item])
    return Outgoing(subject, Raw(msgspec.json.encode(item)), name, error=error)


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]
