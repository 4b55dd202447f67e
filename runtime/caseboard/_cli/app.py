"""The list of commands. Each is imported only when it runs, so `--help` stays quick."""

import os

from cyclopts import App, ArgumentCollection, Group, Parameter, Token

_COMMANDS = {
    "Run": [
        ("demo:demo", "Play a whole incident on a real daemon, in a few seconds."),
        ("serve:serve", "Run the daemon: supervisor, agents and HTTP."),
        ("work:work", "Run agents in a process of their own."),
        ("check:check", "Print a team's wiring and schemas, and check stored messages."),
    ],
    "Look": [
        ("listings:cases", "List cases, newest first."),
        ("show:show", "Show a case: its result, then its timeline."),
        ("tail:tail", "Follow all cases, a team's or one, as they happen."),
        ("listings:asks", "List the questions that wait for an answer."),
        ("listings:dead_letters", "List what could not be handled."),
        ("agents:agents", "List agents and their workers, or remove a plugged-in one."),
    ],
    "Debug": [
        ("why:why", "Say why each agent ran or did not, and why a case ended or stays open."),
        ("replay:replay", "Run past turns with today's code, and show what differs."),
        ("replay:export", "Print a case as a JSON test fixture."),
    ],
    "Act": [
        ("publish:publish", "Store events, from an argument, files or standard input."),
        ("steer:answer", "Answer an ask."),
        ("steer:cancel", "End open cases."),
        ("steer:redrive", "Try dead letters again."),
        ("backup:backup", "Write the private store to a file, while no daemon runs."),
        ("backup:restore", "Make a private store from a backup."),
    ],
}

# These pick what one command acts on. Left in a shell, such a variable would do harm.
_NEVER_VARIABLES = {"--after", "--all", "--entity", "--id", "--remove", "--run-steps"}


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
            # Markdown reflows a command's own help. The list above is spared its slow import.
            app.command(
                f"{__package__}.{path}",
                help=summary,
                help_format="markdown",
                group=group,
                sort_key=place,
            )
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
