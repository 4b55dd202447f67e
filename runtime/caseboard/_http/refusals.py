"""Log lines for callers who are turned away. Anybody can cause one, so they are rationed."""

import re
import time
from collections.abc import Callable

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request

_PERIOD_SECONDS = 60
_MOST_LINES = 10
# A mistyped URL may have its token in the path: /v1/hooks/grafana&access_token=...
_PAST_THE_PATH = re.compile(r"[^\w./-].*", re.ASCII | re.DOTALL)


class RefusalLog:
    """Each caller and path gets one line a period, so that a noisy one hides no other."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._log, self._now = structlog.get_logger("caseboard"), now
        self._since = now()
        self._logged: set[tuple[str | None, str]] = set()
        self._unlogged = 0

    def add(self, request: Request, error: HTTPException) -> None:
        if self._now() - self._since > _PERIOD_SECONDS:
            self._since, self._logged = self._now(), set()
        client = request.client.host if request.client else None
        path = _PAST_THE_PATH.sub("", request.scope["path"][:200])
        if (client, path) in self._logged or len(self._logged) == _MOST_LINES:
            self._unlogged += 1
            return
        self._logged.add((client, path))
        self._log.warning(
            "request refused",
            client=client,
            path=path,
            status=error.status_code,
            cause=error.detail,
            unlogged=self._unlogged,
        )
        self._unlogged = 0
