"""The runbooks that match, from a folder of Markdown."""

import re
from pathlib import Path

from msgspec import Struct

from caseboard import Context, Message, agent

from .._messages import Claim, Evidence, Inquiry
from .._words import clip, sentence, some

_READ_CHARACTERS = 200_000
_ITEM = re.compile(r"^ {0,3}(?:\d+[.)]|[-*+])[ \t]+(.+(?:\n[ \t]+\S.*)*)", re.M)
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.S)


class Runbook(Struct, frozen=True):
    path: str
    alert: str
    advice: str


@agent(posts=Evidence, patience=1)
async def runbooks(inquiries: list[Message[Inquiry]], ctx: Context) -> None:
    rules = [(group.name, group.service) for group in inquiries[-1].body.groups]
    found = await ctx.step("runbooks", _search, ctx.shared.runbooks, rules)
    steps = [Claim(f"Runbook {each.path}: {each.advice}") for each in found]
    none = [] if found else [Claim(f"No runbook matches {some(name for name, _ in rules)}.")]
    ctx.post(Evidence(next_steps=steps, unchecked=none))


def _search(folder: Path, rules: list[tuple[str, str]]) -> list[Runbook]:
    pages = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in (".md", ".markdown") and path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                pages[path.relative_to(folder)] = file.read(_READ_CHARACTERS)
    found: dict[Path, Runbook] = {}
    for name, service in rules:
        scores = {path: _score(path, text, name, service) for path, text in pages.items()}
        if any(scores.values()):
            best = max(scores, key=scores.__getitem__)
            found.setdefault(best, Runbook(str(best), name, _advice(pages[best], name)))
    return list(found.values())[:3]


def _score(path: Path, text: str, name: str, service: str) -> int:
    """A file named for the alert beats one that mentions it, then one named for the service."""
    stem = _plain(path.stem)
    score = 8 * (stem == _plain(name)) + 4 * bool(_find(name, text)) + 2 * (stem == _plain(service))
    return score + bool(score and _find(service, f"{path} {text}"))


def _advice(text: str, name: str) -> str:
    """The first steps after the alert's heading, or else in the page; or else its first words."""
    text = _FRONT_MATTER.sub("", text)
    heading = re.search(rf"^#.*{re.escape(name)}.*", text, re.M | re.I)
    text = text[heading.end() :] if heading else text
    if first := _ITEM.search(text):
        section = text[first.start() :].partition("\n#")[0]
        return " ".join(
            sentence(clip(item, 160).replace("`", "")) for item in _ITEM.findall(section)[:3]
        )
    return (
        clip(re.sub(r"^#.*", "", text, flags=re.M).strip().partition("\n\n")[0]) or "It is empty."
    )


def _find(word: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.I) if word else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name
