"""`load_teams`: from a file to its teams."""

import os
import tomllib
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from caseboard_protocol.errors import Invalid

from .._sdk.errors import WiringError
from .._sdk.team import Team
from .team import teams_in


def load_teams(path: str | os.PathLike[str]) -> list[Team]:
    """The team that a TOML file describes, or its variants. A mistake raises `WiringError`.

    A file with `use = "NAME"` holds the settings of that installed team, which reads it itself.
    """
    path = Path(path)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if "use" in table:
            return _installed(table["use"], path)
        if not table.keys() & {"opens_on", "agents"}:
            raise WiringError(
                "it describes no team: give it opens_on and agents or, if it holds the settings "
                'of an installed team, start it with a line such as use = "triage"'
            )
        return teams_in(table, path.absolute().parent)
    except OSError as error:
        raise WiringError(f"{error.filename or path}: {error.strerror}") from None
    except UnicodeError:
        raise WiringError(f"{path}: it is not UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise WiringError(f"{path}: it is nested too deeply") from None
    except (Invalid, tomllib.TOMLDecodeError) as error:
        raise WiringError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None


def _installed(name: Any, path: Path) -> list[Team]:
    installed = entry_points(group="caseboard.teams")
    if not isinstance(name, str) or name not in installed.names:
        known = ", ".join(sorted(installed.names))
        raise WiringError(f"use: no team named {name!r} is installed; there are: {known}")
    make = installed[name].load()
    if not callable(make):
        raise WiringError(f"use: {name} takes no settings; serve it by its name")
    teams = make(path)
    return list(teams) if isinstance(teams, Iterable) else [teams]
