"""Writing for people and for pipes. What users and models wrote stays text."""

import re
import sys

import msgspec

# Control characters other than tab and newline, and those that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_URL_SECRET = re.compile(r"(?<=://)\S+@")


def inert(text: str) -> str:
    """The text, with whatever could drive a terminal spelt out as in JSON."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def print_json(value: object, indent: int = 2) -> None:
    """With an `indent` of -1, on one line."""
    print(inert(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()))


def note(text: str) -> None:
    """A remark beside the output, which a pipe does not get."""
    sys.stdout.flush()
    print(one_line(text), file=sys.stderr)


def complain(text: str) -> None:
    # A mistyped command line is quoted back, and may hold a URL.
    note(f"caseboard: {_URL_SECRET.sub('', text)}")
