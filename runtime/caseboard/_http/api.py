"""The routes under /v1 for events, cases, asks and dead letters."""

from typing import TypeVar

import msgspec
from msgspec import Raw
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from caseboard_protocol import bodies, wire
from caseboard_protocol.errors import Invalid, NotFound
from caseboard_protocol.messages import ENTITY_HEADER, ID_HEADER, TRACE_HEADER

from .._client.remote import Remote
from .._store.events import Outgoing, check
from .access import Access
from .problems import header, json_response, read_body

Q = TypeVar("Q", bound=wire.Query)


class Api:
    def __init__(self, remote: Remote, access: Access) -> None:
        self._remote, self._access = remote, access

    def routes(self) -> list[Route]:
        return [
            Route("/v1/events/{subject:path}", self.publish, methods=["POST"]),
            Route("/v1/cases", self.cases),
            Route("/v1/cases/{id}", self.case),
            Route("/v1/cases/{id}/cancel", self.cancel, methods=["POST"]),
            Route("/v1/asks", self.asks),
            Route("/v1/asks/{id}/answer", self.answer, methods=["POST"]),
            Route("/v1/dead-letters", self.dead_letters),
            Route("/v1/dead-letters/{id}/redrive", self.redrive, methods=["POST"]),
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

    async def case(self, request: Request) -> Response:
        self._access.require(request, "read")
        case = await self._remote.case(request.path_params["id"])
        if case.id != request.path_params["id"]:
            raise NotFound(f"that is not a case, but a part of {case.id}")
        return json_response(case)

    async def cancel(self, request: Request) -> Response:
        self._access.require(request, "operate")
        await self._remote.cancel(request.path_params["id"])
        return json_response({"case_id": request.path_params["id"]})

    async def answer(self, request: Request) -> Response:
        caller = self._access.require(request, "operate")
        body = bodies.without_bom(await read_body(request))
        bodies.parse(body)
        await self._remote.answer(request.path_params["id"], Raw(body), caller.name)
        return json_response({"ask_id": request.path_params["id"]})

    async def redrive(self, request: Request) -> Response:
        self._access.require(request, "operate")
        return json_response({"case_id": await self._remote.redrive(request.path_params["id"])})

    async def _list(self, request: Request, name: str, kind: type[Q]) -> Response:
        self._access.require(request, "read")
        given = {key: value for key, value in request.query_params.items() if value}
        given = {key: given[key] for key in given.keys() & set(kind.__struct_fields__) - {"v"}}
        if "state" in given:
            given["state"] = given["state"].lower()
        try:
            query = msgspec.convert(given, kind, strict=False)
        except msgspec.ValidationError as error:
            raise Invalid(f"bad query: {error}") from None
        listing = await self._remote.query(query)
        return json_response({name: listing.items, "next": listing.next})
