"""The one shape that every sender's alerts take, and a notification's alerts as events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from caseboard_protocol.errors import Invalid

from ..._store.events import Outgoing
from .delivery import event

FIRING = "alert.firing"
RESOLVED = "alert.resolved"


class Alert(Struct, kw_only=True):
    """The body of `alert.firing` and `alert.resolved`."""

    fingerprint: str
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: datetime | None
    ends_at: datetime | None
    generator_url: str | None
    source: str
    truncated: int = 0
    values: dict[str, Any] | None = None
    links: dict[str, str] = {}


class Sighting(Struct):
    """One alert in one notification."""

    event: Outgoing
    alert: Alert
    replica: str  # its fingerprint before any label was ignored

    @property
    def firing(self) -> bool:
        return self.event.subject == FIRING


def sighting(alert: Alert, firing: bool, ignore_labels: Sequence[str] = ()) -> Sighting:
    if not (alert.fingerprint or alert.labels):
        raise Invalid("it has neither labels nor a fingerprint")
    replica = alert.fingerprint = alert.fingerprint or fingerprint(alert.labels)
    if any(name in alert.labels for name in ignore_labels):
        alert.labels = {k: v for k, v in alert.labels.items() if k not in ignore_labels}
        alert.fingerprint = fingerprint(alert.labels)
    if firing:
        alert.ends_at = None  # Prometheus puts the alert's expiry there
    subject = FIRING if firing else RESOLVED
    return Sighting(event(subject, alert, entity=alert.fingerprint), alert, replica)


def fingerprint(labels: dict[str, str]) -> str:
    """Alertmanager's: 64-bit FNV-1a over the sorted names and values, each ended by 0xFF."""
    state = 0xCBF29CE484222325
    for label in sorted(labels.items()):
        for byte in b"%b\xff%b\xff" % (label[0].encode(), label[1].encode()):
            state = (state ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{state:016x}"


def events_of(sightings: Sequence[Sighting]) -> list[Outgoing]:
    """Firing first, in long runs that share stored messages; each alert keeps its own order."""
    changes: dict[str, tuple[int, bool]] = {}
    ranked = []
    for each in _without_outvoted(list(_without_stale(sightings))):
        count, firing = changes.get(each.alert.fingerprint, (0, each.firing))
        count += firing != each.firing
        changes[each.alert.fingerprint] = count, each.firing
        ranked.append(((count, not each.firing), each.event))
    return [outgoing for _, outgoing in sorted(ranked, key=lambda pair: pair[0])]


def _without_stale(sightings: Sequence[Sighting]) -> Iterator[Sighting]:
    """A resolve that ended before the firing ahead of it began is about an earlier outage."""
    began: dict[str, datetime | None] = {}
    for each in sightings:
        if each.firing:
            began[each.replica] = each.alert.starts_at
        start, end = began.get(each.replica), each.alert.ends_at
        if not (start and end and end < start):
            yield each


def _without_outvoted(sightings: Sequence[Sighting]) -> Iterator[Sighting]:
    """An alert has not resolved while another replica says that it fires."""
    firing: dict[str, set[str]] = defaultdict(set)
    for each in {each.replica: each for each in sightings}.values():
        if each.firing:
            firing[each.alert.fingerprint].add(each.replica)
    for each in sightings:
        if each.firing or firing[each.alert.fingerprint] <= {each.replica}:
            yield each
