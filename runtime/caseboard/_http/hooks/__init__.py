"""Webhooks in their senders' own formats."""

from pathlib import Path

from starlette.routing import Route

from ..._client.remote import Remote
from ..access import Access


class Hooks:
    @classmethod
    def load(cls, file: Path | None) -> "Hooks":
        return cls()

    def routes(self, remote: Remote, access: Access) -> list[Route]:
        return []
