"""Numbers, times and lists as a person would write them."""

from collections.abc import Iterable
from datetime import UTC, datetime


def clip(text: str, length: int = 300) -> str:
    """One printable line, of bounded length."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * length]).split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…", "。")) else f"{text}."


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'s' * (how_many != 1)}"


def some(names: Iterable[str], total: int = 0, shown: int = 3) -> str:
    listed = list(dict.fromkeys(names))
    more = max(total, len(listed)) - len(listed[:shown])
    return ", ".join(listed[:shown]) + (f" and {more:,} more" if more else "")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%H:%M} UTC"


def timestamp(text: object) -> float | None:
    """An RFC 3339 time, in seconds. Zero times and nonsense are None."""
    try:
        time = datetime.fromisoformat(str(text).strip().upper())
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if 1970 < time.year < 9000 else None
