"""The research team's own messages."""

from typing import Annotated

from msgspec import Meta, Struct

from caseboard import subject
from caseboard.models import Source


@subject("research.question")
class Question(Struct):
    text: str


class Passage(Struct):
    location: str
    text: str


@subject("research.fact", cited=True)
class Fact(Struct):
    """A claim that passed the cross-check. Its source is the step that fetched its passage."""

    claim: str
    location: str
    passage: str


class Statement(Struct):
    text: Annotated[str, Meta(min_length=1, max_length=400)]
    source: Source


class Reference(Struct):
    source: str  # the id of a `Fact`
    location: str
    passage: str


@subject("research.report", cited=True)
class Report(Struct):
    question: str
    statements: list[Statement]
    references: list[Reference]
    revision: int


@subject("research.unanswered")
class Unanswered(Struct):
    reason: str
