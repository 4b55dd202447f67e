"""`caseboard agents`."""

import asyncio

from caseboard_protocol import wire
from caseboard_protocol.errors import Invalid, Unavailable
from caseboard_protocol.subjects import check_name
from caseboard_protocol.views import AgentStatus

from .._client.remote import Remote
from .connection import LOCAL, Connection
from .output import note, print_json
from .tables import Cell, say, table

# A team that is no longer served never answers, and should not hold up the others for long.
_PATIENCE = 4


async def agents(
    team: str | None = None,
    *,
    remove: str | None = None,
    json: bool = False,
    connection: Connection = LOCAL,
) -> None:
    """List agents.

    Parameters
    ----------
    team
        Only this team's.
    remove
        A plugged-in agent to leave out of the team's new cases. Stop its workers first.
    json
        Print a JSON array.
    """
    if remove is not None and not team:
        raise Invalid(f"name the team too: caseboard agents TEAM --remove {remove}")
    async with connection.open() as remote:
        if team and remove is not None:
            await remote.control(team, wire.Remove(check_name(remove, "agent")))
            say(f"removed {remove} from team {team}")
            return
        statuses = await remote.agents(team) if team else await _of_every_team(remote)
    if json:
        print_json(statuses)
    else:
        table(["TEAM", "AGENT", "WORKERS", "RUNNING", "WAITING", "ON"], map(_cells, statuses))


async def _of_every_team(remote: Remote) -> list[AgentStatus]:
    hasty = Remote(remote.backend, _PATIENCE)

    async def of(team: str) -> list[AgentStatus] | None:
        try:
            return await hasty.agents(team)
        except Unavailable:
            return None

    teams = sorted(await remote.teams())
    found = dict(zip(teams, await asyncio.gather(*map(of, teams)), strict=True))
    if silent := [team for team in teams if found[team] is None]:
        text = f"no daemon is serving team {', '.join(silent)}"
        if silent == teams:
            raise Unavailable(text)
        note(text)
    return [status for statuses in found.values() for status in statuses or ()]


def _cells(status: AgentStatus) -> list[Cell]:
    return [
        status.team,
        status.spec.name + " (plugged in)" * status.plugged_in,
        (str(status.workers), "" if status.workers else "red"),
        f"{status.running}/{status.capacity}",
        str(status.waiting),
        ", ".join(status.spec.on),
    ]
