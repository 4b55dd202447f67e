"""The help desk's tools and its rule. A real desk would call its own systems here."""

from typing import Annotated, Any, Literal

from msgspec import Meta


def service_status(service: Literal["checkout", "search"]) -> str:
    """Whether a service is working now."""
    return {"checkout": "degraded since 09:40 UTC", "search": "working"}[service]


def issue_credit(ticket: str, euros: Annotated[int, Meta(ge=1, le=50)]) -> str:
    """Credit the customer's account."""
    return f"credited {euros} euros for {ticket}"


def sort_by_rule(ticket: Any, _: object) -> dict[str, Any]:
    down = "down" in ticket.text.lower()
    return {"queue": "outage" if down else "other", "urgent": down}
