"""The manual's pages, parsed."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "examples/README.md",
    *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")),
]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def inlines(page):
    return [child for token in tokens(page) for child in token.children or ()]


def blocks(page, *languages):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info in languages]


def program(page):
    """The page's Python blocks, as the one file that a reader would build up."""
    return "\n\n".join(blocks(page, "python"))


def anchors(page):
    """As GitHub makes them from headings."""
    found, parsed = set(), tokens(page)
    for index, token in enumerate(parsed):
        if token.type == "heading_open":
            text = "".join(child.content for child in parsed[index + 1].children)
            anchor = base = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                anchor = f"{base}-{(repeats := repeats + 1)}"
            found.add(anchor)
    return found
