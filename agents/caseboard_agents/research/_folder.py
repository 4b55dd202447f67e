"""Keyword search over a folder of text files."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from caseboard import PermanentError, WiringError

from ._messages import Passage

_SUFFIXES = (".md", ".markdown", ".rst", ".txt")
_MAX_BYTES = 64 * 1024 * 1024
_PASSAGE_CHARACTERS = 1200
_MAX_WORDS = 32


class Folder:
    """Indexed in memory at the first search, and again when a file has changed."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        if not (files := self._files()):
            raise WiringError(f"{path} is not a folder with {', '.join(_SUFFIXES)} files")
        self._check_size(files, WiringError)
        self._indexed: list[tuple[Path, int, int]] = []
        self._lock = threading.Lock()
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(location, text, tokenize='porter unicode61')"
        )

    def search(self, query: str, limit: int = 4) -> list[Passage]:
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", query)))[:_MAX_WORDS]
        match = " OR ".join(f'"{word}"' for word in words) or '""'
        with self._lock:
            self._refresh()
            statement = "SELECT * FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
            return [Passage(*row) for row in self._index.execute(statement, (match, limit))]

    def _files(self) -> list[tuple[Path, int, int]]:
        return [
            (path, path.stat().st_size, path.stat().st_mtime_ns)
            for path in sorted(self._path.rglob("*"))
            if path.suffix.lower() in _SUFFIXES
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(self._path).parts)
        ]

    def _check_size(self, files: list[tuple[Path, int, int]], error: type[Exception]) -> None:
        if sum(size for _, size, _ in files) > _MAX_BYTES:
            raise error(f"{self._path} holds over 64 MiB of text: use an MCP search tool")

    def _refresh(self) -> None:
        if (files := self._files()) == self._indexed:
            return
        self._check_size(files, PermanentError)
        with self._index:
            self._index.execute("DELETE FROM passages")
            for path, _, _ in files:
                name = path.relative_to(self._path).as_posix()
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                rows = ((f"{name}:{line}", passage) for line, passage in _passages(text))
                self._index.executemany("INSERT INTO passages VALUES (?, ?)", rows)
        self._indexed = files


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. They end at a paragraph, a line or a word if they can."""
    start, line = 0, 1
    while start < len(text):
        end = start + _PASSAGE_CHARACTERS
        if end < len(text):
            middle = start + _PASSAGE_CHARACTERS // 2
            breaks = (text.rfind(gap, middle, end) for gap in ("\n\n", "\n", " "))
            end = next((found for found in breaks if found > 0), end)
        piece = text[start:end]
        if passage := piece.strip():
            yield line + piece.count("\n", 0, piece.index(passage[0])), passage
        start, line = end, line + piece.count("\n")
