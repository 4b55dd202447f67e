"""HMAC-SHA256 in hex, as Grafana, GitHub, Sentry and PagerDuty each send it."""

import hmac
import re
from collections.abc import Mapping
from typing import NoReturn

from msgspec import Struct
from starlette.exceptions import HTTPException

from ..tables import Text
from .delivery import Delivery

_SKEW_SECONDS = 300


class Signing(Struct, kw_only=True):
    """The keys of a hook's table that say how its sender signs."""

    secret_env: Text = ""
    signature_header: Text = ""
    timestamp_header: Text = ""


class Signature:
    def __init__(self, secret: str, header: str, timestamp_header: str) -> None:
        self._secret = secret.encode(errors="surrogateescape")
        self._header, self._timestamp_header = header, timestamp_header

    def require_header(self, headers: Mapping[str, str]) -> None:
        """Refuse an unsigned request before its body is read."""
        if not headers.get(self._header.lower()):
            _refuse(f"this hook has a secret: sign the body, in the header {self._header}")

    def verify(self, delivery: Delivery) -> None:
        signed = self._timestamp(delivery) + delivery.body
        expected = hmac.digest(self._secret, signed, "sha256").hex().encode()
        # `HEX`, `sha256=HEX`, or `v1=HEX,v1=HEX` while a secret is being replaced.
        offered = delivery.headers.get(self._header.lower(), "").lower().split(",")
        digests = (each.rpartition("=")[2].strip().encode() for each in offered)
        if not any(hmac.compare_digest(expected, digest) for digest in digests):
            _refuse(f"{self._header} does not match the body: do both sides have the same secret?")

    def _timestamp(self, delivery: Delivery) -> bytes:
        if not self._timestamp_header:
            return b""
        sent = delivery.headers.get(self._timestamp_header.lower(), "")
        if not re.fullmatch("[0-9]{1,12}", sent) or abs(int(sent) - delivery.at) > _SKEW_SECONDS:
            _refuse(f"{self._timestamp_header} must be Unix seconds, within 5 minutes of now")
        return f"{sent}:".encode()


def _refuse(detail: str) -> NoReturn:
    raise HTTPException(401, detail)
