"""Whether this process traces. Until it does, nothing of OpenTelemetry is imported."""

import os
import sys
import threading
from typing import TYPE_CHECKING, Self

import anyio
import structlog

from caseboard_protocol.entries import Commit

from .._core.state import Lane
from .._sdk import spans
from .._supervisor import Observer

if TYPE_CHECKING:
    from .otel import OtelSpans

log = structlog.get_logger("caseboard")

_FLUSH_SECONDS = 3


class Tracing(Observer):
    """Leaving the block sends the spans that are still queued."""

    def __init__(self) -> None:
        self._spans: OtelSpans | None = None

    def start(self) -> None:
        """Call this after the teams' lifespans have begun, since one may set up a provider."""
        if _setting("OTEL_SDK_DISABLED") == "true" or _setting("OTEL_TRACES_EXPORTER") == "none":
            return
        if not _asked_for() and "opentelemetry.sdk.trace" not in sys.modules:
            return
        from . import otel

        provider = otel.programs_provider()
        if not provider and _asked_for() and _is_otlp_over_http():
            provider = otel.otlp_provider()
        if provider:
            spans.current = self._spans = otel.OtelSpans(provider)

    def committed(self, lane: Lane, commit: Commit) -> None:
        if self._spans and commit.closes and lane.case:
            self._spans.case(lane.case)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._spans:
            return
        # A daemon thread: the flush ignores its time-out while a collector is down.
        flushing = threading.Thread(target=self._spans.provider.force_flush, daemon=True)
        flushing.start()
        await anyio.to_thread.run_sync(flushing.join, _FLUSH_SECONDS)
        if flushing.is_alive():
            log.warning("the last spans could not be sent")


def _asked_for() -> bool:
    names = ("EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT", "TRACES_EXPORTER")
    return any(_setting(f"OTEL_{name}") for name in names)


def _is_otlp_over_http() -> bool:
    """A platform may set these for all of its programs, so another value only gets a warning."""
    exporters = _setting("OTEL_TRACES_EXPORTER") or "otlp"
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if "otlp" in exporters and protocol != "grpc":
        return True
    asked = "OTLP over gRPC" if "otlp" in exporters else exporters
    log.warning(f"not tracing: the OTEL_ variables ask for {asked}; use OTLP over http/protobuf")
    return False


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
