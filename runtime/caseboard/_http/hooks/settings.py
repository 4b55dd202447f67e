"""The hooks file: one table for each hook."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from caseboard_protocol.errors import Invalid
from caseboard_protocol.subjects import check_name

from ..._store.events import Outgoing
from ..tables import Text, convert, from_environment, read_tables
from . import alertmanager, cloudevents, github
from .delivery import Delivery
from .mapped import AlertMapping, EventMapping
from .signature import Signature, Signing

_FORMATS = ("alertmanager", "grafana", "cloudevents", "github")
_SIGNATURE_HEADERS = {"grafana": "X-Grafana-Alerting-Signature", "github": "X-Hub-Signature-256"}


class Hook(Struct, frozen=True):
    read: Callable[[Delivery], list[Outgoing]]
    signature: Signature | None = None


class _Unsigned(Struct):
    """A binary CloudEvent's type is a header, which a signature of the body would not cover."""

    format: Text = ""


class _Native(Signing):
    format: Text = ""


class _Alerts(_Native):
    ignore_labels: Annotated[tuple[str, ...], Meta(description='a list, like ["replica"]')] = ()


def read_hooks(file: Path | None) -> dict[str, Hook]:
    built_in = {name: _hook(name, {}) for name in _FORMATS}
    return built_in | (read_tables(file, "hooks", _hook) if file else {})


def _hook(name: str, table: dict[str, Any]) -> Hook:
    check_name(name, "hook")
    if name.lower() in _FORMATS and name not in _FORMATS:
        raise Invalid(f"write it as [{name.lower()}]")
    match kind := str(table.get("format", name if name in _FORMATS else "")).lower():
        case "alertmanager" | "grafana":
            alerts = convert(table, _Alerts)
            read = partial(alertmanager.read, ignore_labels=alerts.ignore_labels)
            return Hook(read, _signature(alerts, kind))
        case "github":
            return Hook(github.read, _signature(convert(table, _Native), kind))
        case "cloudevents":
            convert(table, _Unsigned)
            return Hook(cloudevents.read)
        case "" if "subject" in table:
            events = convert(table, EventMapping)
            return Hook(events.read, _signature(events, kind))
        case "" if "status" in table:
            mapping = convert(table, AlertMapping)
            return Hook(mapping.read, _signature(mapping, kind))
    raise Invalid(
        f"set `format` to one of {', '.join(_FORMATS)}; "
        "or leave it out, and set `status` to map alerts or `subject` to map other events"
    )


def _signature(signing: Signing, kind: str) -> Signature | None:
    if not signing.secret_env:
        if signing.signature_header or signing.timestamp_header:
            raise Invalid("set `secret_env` to the variable that holds the signing secret")
        return None
    if not (header := signing.signature_header or _SIGNATURE_HEADERS.get(kind)):
        raise Invalid("set `signature_header` to the header in which the sender signs")
    secret = from_environment("secret_env", signing.secret_env)
    return Signature(secret, header, signing.timestamp_header)
