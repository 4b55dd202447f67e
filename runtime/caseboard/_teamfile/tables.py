"""Reading a file's tables, so that every mistake names its key."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from caseboard_protocol.errors import CaseboardError

from .._sdk.errors import WiringError

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)


class Mistake(WiringError):
    def __init__(self, problem: str, keys: tuple[str, ...] = ()) -> None:
        quoted = (key if re.fullmatch(r"[\w-]+", key) else f'"{key}"' for key in keys)
        super().__init__(f"{'.'.join(quoted)}: {problem}" if keys else problem)
        self.problem, self.keys = problem, keys


@contextmanager
def at(*keys: str) -> Iterator[None]:
    """Whatever goes wrong inside is a mistake under these keys."""
    try:
        yield
    except Mistake as error:
        raise Mistake(error.problem, keys + error.keys) from None
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = problem.replace("`object`", "a table").replace("Object missing", "add the")
        raise Mistake(problem, (*keys, *re.findall(r"[\w-]+", path))) from None
    except (CaseboardError, ValueError, TypeError) as error:
        raise Mistake(str(error), keys) from None


def pick(name: str, known: Mapping[str, T], what: str, fix: str = "") -> T:
    if name not in known:
        raise Mistake(f"there is no {what} {name!r}; {_hint(name, known) or fix}")
    return known[name]


def check_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise Mistake(f"unknown key; {_hint(key, known)}", (key,))


def read(table: Any, kind: type[S]) -> S:
    check_keys(msgspec.convert(table, dict[str, Any]), kind.__struct_encode_fields__)
    return msgspec.convert(table, kind)


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in over.items()
    }


def _hint(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7):
        return f"did you mean {close[0]}?"
    return f"use one of: {', '.join(known)}" if known else ""
