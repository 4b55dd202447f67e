"""Settings files made of named TOML tables. A mistake names the file, the key and the fix."""

import os
import re
import tomllib
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from caseboard_protocol.errors import Invalid

T = TypeVar("T")
S = TypeVar("S", bound=Struct)

Text = Annotated[str, Meta(description="text in quotes")]


def read_tables(file: Path, of: str, read: Callable[[str, dict[str, Any]], T]) -> dict[str, T]:
    try:
        tables = tomllib.loads(Path(file).expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise Invalid(f"cannot read the {of} in {file}: {error.strerror}") from None
    except UnicodeError:
        raise Invalid(f"cannot read the {of} in {file}: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"cannot read the {of} in {file}: it is not valid TOML: {error}") from None
    found = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise Invalid(f"{file}: `{name}` is not in a table: put it below a line like [name]")
        try:
            found[name] = read(name, table)
        except Invalid as error:
            raise Invalid(f"{file}: [{name}]: {error}") from None
    return found


def convert(table: dict[str, Any], kind: type[S]) -> S:
    """Each of the struct's fields is annotated with a description. No value is ever quoted."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    if unknown := next((key for key in table if key not in fields), None):
        close = get_close_matches(unknown.lower(), fields, 1)
        fix = f"did you mean `{close[0]}`?" if close else f"use {', '.join(fields)}"
        raise Invalid(f"there is no key `{unknown}` here; {fix}")
    values = {}
    for key, field in fields.items():
        if key in table or field.required:
            try:
                values[key] = msgspec.convert(table.get(key), field.type)
            except msgspec.ValidationError:
                raise Invalid(f"set `{key}` to {field.type.__metadata__[0].description}") from None
    return kind(**values)


def from_environment(key: str, variable: str) -> str:
    if secret := os.environ.get(variable, "").strip():
        return secret
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
        raise Invalid(f"`{key}` names {variable}, which is empty: set it in the environment")
    # It may be the secret itself, so it is not shown.
    raise Invalid(f"`{key}` must be the name of an environment variable that is set")
