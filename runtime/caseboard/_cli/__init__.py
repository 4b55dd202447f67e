"""The command line.

A command is a function, sync or async, in a module of its own, with one line in `app.py`. It
prints through `output`, raises `CaseboardError` to fail in one line, and may return an exit code.
"""

import asyncio
import inspect
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError

from caseboard_protocol.errors import CaseboardError

from .app import create_app
from .output import complain


def main() -> NoReturn:
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has seen enough. Without this, Python's own last flush would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    try:
        command, bound, _ = create_app().parse_args(arguments)
    except CycloptsError as error:
        complain(str(error))
        return 2
    try:
        outcome = command(*bound.args, **bound.kwargs)
        code = asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome
    except CaseboardError as error:
        complain(str(error))
        return 1
    return code or 0
