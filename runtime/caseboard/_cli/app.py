"""The list of commands. Each is imported only when it runs, so `--help` stays quick."""

import os

from cyclopts import App, ArgumentCollection, Group, Parameter, Token

_COMMANDS = {
    "Run": [
        ("serve:serve", "Run the daemon: supervisor, agents and HTTP."),
        ("work:work", "Run agents in a process of their own."),
    ],
}

# These pick what one command acts on. Left in a shell, such a variable would do harm.
_NEVER_VARIABLES = {"--after", "--all", "--entity", "--id", "--remove"}


def create_app() -> App:
    app = App(
        name="caseboard",
        help="A supervised, durable blackboard for event-driven agents.",
        help_format="plaintext",
        help_epilogue="Options are also variables: --log-level is CASEBOARD_LOG_LEVEL.",
        version=_version,
        config=_read_variables,
        default_parameter=Parameter(negative_iterable=(), negative_bool=()),
        print_error=False,
        exit_on_error=False,
    )
    for rank, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=rank)
        for place, (path, summary) in enumerate(commands):
            app.command(f"{__package__}.{path}", help=summary, group=group, sort_key=place)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("caseboard")


def _read_variables(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Cyclopts' own reader would take CASEBOARD_NATS_SERVER for a part of --nats."""
    for argument in arguments:
        if argument.tokens or not argument.name.startswith("--"):
            continue
        variable = "CASEBOARD_" + argument.name[2:].upper().replace("-", "_")
        if argument.name not in _NEVER_VARIABLES and (value := os.environ.get(variable)):
            argument.append(Token(keyword=variable, value=value, source="env"))
