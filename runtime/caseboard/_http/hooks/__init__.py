"""Webhooks in their senders' own formats."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..._client.remote import Remote
from ..access import Access
from ..problems import json_response, read_body
from . import alertmanager
from .delivery import Delivery


class Hooks:
    @classmethod
    def load(cls, file: Path | None) -> "Hooks":
        return cls()

    def routes(self, remote: Remote, access: Access) -> list[Route]:
        async def receive(request: Request) -> Response:
            access.require(request, "publish")
            name, now = request.url.path.rpartition("/")[2], remote.backend.clock.now()
            delivery = Delivery(name, await read_body(request), request.headers, now)
            events = alertmanager.read(delivery, ())
            await remote.publish(events)
            return json_response({"stored": len(events)}, 202)

        names = ("alertmanager", "grafana")
        return [Route(f"/v1/hooks/{name}", receive, methods=["POST", "PUT"]) for name in names]
