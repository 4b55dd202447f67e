"""Who may do what over HTTP."""

import base64
import binascii
import hashlib
import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from caseboard_protocol.errors import Invalid

from .tables import Text, convert, from_environment, read_tables

Right = Literal["publish", "read", "operate"]

_SHORTEST_TOKEN = 8
_TOKEN_VARIABLE = "CASEBOARD_TOKEN"


class _Entry(Struct):
    """One table of the tokens file. Its name is recorded as the giver of answers."""

    rights: Annotated[frozenset[Right], Meta(description='a list of "publish", "read", "operate"')]
    token: Text = ""
    token_env: Text = ""


class Caller(Struct, frozen=True):
    name: str
    rights: frozenset[Right] = frozenset(get_args(Right))


class Access:
    def __init__(self, tokens: dict[str, Caller]) -> None:
        # Looked up by hash, so that the time of a comparison says nothing about a token.
        self._callers = {_hashed(token): caller for token, caller in tokens.items()}

    @classmethod
    def load(cls, file: Path | None) -> "Access":
        """The file's tokens, and `CASEBOARD_TOKEN`, which has every right."""
        tokens = [] if file is None else _read_tokens(Path(file))
        if token := os.environ.get(_TOKEN_VARIABLE, "").strip():
            tokens.append((_checked(token, _TOKEN_VARIABLE), Caller("operator")))
        if len(dict(tokens)) < len(tokens):
            raise Invalid("two names share one token; give each its own")
        return cls(dict(tokens))

    @property
    def needs_token(self) -> bool:
        return bool(self._callers)

    def check_address(self, host: str) -> None:
        if not self.needs_token and not is_loopback(host):
            raise Invalid(
                f"listening on {host} needs a token: set {_TOKEN_VARIABLE} or pass --tokens"
            )

    def require(self, request: Request, right: Right, *, in_url: bool = False) -> Caller:
        """Who is calling; 401 or 403 unless they have the right.

        in_url: also take `?access_token=`, for senders that can set no header.
        """
        # Browsers resend Basic credentials by themselves, so this holds with tokens too.
        if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise HTTPException(403, "a page from another origin may not use this API")
        if not self.needs_token:
            _require_local(request)
            return Caller("local")
        token = _token_in(request)
        if in_url and not token:
            token = request.query_params.get("access_token", "")
        caller = self._callers.get(_hashed(token))
        if not caller:
            detail = "send a valid token, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if right not in caller.rights:
            raise HTTPException(403, f"{caller.name}'s token lacks the right to {right}")
        return caller


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _require_local(request: Request) -> None:
    """Without tokens, only being on this machine admits a caller, and a web page is not that."""
    host = request.headers.get("host", "localhost")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if not is_loopback(name):  # a stranger's name that resolves to 127.0.0.1
        raise HTTPException(403, f"without a token, use localhost as the host, not {name[:80]}")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "a page from another origin may not use this API")


def _token_in(request: Request) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # for senders that offer nothing else: the password is the token
        try:
            return base64.b64decode(value.strip()).decode("latin-1").partition(":")[2]
        except (binascii.Error, ValueError):
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""


def _read_tokens(file: Path) -> list[tuple[str, Caller]]:
    tokens = list(read_tables(file, "tokens", _token_of).values())
    if not tokens:
        raise Invalid(f"{file} lists no tokens")
    return tokens


def _token_of(name: str, table: dict[str, Any]) -> tuple[str, Caller]:
    entry = convert(table, _Entry)
    token = entry.token or (entry.token_env and from_environment("token_env", entry.token_env))
    if not token:
        raise Invalid("it has no token: give it `token` or `token_env`")
    return _checked(token.strip(), "its token"), Caller(name, entry.rights)


def _checked(token: str, name: str) -> str:
    if len(token) < _SHORTEST_TOKEN or not token.isascii():
        raise Invalid(f"{name} needs {_SHORTEST_TOKEN} ASCII characters or more")
    return token


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
