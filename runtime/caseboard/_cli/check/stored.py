"""Do the messages on the board still fit the teams' types?"""

from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw

from caseboard_protocol.entries import Commit, Delayed, Opened, Posted, Queued
from caseboard_protocol.messages import Event, Message
from caseboard_protocol.subjects import RESERVED, matches

from ..._client.remote import Remote
from ..._sdk.agent import contract_of
from ..._sdk.team import Team, types_of
from ..._store.scan import scan
from ..connection import Connection

_EXAMPLES = 10  # for each subject


@dataclass
class Findings:
    checked: int = 0
    examples: list[str] = field(default_factory=list)
    _by_subject: Counter[str] = field(default_factory=Counter)

    @property
    def misfits(self) -> int:
        return self._by_subject.total()

    def add(self, where: str, subject: str, body: Raw | bytes, kinds: list[Any]) -> None:
        self.checked += 1
        for kind in kinds:
            try:
                msgspec.json.decode(body, type=kind)
            except msgspec.DecodeError as error:
                self._by_subject[subject] += 1
                if self._by_subject[subject] <= _EXAMPLES:
                    name = getattr(kind, "__name__", kind)
                    self.examples.append(f"{where}: {subject} does not fit {name}: {error}")
                return


async def check_stored(connection: Connection, teams: dict[str, list[Team]]) -> Findings:
    findings = Findings()
    async with connection.open() as remote:
        for name, variants in teams.items():
            await _check_team(remote, name, variants, findings)
    return findings


async def _check_team(remote: Remote, name: str, variants: list[Team], findings: Findings) -> None:
    log = remote.backend.board
    # A case is held to its own variant's types, or to all if that variant is gone.
    judges: dict[str | None, list[Team]] = {}
    async with aclosing(scan(log, remote.backend.names.board(name), 1, await log.head())) as found:
        async for record in found:
            if not (commit := await remote.board.open(record, None)):
                continue
            for entry in commit.entries:
                if isinstance(entry, Opened):
                    judges[entry.case_id] = [t for t in variants if t.variant == entry.spec.variant]
            teams = judges.get(commit.case_id) or variants
            for where, held in _messages(commit):
                if kinds := _types_for(held.subject, teams):
                    body = await remote.board.blobs.get(held.blob) if held.blob else held.body
                    findings.add(where, held.subject, body, kinds)
            if commit.closes:
                judges.pop(commit.case_id, None)


def _messages(commit: Commit) -> Iterator[tuple[str, Message[Raw] | Event]]:
    for entry in commit.entries:
        match entry:
            case Posted(message):
                yield message.id, message
            case Delayed(message):
                yield f"a timer of {commit.case_id}", message
            case Queued(event):
                yield f"an event queued behind {commit.case_id or 'other cases'}", event


def _types_for(subject: str, teams: list[Team]) -> list[Any]:
    """The team's type for it, and each subscriber's: they may differ."""
    if subject.startswith(RESERVED):
        return []
    kinds = [types_of(team).get(subject, Any) for team in teams]
    for contract in (contract_of(agent) for team in teams for agent in team.agents):
        if matches(contract.spec.on, subject):
            kinds.append(contract.inputs.get(subject, contract.other_inputs))
    return [kind for kind in dict.fromkeys(kinds) if kind is not Any]
