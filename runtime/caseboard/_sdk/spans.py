"""Where turns and steps meet tracing, which the SDK knows nothing else of."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from caseboard_protocol import wire
from caseboard_protocol.messages import Step

# Takes the step's record, and whether it is one from an earlier attempt.
OnRecord = Callable[[Step[Any], bool], None]

_NO_TURN = nullcontext()
_NO_STEP: AbstractContextManager[OnRecord] = nullcontext(lambda step, reused: None)


class Spans:
    """This one makes none."""

    def turn(self, start: wire.Start, agent: str) -> AbstractContextManager[object]:
        return _NO_TURN

    def step(self, name: str) -> AbstractContextManager[OnRecord]:
        return _NO_STEP


# One for the process, as OpenTelemetry's own provider is. `_telemetry` replaces it.
current = Spans()
