"""`caseboard answer`, `cancel` and `redrive`."""

from collections.abc import Awaitable, Callable, Iterable

from caseboard_protocol import wire
from caseboard_protocol.errors import Conflict, Invalid, NotFound

from .._client.client import user_name
from . import lookup
from .connection import LOCAL, Connection
from .inputs import Body, read_bodies
from .output import complain, note
from .tables import say


def answer(
    ask: str, body: Body, /, *, by: str | None = None, connection: Connection = LOCAL
) -> object:
    """Answer an ask.

    Parameters
    ----------
    ask
        Its id, or the start of it.
    body
        JSON, a JSON file, or - for standard input.
    by
        Who answers; by default, your user name.
    """
    first, *others = read_bodies(body)
    if others:
        raise Invalid(f"an answer is one JSON value, not {len(others) + 1}")

    async def send() -> None:
        async with connection.open() as remote:
            ask_id = await lookup.ask_id(remote, ask)
            await remote.answer(ask_id, first, by or user_name())
            say(f"answered {ask_id}")

    return send()


async def cancel(*cases: str, connection: Connection = LOCAL) -> int:
    """Cancel cases.

    Parameters
    ----------
    cases
        Their ids, or the starts of them.
    """
    if not cases:
        raise Invalid("name the case to cancel")
    async with connection.open() as remote:

        async def one(given: str) -> str:
            case_id = await lookup.case_id(remote, given)
            await remote.cancel(case_id)
            return f"cancelled {case_id}"

        return await _for_each(cases, one)


async def redrive(
    *letters: str, all: bool = False, team: str | None = None, connection: Connection = LOCAL
) -> int:
    """Redrive dead letters.

    Parameters
    ----------
    letters
        Their ids, or the starts of them.
    all
        Every one that has not been redriven, oldest first.
    team
        With --all, only this team's.
    """
    if bool(letters) == all:
        raise Invalid("name the dead letters to redrive, or else pass --all")
    async with connection.open() as remote:

        async def one(letter_id: str) -> str:
            return f"redrove {letter_id} in {await remote.redrive(letter_id)}"

        if not all:
            return await _for_each([await lookup.letter_id(remote, each) for each in letters], one)
        ids = [lookup.id_of(item) async for item in lookup.each(remote, wire.DeadLetters(team))]
        if not ids:
            note("no dead letters")
        return await _for_each(reversed(ids), one)


async def _for_each(ids: Iterable[str], act: Callable[[str], Awaitable[str]]) -> int:
    """One refusal does not stop the rest, but it shows in the exit code."""
    code = 0
    for each in ids:
        try:
            say(await act(each))
        except (Conflict, Invalid, NotFound) as error:
            complain(str(error) if each in str(error) else f"{each}: {error}")
            code = 1
    return code
