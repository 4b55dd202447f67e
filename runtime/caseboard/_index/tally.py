"""What one case adds to the scorecards. This sees every entry, so it does as little as it can."""

import math
from typing import Any, NamedTuple

from msgspec import Struct

from caseboard_protocol import entries as e
from caseboard_protocol.messages import Usage

WHOLE_CASE = ""  # in place of an agent's name
NEVER_STARTED = -1  # in place of a bucket
_BUCKETS_PER_DOUBLING = 4


class Line(NamedTuple):
    agent: str
    outcome: str
    bucket: int  # of the duration


class Sums(Struct, array_like=True):
    count: int = 0
    seconds: float = 0
    retries: int = 0
    tokens: int = 0
    cost: float = 0

    def add(self, other: "Sums") -> None:
        self.count += other.count
        self.seconds += other.seconds
        self.retries += other.retries
        self.tokens += other.tokens
        self.cost += other.cost


class Score(NamedTuple):
    team: str
    variant: str
    closed_at: float
    lines: dict[Line, Sums]


class _Turn(Struct):
    agent: str
    sums: Sums
    outcome: str = "voided"  # what a turn that is still waiting at the end comes to
    started_at: float | None = None
    reserved: dict[str, Usage] = {}


class Tally:
    def __init__(self) -> None:
        self._turns: dict[str, _Turn] = {}

    def add(self, commit: e.Commit) -> None:
        for entry in commit.entries:
            if handle := _HANDLERS.get(type(entry)):
                handle(self, entry, commit.at)

    def score(self) -> Score:
        """Call it once the case has closed."""
        lines: dict[Line, Sums] = {}
        whole = Sums()
        for turn in self._turns.values():
            bucket = NEVER_STARTED if turn.started_at is None else _bucket(turn.sums.seconds)
            lines.setdefault(Line(turn.agent, turn.outcome, bucket), Sums()).add(turn.sums)
            whole.add(turn.sums)
        whole.count, whole.seconds = 1, self._closed_at - self._opened_at
        lines[Line(WHOLE_CASE, self._reason, _bucket(whole.seconds))] = whole
        return Score(self._team, self._variant, self._closed_at, lines)

    def _opened(self, entry: e.Opened, at: float) -> None:
        self._team, self._variant, self._opened_at = entry.spec.name, entry.spec.variant or "", at

    def _closed(self, entry: e.Closed, at: float) -> None:
        self._reason, self._closed_at = entry.reason, at

    def _scheduled(self, entry: e.Scheduled, at: float) -> None:
        self._turns[entry.turn_id] = _Turn(entry.agent, Sums(1))

    def _started(self, entry: e.Started, at: float) -> None:
        turn = self._turns[entry.turn_id]
        if turn.started_at is None:
            turn.started_at = at
        else:
            turn.sums.retries += 1
            turn.reserved.clear()  # a lost attempt costs what it had reserved

    def _stopped(self, entry: e.Finished | e.Failed | e.Voided | e.DeadLettered, at: float) -> None:
        if turn := self._turns.get(entry.turn_id or ""):
            turn.outcome = _OUTCOMES.get(type(entry), "voided")
            if turn.started_at is not None:
                turn.sums.seconds = at - turn.started_at

    def _reserved(self, entry: e.Reserved, at: float) -> None:
        self._spend(entry.turn_id, entry.key, entry.usage)
        self._turns[entry.turn_id].reserved[entry.key] = entry.usage

    def _recorded(self, entry: e.Recorded, at: float) -> None:
        self._spend(entry.step.turn_id, entry.step.key, entry.step.usage)

    def _released(self, entry: e.Released, at: float) -> None:
        self._spend(entry.turn_id, entry.key, entry.usage)

    def _spend(self, turn_id: str, key: str, usage: Usage) -> None:
        """Count this in place of the step's reservation."""
        turn = self._turns[turn_id]
        reserved = turn.reserved.pop(key, _NOTHING)
        turn.sums.tokens += usage.tokens - reserved.tokens
        turn.sums.cost += usage.cost - reserved.cost


def _bucket(seconds: float) -> int:
    return int(_BUCKETS_PER_DOUBLING * math.log2(max(seconds * 1000, 1)))


_NOTHING = Usage()
_OUTCOMES: dict[type, str] = {e.Finished: "finished", e.DeadLettered: "dead"}
_HANDLERS: dict[type, Any] = {
    e.Opened: Tally._opened,
    e.Closed: Tally._closed,
    e.Scheduled: Tally._scheduled,
    e.Started: Tally._started,
    e.Finished: Tally._stopped,
    e.Failed: Tally._stopped,
    e.Voided: Tally._stopped,
    e.DeadLettered: Tally._stopped,
    e.Reserved: Tally._reserved,
    e.Recorded: Tally._recorded,
    e.Released: Tally._released,
}
