"""The log's account of cases: a line when one opens or closes, and one for each failure."""

import msgspec
import structlog

from caseboard_protocol.entries import Closed, Commit, DeadLettered, Failed, Opened
from caseboard_protocol.messages import DeadLetter

from .._core.state import Lane
from .._supervisor import Observer

_WORTH_A_LINE = {Opened, Closed, Failed, DeadLettered}


class CaseLogger(Observer):
    def __init__(self) -> None:
        self._log = structlog.get_logger("caseboard").bind()

    def took_over(self, team: str, open_cases: int) -> None:
        self._log.info("supervising", team=team, open_cases=open_cases)

    def committed(self, lane: Lane, commit: Commit) -> None:
        for entry in commit.entries:
            if type(entry) not in _WORTH_A_LINE or not (case := lane.case):
                continue
            ids = {"case_id": case.id, "trace_id": case.trace_id}
            match entry:
                case Opened():
                    self._log.info("case opened", key=case.key, **ids)
                case Closed(reason):
                    seconds = round(commit.at - case.opened_at, 3)
                    self._log.info("case closed", reason=reason, seconds=seconds, **ids)
                case Failed(turn_id, error):
                    agent = case.turns[turn_id].agent.name
                    self._log.warning(
                        "will retry", agent=agent, error=error, turn_id=turn_id, **ids
                    )
                case DeadLettered(message):
                    letter = msgspec.json.decode(message.body, type=DeadLetter)
                    details = {"id": letter.id, "agent": letter.agent, "error": letter.error}
                    self._log.error("dead letter", **details, turn_id=letter.turn_id, **ids)
