"""The program that `Indexer` runs: settings on stdin, reports on stdout."""

import gc
import logging
import os
import sqlite3
import sys
import threading
from pathlib import Path
from typing import Any, Literal, NoReturn

import msgspec
import structlog
import uvloop
from msgspec import Struct
from structlog.typing import EventDict

from caseboard_protocol.errors import CaseboardError

from .._index import Index
from .._index.retention import Retention
from .._nats import NatsOptions, connect

_NICENESS = 5


class Settings(Struct):
    nats: NatsOptions
    folder: Path
    retention: float


class Report(Struct):
    kind: Literal["ready", "log", "failed"]
    text: str = ""
    fields: dict[str, Any] = {}


def main() -> None:
    line = sys.stdin.buffer.readline()
    settings = msgspec.json.decode(line, type=Settings, dec_hook=lambda kind, text: kind(text))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings_only = structlog.make_filtering_bound_logger(logging.WARNING)
    structlog.configure(processors=[_forward], wrapper_class=warnings_only)
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    try:
        uvloop.run(_index(settings))
    except (CaseboardError, sqlite3.Error, OSError) as error:
        _report(Report("failed", str(error)))
    os._exit(1)


async def _index(settings: Settings) -> NoReturn:
    async with connect(settings.nats) as backend, Index.open(backend, settings.folder) as index:
        index.tasks.spawn(Retention(backend, index, settings.retention).run())
        _report(Report("ready"))
        os.nice(_NICENESS)
        await index.tasks.failure()


def _exit_with_parent() -> None:
    """At any moment: each batch is one transaction."""
    sys.stdin.buffer.read()
    os._exit(0)


def _forward(_: Any, __: str, event: EventDict) -> NoReturn:
    _report(Report("log", event.pop("event"), dict(event)))
    raise structlog.DropEvent


def _report(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report, enc_hook=repr) + b"\n")
    sys.stdout.buffer.flush()
