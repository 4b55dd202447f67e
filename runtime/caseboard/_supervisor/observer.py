"""The one place from which logs, metrics and traces learn what the supervisor did."""

from caseboard_protocol.entries import Commit

from .._core.events import Outcome
from .._core.state import Lane


class Observer:
    """Override what you need. These are called on the event loop, so they must be quick."""

    def took_over(self, team: str, open_cases: int) -> None:
        """This daemon now supervises the team."""

    def committed(self, lane: Lane, commit: Commit) -> None:
        """A commit is stored, and `lane` includes it."""

    def event_handled(self, team: str, outcome: Outcome) -> None:
        """An event's outcome is final."""
