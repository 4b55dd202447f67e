"""The case's alerts, from its events. People publish these by hand too, so little is required."""

from typing import Any
from urllib.parse import parse_qs

from msgspec import Struct

from caseboard import Context, Message

from ._words import clip, timestamp

FIRING, RESOLVED = "alert.firing", "alert.resolved"

_MAX_LABELS = 40
_MAX_QUERY = 4000


class Alert(Struct):
    event: Message[Any]  # its last
    began: float
    last_seen: float
    flaps: int = 0

    @property
    def resolved(self) -> bool:
        return self.event.subject == RESOLVED

    @property
    def ended(self) -> float:
        return min(timestamp(self.get("ends_at")) or self.event.at, self.event.at)

    @property
    def query(self) -> str | None:
        """The rule's PromQL. The rest of its URL is never used: a sender could name any host."""
        parameters = parse_qs(str(self.get("generator_url")).partition("?")[2])
        query = parameters.get("g0.expr", [""])[0].strip()
        return query if 0 < len(query) <= _MAX_QUERY else None

    def get(self, name: str) -> object:
        return _field(self.event, name)

    def texts(self, name: str) -> dict[str, str]:
        found = self.get(name)
        pairs = list(found.items())[:_MAX_LABELS] if isinstance(found, dict) else []
        return {clip(key, 80): clip(str(value)) for key, value in pairs if value not in (None, "")}


async def read_alerts(ctx: Context) -> list[Alert]:
    entities = await ctx.entities()
    inherited = [each.message for each in entities.values() if each.message.case_id != ctx.case_id]
    alerts: dict[str, Alert] = {}
    # A redriven turn reads its parent's events as well, so those come twice.
    events = {event.id: event for event in [*inherited, *await ctx.read([FIRING, RESOLVED])]}
    for event in events.values():
        name = _identity(event)
        if name not in alerts:
            began = min(timestamp(_field(event, "starts_at")) or event.at, event.at)
            alerts[name] = Alert(event, began, event.at)
        alert = alerts[name]
        alert.flaps += alert.resolved and event.subject == FIRING
        alert.event = event
        alert.last_seen = entities[name].last_seen if name in entities else event.at
    return list(alerts.values())


def _identity(event: Message[Any]) -> str:
    labels = _field(event, "labels")
    by_labels = sorted((k, str(v)) for k, v in labels.items()) if isinstance(labels, dict) else ""
    return event.entity or str(_field(event, "fingerprint") or by_labels)


def _field(event: Message[Any], name: str) -> object:
    return event.body.get(name) if isinstance(event.body, dict) else None
