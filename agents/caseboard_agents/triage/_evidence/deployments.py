"""What was deployed shortly before the incident."""

from typing import Any

from caseboard import Context, Message, agent

from .._config import Config
from .._messages import Claim, Evidence, Inquiry
from .._words import clip, some, span, timestamp

_NOT_A_CHANGE = ("pending", "queued", "waiting", "inactive")
_WEEK = 7 * 24 * 3600


@agent(posts=Evidence, patience=1)
async def deployments(inquiries: list[Message[Inquiry]], ctx: Context) -> None:
    config: Config = ctx.shared
    asked = inquiries[-1]
    began, within = asked.body.began, config.deployments.within
    events = await ctx.recent("deploy.status", within=min(asked.at - began + within, _WEEK))
    wanted = {name.lower() for name in config.deployments.environments}
    changes: dict[tuple[str, ...], tuple[float, dict[str, str], str]] = {}
    for event in events:
        fields = _fields(event.body)
        at = timestamp(fields.get("at")) or event.at
        if at < began - within or fields.get("state", "").lower() in _NOT_A_CHANGE:
            continue
        if "service" in fields and (not wanted or fields.get("environment", "").lower() in wanted):
            which = tuple(fields.get(name, "") for name in ("service", "environment", "sha", "ref"))
            # A rollout acts from its first status, and its last says how it went.
            changes[which] = changes.get(which, (at,))[0], fields, event.id

    related = {
        name.lower(): name for name in (*config.callees(asked.body.services), *asked.body.services)
    }
    claims, others, reasons, suspect = [], [], list[Claim](), None
    for at, fields, source in sorted(changes.values(), key=lambda change: -change[0]):
        service = related.get(fields["service"].lower())
        if not service:
            others.append(fields["service"])
        elif at <= began and suspect in (None, service):
            suspect = service
            reasons.append(Claim(_describe(fields, began - at), [source]))
        else:
            claims.append(Claim(_describe(fields, began - at), [source]))
    if others:
        text = f"Also deployed around then, with no known link to these alerts: {some(others)}."
        claims.append(Claim(text, [events[0].id]))
    if not changes:
        claims.append(Claim(f"No deployment was reported in the {span(within)} before it began."))
    ctx.post(Evidence(claims[:4], suspect, reasons[:3]))


def _fields(body: Any) -> dict[str, str]:
    pairs = body.items() if isinstance(body, dict) else ()
    return {name: clip(str(value), 200) for name, value in pairs if value not in (None, "")}


def _describe(fields: dict[str, str], before: float) -> str:
    version = " ".join(filter(None, [fields.get("ref"), fields.get("sha", "")[:7]]))
    if fields.get("ref") == fields.get("sha"):
        version = version[-7:]
    parts = [
        fields["service"],
        version,
        "was deployed",
        "environment" in fields and f"to {fields['environment']}",
        "creator" in fields and f"by {fields['creator']}",
        f"{span(abs(before))} {'before' if before >= 0 else 'after'} the first alert",
        fields.get("state", "success") != "success" and f"(state: {fields['state']})",
    ]
    return f"{' '.join(part for part in parts if part)}. {fields.get('url', '')}".strip()
