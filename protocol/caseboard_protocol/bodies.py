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
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789E", b"000000000e")
_STRING = re.compile(rb'"[^"]*"?')


def check(data: bytes) -> None:
    """Raise `Invalid` unless `parse` would succeed, without building a value 25 times as large."""
    # Skipping over JSON checks all but its encoding and the range of its numbers.
    skip = INLINE_BYTES < len(data) <= MAX_BYTES and not _may_overflow(data)
    parse(data, msgspec.Raw if skip else Any)


def parse(data: bytes, kind: Any = Any) -> Any:
    """Decode a body from outside, or raise `Invalid` with the cause."""
    data = without_bom(data)
    check_bounds(data)
    if not data or data.isspace():
        raise Invalid("the body is empty; it must be JSON")
    try:
        return msgspec.json.decode(data if data.isascii() else data.decode(), type=kind)
    except UnicodeDecodeError as error:
        raise Invalid(f"the body is not valid JSON: invalid UTF-8 (byte {error.start})") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"the body is not valid JSON: {error}") from None


def check_bounds(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise TooLarge(f"the body is {len(data):,} bytes; the limit is 16 MiB")
    if _too_deep(data):
        raise Invalid(f"the body is nested more than {MAX_DEPTH} levels deep")


def without_bom(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8)


def canonical(body: bytes | msgspec.Raw) -> bytes:
    """The same bytes for bodies that differ only in spacing or, up to 1 MiB, in key order."""
    if len(body) > 2**20:
        return msgspec.json.format(body, indent=-1)
    return msgspec.json.encode(msgspec.json.decode(body), order="sorted")


def skeleton(data: bytes) -> bytes:
    """A pair of brackets for each object and array, found without building any of them."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    return _STRING.sub(b"", structure)


def _may_overflow(data: bytes) -> bool:
    shape = data.translate(_DIGITS_AS_ZERO)
    return b"e000" in shape or b"e+000" in shape or b"0" * 209 in shape


def _too_deep(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    brackets = skeleton(data)
    if b"[" * (MAX_DEPTH + 1) in brackets:
        return True
    for _ in range(MAX_DEPTH):  # each pass peels off the innermost level
        peeled = brackets.replace(b"[]", b"")
        if len(peeled) == len(brackets):
            return False
        brackets = peeled
    return b"[]" in brackets
