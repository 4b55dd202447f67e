"""Every route, as one ASGI application."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute

from caseboard_protocol.errors import CaseboardError

from .._client.remote import Remote
from . import openapi, pages
from .access import Access
from .api import Api
from .health import Health
from .hooks import Hooks
from .problems import on_error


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
    errors = (CaseboardError, HTTPException, Exception)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, on_error))
    app.router.redirect_slashes = False  # a sender may follow a redirect without its body
    return app
