"""`caseboard tail`."""

import sys
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from caseboard_protocol.entries import Commit, Posted

from .._client.remote import Remote
from . import lookup
from .connection import LOCAL, Connection
from .output import note, print_json
from .show import fetch_bodies
from .tables import moment, on_terminal, row, say
from .timeline import Line, Timeline


async def tail(
    case: str | None = None,
    /,
    *,
    team: str | None = None,
    json: bool = False,
    connection: Connection = LOCAL,
) -> None:
    """Follow the board.

    Parameters
    ----------
    case
        Follow one case, from its start until it closes. Otherwise, all that happens from now on.
    team
        Only this team's cases.
    json
        Print each message as a line of JSON.
    """
    timelines, printer = defaultdict[str, Timeline](Timeline), _Printer()
    async with (
        connection.open() as remote,
        aclosing(await _commits(remote, case, team)) as commits,
    ):
        async for commit in commits:
            if json:
                await fetch_bodies(remote, commit)
                for entry in commit.entries:
                    if isinstance(entry, Posted):
                        print_json(entry.message, indent=-1)
            elif case_id := commit.case_id:
                for line in timelines[case_id].lines(commit):
                    printer.print(case_id, commit.at, line)
                if commit.closes or not commit.live:
                    del timelines[case_id]
            sys.stdout.flush()


async def _commits(remote: Remote, case: str | None, team: str | None) -> AsyncGenerator[Commit]:
    if case is not None:
        return remote.case_commits(await lookup.case_id(remote, case))
    if team:
        await remote.check_team(team)
    head = await remote.backend.board.head()
    note(f"following {f'team {team}' if team else 'every team'}; Ctrl-C stops")
    return remote.commits(remote.backend.names.board(team or "*"), head)


class _Printer:
    """In a pipe each line names its case. A terminal lacks the room, so a heading does."""

    def __init__(self) -> None:
        self._case_id = ""

    def print(self, case_id: str, at: float, line: Line) -> None:
        if not on_terminal():
            row([moment(at), case_id, *line.cells()], [0, 0, 4, 10])
            return
        if case_id != self._case_id:
            self._case_id = case_id
            say((case_id, "bold underline"))
        row([(time.strftime("%H:%M:%S", time.localtime(at)), "dim"), *line.cells()], [0, 4, 10])
