"""The routes under /v1, but for webhooks. `openapi.py` describes each of them."""

from typing import TypeVar

import msgspec
from msgspec import Raw, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from caseboard_protocol import bodies, wire
from caseboard_protocol.errors import Invalid, NotFound
from caseboard_protocol.ids import locate
from caseboard_protocol.messages import ENTITY_HEADER, ID_HEADER, TRACE_HEADER
from caseboard_protocol.spec import AgentSpec, TeamSpec

from .._client.remote import Remote
from .._store.events import Outgoing, check
from .access import Access
from .caching import is_current, tag_of, tagged, unchanged
from .details import details_of, explanation_of
from .export import as_markdown
from .problems import header, json_response, read_body

Q = TypeVar("Q", bound=wire.Query)


class NewNote(Struct):
    text: str


class TeamWiring(Struct):
    name: str
    variants: list[TeamSpec]
    plugged_in: list[AgentSpec]


class Api:
    def __init__(self, remote: Remote, access: Access) -> None:
        self._remote, self._access = remote, access

    def routes(self) -> list[Route]:
        return [
            Route("/v1/events/{subject:path}", self.publish, methods=["POST"]),
            Route("/v1/cases", self.cases),
            Route("/v1/cases/{id}", self.case),
            Route("/v1/cases/{id}/details", self.details),
            Route("/v1/cases/{id}/why", self.why),
            Route("/v1/cases/{id}/markdown", self.markdown),
            Route("/v1/cases/{id}/notes", self.note, methods=["POST"]),
            Route("/v1/cases/{id}/cancel", self.cancel, methods=["POST"]),
            Route("/v1/asks", self.asks),
            Route("/v1/asks/{id}/answer", self.answer, methods=["POST"]),
            Route("/v1/dead-letters", self.dead_letters),
            Route("/v1/dead-letters/{id}/redrive", self.redrive, methods=["POST"]),
            Route("/v1/teams", self.teams),
            Route("/v1/teams/{team}/agents", self.agents),
            Route("/v1/scorecards", self.scorecards),
            Route("/v1/caller", self.caller),
        ]

    async def publish(self, request: Request) -> Response:
        self._access.require(request, "publish")
        event = Outgoing(
            request.path_params["subject"],
            Raw(bodies.without_bom(await read_body(request))),
            header(request, ID_HEADER),
            header(request, ENTITY_HEADER),
            header(request, TRACE_HEADER),
        )
        check(event)
        await self._remote.publish([event])
        return json_response({"stored": 1}, 202)

    async def cases(self, request: Request) -> Response:
        return await self._list(request, "cases", wire.Cases)

    async def asks(self, request: Request) -> Response:
        return await self._list(request, "asks", wire.Asks)

    async def dead_letters(self, request: Request) -> Response:
        return await self._list(request, "dead_letters", wire.DeadLetters)

    async def scorecards(self, request: Request) -> Response:
        return await self._list(request, "scorecards", wire.Scorecards)

    async def case(self, request: Request) -> Response:
        self._access.require(request, "read")
        return json_response(await self._remote.case(_case_id(request)))

    async def details(self, request: Request) -> Response:
        """The console asks every second, so an unchanged case costs one small read."""
        self._access.require(request, "read")
        ref, backend = locate(_case_id(request)), self._remote.backend
        last = await backend.board.last(backend.names.lane(ref.team, ref.lane))
        tag = tag_of(f"{ref.case_id} {last and last.seq}".encode())
        if is_current(request, tag):
            return unchanged(tag)
        details = await details_of(self._remote, ref.case_id)
        response = json_response(details)
        # A closed case's redrive is written to another lane, so this lane's head would miss it.
        if details.case.state != "closed" or all(d.redriven for d in details.case.dead_letters):
            response.headers["ETag"] = tag
            return response
        return tagged(request, response)

    async def why(self, request: Request) -> Response:
        self._access.require(request, "read")
        return json_response(await explanation_of(self._remote, _case_id(request)))

    async def markdown(self, request: Request) -> Response:
        self._access.require(request, "read")
        case = await self._remote.case(_case_id(request))
        headers = {
            "Content-Disposition": f'attachment; filename="{case.id}.md"',
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(as_markdown(case), headers=headers, media_type="text/markdown")

    async def note(self, request: Request) -> Response:
        caller = self._access.require(request, "operate")
        try:
            note = msgspec.convert(bodies.parse(await read_body(request)), NewNote)
        except msgspec.ValidationError as error:
            raise Invalid(f'send the note as {{"text": "..."}}: {error}') from None
        key = header(request, ID_HEADER)
        note_id = await self._remote.note(_case_id(request), note.text, caller.name, key)
        return json_response({"note_id": note_id})

    async def cancel(self, request: Request) -> Response:
        self._access.require(request, "operate")
        case_id = _case_id(request)
        await self._remote.cancel(case_id)
        return json_response({"case_id": case_id})

    async def answer(self, request: Request) -> Response:
        caller = self._access.require(request, "operate")
        body = bodies.without_bom(await read_body(request))
        bodies.check(body)
        await self._remote.answer(request.path_params["id"], Raw(body), caller.name)
        return json_response({"ask_id": request.path_params["id"]})

    async def redrive(self, request: Request) -> Response:
        self._access.require(request, "operate")
        return json_response({"case_id": await self._remote.redrive(request.path_params["id"])})

    async def teams(self, request: Request) -> Response:
        self._access.require(request, "read")
        teams = [
            TeamWiring(name, registration.variants, registration.plugged_in)
            for name in sorted(await self._remote.teams())
            if (registration := await self._remote.registration(name))
        ]
        return tagged(request, json_response({"teams": teams}))

    async def agents(self, request: Request) -> Response:
        self._access.require(request, "read")
        agents = await self._remote.agents(request.path_params["team"])
        return tagged(request, json_response({"agents": agents}))

    async def caller(self, request: Request) -> Response:
        caller = self._access.require(request, "read")
        return json_response({"name": caller.name, "rights": sorted(caller.rights)})

    async def _list(self, request: Request, name: str, kind: type[Q]) -> Response:
        self._access.require(request, "read")
        given = {key: value for key, value in request.query_params.items() if value}
        given = {key: given[key] for key in given.keys() & set(kind.__struct_fields__) - {"v"}}
        given |= {key: given[key].lower() for key in given.keys() & {"state", "reason"}}
        try:
            query = msgspec.convert(given, kind, strict=False)
        except msgspec.ValidationError as error:
            raise Invalid(f"bad query: {error}") from None
        listing = await self._remote.query(query)
        return tagged(request, json_response({name: listing.items, "next": listing.next}))


def _case_id(request: Request) -> str:
    case_id = locate(request.path_params["id"]).case_id
    if case_id != request.path_params["id"]:
        raise NotFound(f"that is not a case, but a part of {case_id}")
    return case_id
