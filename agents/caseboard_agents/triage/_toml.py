"""Reading the settings, with errors that name the file, the key and the fix."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from caseboard import Invalid

from ._config import Config, Seconds

_TOML_WORDS = {
    "str": "text in quotes",
    "array": "a list in [brackets]",
    "object": "a table",
    "int": "a whole number",
    "float": "a number",
}


def load(path: Path) -> Config:
    def custom(kind: type, value: object) -> object:
        if kind is Seconds:
            return Seconds.parse(value)
        return path.absolute().parent / Path(msgspec.convert(value, str)).expanduser()

    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        _check_keys(table, inspect.type_info(Config), "")
        return msgspec.convert(table, Config, dec_hook=custom)
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise Invalid(f"{path}: {_reworded(str(error))}") from None
    except UnicodeError:
        raise Invalid(f"{path}: save it as UTF-8") from None
    except RecursionError:
        raise Invalid(f"{path}: it is nested too deeply") from None
    except ValueError as error:
        raise Invalid(f"{path}: {error}") from None


def _check_keys(value: Any, kind: inspect.Type, where: str) -> None:
    if isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            _check_keys(value, choice, where)
    elif isinstance(kind, inspect.ListType) and isinstance(value, list):
        for place, item in enumerate(value):
            _check_keys(item, kind.item_type, f"{where[:-1]}[{place}].")
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        known = {field.name: field.type for field in kind.fields}
        for key, item in value.items():
            if key not in known:
                close = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.75)
                fix = f"write {close[0]}" if close else f"the keys here are {', '.join(known)}"
                raise ValueError(f"{where}{key}: no such key; {fix}")
            _check_keys(item, known[key], f"{where}{key}.")


def _reworded(error: str) -> str:
    problem, _, where = error.partition(" - at `$.")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
        problem = f"add the key {missing[1]}"
    elif wrong := re.fullmatch(r"Expected `(\w+)[^`]*`, got .*", problem):
        problem = f"write it as {_TOML_WORDS.get(wrong[1], wrong[1])}"
    elif problem.endswith("of length >= 1"):
        problem = "it is empty; give it a value"
    elif where == "use`":
        problem = 'write use = "triage"'
    return f"{where.rstrip('`')}: {problem}" if where else problem
