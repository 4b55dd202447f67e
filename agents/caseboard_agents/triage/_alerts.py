"""The case's alerts, from its events. People publish these by hand too, so little is required."""

from typing import Any, NamedTuple
from urllib.parse import parse_qs

from msgspec import Struct
from msgspec.structs import replace

from caseboard import Context, Message

from ._words import clip, timestamp

FIRING, RESOLVED = "alert.firing", "alert.resolved"

_MAX_QUERY = 4000


class Alert(Struct):
    event: Message[Any]  # its last, stale resolves aside
    began: float
    last_seen: float
    fired: bool  # in this case
    flaps: int = 0

    @property
    def resolved(self) -> bool:
        return self.event.subject == RESOLVED

    @property
    def ended(self) -> float:
        return _time(self.event, "ends_at")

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
        pairs = found.items() if isinstance(found, dict) else []
        return {clip(key, 80): clip(str(value)) for key, value in pairs if value not in (None, "")}


class Heard(NamedTuple):
    alerts: list[Alert]
    # If some alert's last event was set aside, a repeat of it would be news.
    in_doubt_since: float | None


async def read_alerts(ctx: Context) -> Heard:
    entities, own = await ctx.entities(), await ctx.read([FIRING, RESOLVED])
    # A case may succeed one that ended long ago. What was stale by then is not this incident's.
    since = own[0].at - ctx.shared.stale_after
    inherited = [
        each.message
        for each in entities.values()
        if each.message.case_id != ctx.case_id and each.last_seen > since
    ]
    alerts: dict[str, Alert] = {}
    # A redriven turn reads its parent's events as well, so those come twice.
    for event in {event.id: event for event in [*inherited, *own]}.values():
        name, firing = _identity(event), event.subject == FIRING
        alert = alerts.get(name)
        if not alert or (firing and not alert.fired):
            alert = alerts[name] = Alert(event, _time(event, "starts_at"), event.at, firing)
        elif not firing and not alert.resolved and _is_stale(event, alert.event):
            last = entities.get(name)
            if not last or last.message.id != event.id or last.last_seen <= event.at:
                continue
            # The true resolve came as a repeat of the stale one, so only its arrival is known.
            event = replace(event, at=last.last_seen, body=alert.event.body | {"ends_at": None})
        alert.flaps += alert.resolved and firing
        alert.event = event
        alert.last_seen = entities[name].last_seen if name in entities else event.at
    # Alertmanager repeats old resolves when another alert of their group fires.
    began = min((alert.began for alert in alerts.values() if alert.fired), default=0)
    kept = [alert for alert in alerts.values() if alert.fired or alert.ended >= began]
    set_aside = {each.message.id for each in entities.values()} - {each.event.id for each in kept}
    return Heard(kept, own[-1].at if set_aside else None)


def _is_stale(resolve: Message[Any], firing: Message[Any]) -> bool:
    """A lagging sender may resolve an earlier outage after the next one has fired."""
    began = timestamp(_field(firing, "starts_at"))
    if not began or began == timestamp(_field(resolve, "starts_at")):
        return False
    return _time(resolve, "ends_at") < min(began, firing.at)


def _time(event: Message[Any], name: str) -> float:
    """The sender's time, or the event's arrival if that time is missing or in the future."""
    return min(timestamp(_field(event, name)) or event.at, event.at)


def _identity(event: Message[Any]) -> str:
    if event.entity:
        return event.entity
    labels = _field(event, "labels")
    by_labels = sorted((k, str(v)) for k, v in labels.items()) if isinstance(labels, dict) else ""
    return str(_field(event, "fingerprint") or by_labels)


def _field(event: Message[Any], name: str) -> object:
    return event.body.get(name) if isinstance(event.body, dict) else None
