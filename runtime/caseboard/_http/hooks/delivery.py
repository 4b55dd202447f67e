"""One request from a sender, and the events made of it."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from caseboard_protocol import bodies
from caseboard_protocol.errors import Invalid, TooLarge
from caseboard_protocol.subjects import REJECTED, check_subject

from ..._store.events import Outgoing, check

MAX_EVENTS = 100_000
# An escaped surrogate without its partner.
_HALF_CHARACTER = re.compile(
    rb"\\ud(?:[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f][0-9a-f]{2})", re.IGNORECASE
)


class Delivery(Struct, frozen=True):
    hook: str
    body: bytes
    headers: Mapping[str, str]  # names in lower case
    at: float

    def json(self) -> Any:
        """A sender in JavaScript that shortens a text may cut an emoji in half."""
        # An escaped backslash starts no escape, so it is set aside as a byte that JSON forbids.
        masked = self.body.replace(b"\\\\", b"\0")
        if b"\0" in self.body or not _HALF_CHARACTER.search(masked):
            return bodies.parse(self.body)
        mended = bytearray(masked)  # in place: `sub` would keep an object for each piece
        for half in _HALF_CHARACTER.finditer(masked):
            mended[half.start() : half.end()] = rb"\ufffd"
        return bodies.parse(bytes(mended).replace(b"\0", b"\\\\"))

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
