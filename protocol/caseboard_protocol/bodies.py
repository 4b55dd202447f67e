"""The limits on a JSON body, and the one check that holds every body to them."""

import codecs
import re
from typing import Any

import msgspec

from .errors import Invalid, TooLarge

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
# A larger body goes to the object store, and its message holds a reference.
INLINE_BYTES = 64 * 1024
# The most that one NATS message carries: half the server's default limit, which counts headers.
FRAME_BYTES = 512 * 1024

NULL = msgspec.Raw(b"null")

_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = re.compile(rb'"[^"]*"?')


def parse(data: bytes) -> Any:
    """Decode a body from outside, or raise `Invalid` with the cause."""
    data = without_bom(data)
    check_bounds(data)
    if not data or data.isspace():
        raise Invalid("the body is empty; it must be JSON")
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"the body is not valid JSON: {error}") from None


def check_bounds(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise TooLarge(f"the body is {len(data):,} bytes; the limit is 16 MiB")
    if _too_deep(data):
        raise Invalid(f"the body is nested more than {MAX_DEPTH} levels deep")


def without_bom(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8)


def canonical(body: bytes | msgspec.Raw) -> bytes:
    """The same bytes for bodies that differ only in spacing or key order."""
    return msgspec.json.encode(msgspec.json.decode(body), order="sorted")


def _too_deep(data: bytes) -> bool:
    """Measure nesting without building anything, so that a hostile body costs no memory."""
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    skeleton = unescaped.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = _STRING.sub(b"", skeleton)
    if b"[" * (MAX_DEPTH + 1) in brackets:
        return True
    for _ in range(MAX_DEPTH):  # each pass peels off the innermost level
        peeled = brackets.replace(b"[]", b"")
        if len(peeled) == len(brackets):
            return False
        brackets = peeled
    return b"[]" in brackets
