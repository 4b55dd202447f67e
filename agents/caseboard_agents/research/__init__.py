"""The stock `research` team: a question in, a report out, and a source for every statement."""

from ._messages import Fact, Question, Reference, Report, Statement, Unanswered
from ._settings import team
from ._team import build

__all__ = ["Fact", "Question", "Reference", "Report", "Statement", "Unanswered", "build", "team"]
