"""CloudEvents over HTTP: structured, binary and batch."""

import base64
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from caseboard_protocol import bodies
from caseboard_protocol.errors import Invalid

from ..._store.events import Outgoing
from .delivery import Delivery, dead_letter, digest, event, listed
from .fields import mapping, media_type, text

# The last is what curl says when it is told nothing.
_JSON = ("/json", "+json", "/x-www-form-urlencoded")


def read(delivery: Delivery) -> list[Outgoing]:
    headers = delivery.headers
    kind = media_type(headers.get("content-type"))
    sent = {
        name[3:]: _attribute(value) for name, value in headers.items() if name.startswith("ce-")
    }
    if sent and not kind.startswith("application/cloudevents"):
        return [_event(sent, _decoded(delivery.body, kind))]
    body = delivery.json()
    if isinstance(body, list):
        return [_member(item, delivery) for item in listed(body)]
    return [_structured(body)]


def _attribute(header: str) -> str:
    """The HTTP binding has a quoted string opened first, and percent signs read after."""
    if quoted := re.fullmatch(r'"(.*)"', header):
        header = re.sub(r"\\(.)", r"\1", quoted[1])
    return unquote(header)


def _member(item: Any, delivery: Delivery) -> Outgoing:
    try:
        return _structured(item)
    except Invalid as error:
        subject = text(item.get("type")) if isinstance(item, dict) else ""
        return dead_letter(subject, item, f"bad event from {delivery.hook}: {error}")


def _structured(item: Any) -> Outgoing:
    sent = {name.lower(): value for name, value in mapping(item, "a CloudEvent").items()}
    if sent.get("data_base64") is None:
        return _event(sent, sent.get("data"))
    try:
        data = base64.b64decode("".join(text(sent["data_base64"]).split()), validate=True)
    except ValueError:
        raise Invalid("`data_base64` is not base64") from None
    return _event(sent, _decoded(data, media_type(sent.get("datacontenttype"))))


def _event(sent: dict[str, Any], data: Any) -> Outgoing:
    if missing := [name for name in ("id", "source", "type") if not text(sent.get(name))]:
        raise Invalid(f"a CloudEvent needs `{missing[0]}` (in binary mode, ce-{missing[0]})")
    trace = text(sent.get("traceparent"))
    return event(
        text(sent["type"]).strip(),
        data,
        id=digest([text(sent["source"]), text(sent["id"])]),
        entity=text(sent.get("caseboardentity")).strip() or None,
        traceparent=trace if trace.isprintable() else None,
    )


def _decoded(data: bytes, kind: str) -> Any:
    """A body must be JSON, so text becomes a string, and other bytes are wrapped."""
    if not data:
        return None
    if kind.endswith(_JSON):
        return bodies.parse(data)
    if not kind:
        with suppress(Invalid):
            return bodies.parse(data)
    try:
        return data.decode()
    except UnicodeError:
        return {"data_base64": base64.b64encode(data).decode()}
