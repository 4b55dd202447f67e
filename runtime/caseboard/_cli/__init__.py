"""The command line.

A command is a function, sync or async, in a module of its own, with one line in `app.py`. It
prints through `output`, raises `CaseboardError` to fail in one line, and may return an exit code.
"""

import asyncio
import inspect
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NoReturn

from cyclopts import CycloptsError

from caseboard_protocol.errors import CaseboardError

from .app import create_app, overview
from .output import complain

_LAST_SECONDS = 3


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as JSON must be, whatever the locale
    with closing(asyncio.Runner(loop_factory=_new_loop)) as runner:
        try:
            code = run(sys.argv[1:], runner.run)
            sys.stdout.flush()
        except KeyboardInterrupt:
            code = 128 + signal.SIGINT
        except BrokenPipeError:
            # The reader has seen enough. Without this, Python's own last flush would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = 128 + signal.SIGPIPE
        # Python would wait for every thread, and a hung handler's never ends.
        deadline = threading.Timer(_LAST_SECONDS, os._exit, [code])
        deadline.daemon = True
        deadline.start()
    sys.exit(code)


def _new_loop() -> asyncio.AbstractEventLoop:
    import uvloop  # here, so that --help does not wait for it

    return uvloop.new_event_loop()


def run(arguments: Sequence[str], run_async: Callable[[Any], Any] = asyncio.run) -> int:
    """Run one command, and return its exit code."""
    if list(arguments) in ([], ["--help"], ["-h"]):
        print(overview())
        return 0
    try:
        command, bound, _ = create_app().parse_args(arguments)
    except CycloptsError as error:
        complain(str(error))
        return 2
    try:
        outcome = command(*bound.args, **bound.kwargs)
        code = run_async(outcome) if inspect.iscoroutine(outcome) else outcome
    except CaseboardError as error:
        complain(str(error))
        return 1
    return code or 0
