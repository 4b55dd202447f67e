"""`caseboard why`."""

import time

from caseboard_protocol.errors import Unavailable
from caseboard_protocol.ids import locate
from caseboard_protocol.views import AgentStatus

from .._client.remote import Remote
from .._core.explain import explain
from . import lookup
from .connection import LOCAL, Connection
from .output import print_json
from .tables import paragraph, say

# Whoever asks why a case is stuck should not wait long to hear that no daemon is running.
_PATIENCE = 2


async def why(case: str, /, *, json: bool = False, connection: Connection = LOCAL) -> None:
    """Say why each agent ran, waits or did not run, and why the case ended or stays open.

    Parameters
    ----------
    case
        Its id, or the start of it.
    json
        Print the sentences as JSON.
    """
    async with connection.open() as remote:
        case_id = await lookup.case_id(remote, case)
        commits = [commit for _, commit in await remote.board.history(case_id)]
        closed = any(commit.closes for commit in commits)
        crew = None if closed else await _crew(remote, locate(case_id).team)
    explanation = explain(commits, time.time(), crew)
    if json:
        print_json(explanation)
        return
    say((case_id, "bold"))
    for sentence in explanation.sentences:
        paragraph("  ", sentence)
    for agent in explanation.agents:
        say()
        say((agent.name, "bold"))
        for sentence in agent.sentences:
            paragraph("  ", sentence)


async def _crew(remote: Remote, team: str) -> list[AgentStatus] | None:
    try:
        return await Remote(remote.backend, _PATIENCE).agents(team)
    except Unavailable:
        return None
