"""Every route, as one ASGI application."""

from collections.abc import Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from caseboard_protocol.errors import CaseboardError

from .._client.remote import Remote
from . import openapi, pages
from .access import Access
from .api import Api
from .health import Health
from .hooks import Hooks
from .problems import on_error
from .refusals import RefusalLog


def create_app(
    remote: Remote, access: Access, hooks: Hooks, extra: Sequence[BaseRoute] = ()
) -> Starlette:
    routes = [
        *Api(remote, access).routes(),
        *hooks.routes(remote, access),
        *Health(remote.backend).routes(),
        *openapi.routes(),
        *pages.routes(),
        *extra,
    ]
    refusals = RefusalLog()

    async def on_refusal(request: Request, error: HTTPException) -> Response:
        refusals.add(request, error)
        return await on_error(request, error)

    handlers: dict[Any, Any] = dict.fromkeys((CaseboardError, HTTPException, Exception), on_error)
    handlers |= {401: on_refusal, 403: on_refusal}
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False  # a sender may follow a redirect without its body
    return app
