"""What a daemon knows about a team that it may come to supervise."""

from typing import Any

from msgspec import Struct

from caseboard_protocol.spec import TeamSpec


class TeamRole(Struct, frozen=True):
    variants: list[TeamSpec]  # they share their name, key and event subjects
    types: dict[str, Any] = {}  # by subject, to check answers against

    @property
    def name(self) -> str:
        return self.variants[0].name
