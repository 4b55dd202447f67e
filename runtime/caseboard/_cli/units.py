"""Durations and sizes, as people type them."""

import re
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter, Token

from caseboard_protocol.errors import Invalid

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_NUMBER = r"\d{1,18}(?:\.\d{1,18})?"


def seconds(text: str) -> float:
    """`90`, `90s`, `1.5h`, `1h30m`."""
    part = rf"({_NUMBER})\s*(ms|[smhdw])\s*"
    plain = text.strip().lower()
    if re.fullmatch(_NUMBER, plain):
        return float(plain)
    if not re.fullmatch(f"(?:{part})+", plain):
        raise Invalid(f"{text!r} is not a duration, such as 90s, 10m, 12h or 30d")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, plain))


def size(text: str) -> int:
    """`10GB` counts in thousands, `10GiB` in 1024s."""
    found = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", text.strip().lower())
    if not found or found[2] not in _BYTES:
        raise Invalid(f"{text!r} is not a size, such as 500MB or 10GiB")
    return round(float(found[1]) * _BYTES[found[2]])


def _duration(_: type, tokens: Sequence[Token]) -> float:
    return seconds(tokens[0].value)


def _size(_: type, tokens: Sequence[Token]) -> int:
    return size(tokens[0].value)


def spell_duration(value: float, *, whole: bool = False) -> str:
    """In the largest unit that it fills."""
    unit = next((unit for unit in "dhms" if value >= _SECONDS[unit]), "ms" if value else "s")
    return f"{round(value / _SECONDS[unit], 0 if whole or unit == 'ms' else 1):g}{unit}"


Duration = Annotated[
    float, Parameter(converter=_duration, metavar="DURATION", show_default=spell_duration)
]
Size = Annotated[int | None, Parameter(converter=_size, metavar="SIZE")]
