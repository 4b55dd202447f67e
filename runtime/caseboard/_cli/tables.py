"""Rows of text: styled and wrapped on a terminal, plain and one to a line in a pipe."""

import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from functools import cache

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from .output import inert, one_line
from .units import spell_duration

Cell = str | tuple[str, str]  # text, or text and its style

_GAP = 2
_NARROWEST = 24


def on_terminal() -> bool:
    return sys.stdout.isatty()


@cache
def _console() -> Console:
    return Console(highlight=False, soft_wrap=True)


def say(*cells: Cell) -> None:
    """One line, as it is."""
    parts = [(inert(text), style) for text, style in map(_styled, cells)]
    if on_terminal():
        _console().print(Text.assemble(*parts))
    else:
        print("".join(text for text, _ in parts).rstrip())


def paragraph(lead: Cell, text: str) -> None:
    """Text after a lead, and under its own start where it takes several lines."""
    indent = cell_len(_styled(lead)[0])
    lines = [piece for line in inert(text).split("\n") for piece in _wrap(line, indent)]
    for number, line in enumerate(lines):
        say(" " * indent if number else lead, line)


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], lines: int | None = 3) -> None:
    """Only the last column is ever wrapped or cut, after `lines` lines. Ids go in the others."""
    everything = [[(title, "bold") for title in header], *rows] if header else list(rows)
    columns = list(zip(*everything, strict=True))[:-1]
    widths = [max(cell_len(one_line(_styled(cell)[0])) for cell in column) for column in columns]
    for cells in everything:
        row(cells, widths, lines)


def row(cells: Sequence[Cell], widths: Sequence[int], lines: int | None = 3) -> None:
    *leading, (last, style) = [(one_line(text), style) for text, style in map(_styled, cells)]
    lead: list[Cell] = [
        (text + " " * (max(width - cell_len(text), 0) + _GAP), its_style)
        for (text, its_style), width in zip(leading, widths, strict=True)
    ]
    indent = sum(cell_len(text) for text, _ in map(_styled, lead))
    if on_terminal() and _console().width - indent < min(_NARROWEST, cell_len(last)):
        say(*lead)
        lead, indent = [" " * _GAP], _GAP
    for number, line in enumerate(_wrap(last, indent, lines)):
        say(*([" " * indent] if number else lead), (line, style))


def moment(at: float) -> str:
    """How long ago or ahead on a terminal; UTC in a pipe."""
    if not on_terminal():
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
    ahead = at - time.time()
    span = spell_duration(max(abs(ahead), 1), whole=True)
    return f"in {span}" if ahead > 1 else f"{span} ago"


def _styled(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def _wrap(text: str, indent: int, most: int | None = None) -> list[str]:
    if not on_terminal():
        return [text]
    width = max(_console().width - indent, _NARROWEST)
    text = text[: 2 * width * most] if most else text
    wrapped = textwrap.wrap(text, width, max_lines=most, placeholder=" …", break_on_hyphens=False)
    return wrapped or [""]
