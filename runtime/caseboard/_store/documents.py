"""Small records in the STATE stream, changed by compare-and-set."""

from typing import Generic, TypeVar

import msgspec

from .._ports import Backend

T = TypeVar("T")


class Document(Generic[T]):
    def __init__(self, backend: Backend, kind: type[T], *path: str) -> None:
        self._log, self._kind, self._subject = backend.state, kind, backend.names.state(*path)
        self.revision = 0

    async def read(self) -> T | None:
        record = await self._log.last(self._subject)
        self.revision = record.seq if record else 0
        try:
            return msgspec.json.decode(record.data, type=self._kind) if record else None
        except msgspec.DecodeError:
            return None  # all of these can be made again, at the cost of some rereading

    async def write(self, value: T) -> None:
        """Raises `Stale` if it has changed since it was last read or written here."""
        data = msgspec.json.encode(value)
        self.revision = await self._log.append(self._subject, data, expect=self.revision)

    async def overwrite(self, value: T) -> None:
        self.revision = await self._log.append(self._subject, msgspec.json.encode(value))
