"""Alertmanager's notifications, Grafana's, and the bare arrays that Prometheus sends."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from caseboard_protocol.errors import Invalid

from ..._store.events import Outgoing
from .alerts import FIRING, RESOLVED, Alert, events_of, sighting
from .delivery import Delivery, dead_letter, listed
from .fields import folded, mapping, moment, shown, text, texts

_LINKS = ("dashboard", "panel", "silence", "image")


def read(delivery: Delivery, ignore_labels: Sequence[str]) -> list[Outgoing]:
    body = delivery.json()
    envelope = folded(body) if isinstance(body, dict) else {"alerts": body}
    if body is None or "alerts" not in envelope or not isinstance(envelope["alerts"], list | None):
        raise Invalid("the body must be a notification with a list `alerts`, or a list of alerts")
    cut = text(envelope.get("truncatedalerts")).strip()
    truncated = int(cut) if cut.isdecimal() and len(cut) < 16 else 0
    sightings, letters = [], []
    for item in listed(envelope["alerts"] or []):
        fields: dict[str, Any] = {}
        try:
            fields = folded(mapping(item, "an alert"))
            alert = _alert(fields, delivery.hook, truncated)
            firing = _fires(fields.get("status"), alert.ends_at, envelope, delivery.at)
            sightings.append(sighting(alert, firing, ignore_labels))
        except Invalid as error:
            letters.append(_letter(item, fields, f"bad alert from {delivery.hook}: {error}"))
    return events_of(sightings) + letters


def _alert(fields: dict[str, Any], source: str, truncated: int) -> Alert:
    values = fields.get("values")
    return Alert(
        fingerprint=text(fields.get("fingerprint")).strip(),
        labels=texts(fields.get("labels"), "`labels`"),
        annotations=texts(fields.get("annotations"), "`annotations`"),
        starts_at=moment(fields.get("startsat"), "`startsAt`"),
        ends_at=moment(fields.get("endsat"), "`endsAt`"),
        generator_url=text(fields.get("generatorurl")) or None,
        source=source,
        truncated=truncated,
        values=values if isinstance(values, dict) else None,
        links={name: text(url) for name in _LINKS if (url := fields.get(f"{name}url"))},
    )


def _fires(status: Any, ends_at: datetime | None, envelope: dict[str, Any], now: float) -> bool:
    """The envelope says "firing" while any member fires, so only its "resolved" is believed."""
    word = _word(status)
    if word not in ("firing", "resolved", ""):
        raise Invalid(f"`status` is {shown(status)}; it must be 'firing' or 'resolved'")
    if word:
        return word == "firing"
    if _word(envelope.get("status")) == "resolved":
        return False
    return ends_at is None or ends_at.timestamp() > now


def _letter(item: Any, fields: dict[str, Any], error: str) -> Outgoing:
    subject = RESOLVED if _word(fields.get("status")) == "resolved" else FIRING
    # A repeat may bring new annotations and a new expiry.
    identity = fields.get("labels") and [fields["labels"], fields.get("startsat")]
    return dead_letter(subject, item, error, identity)


def _word(value: Any) -> str:
    return text(value).strip().lower()
