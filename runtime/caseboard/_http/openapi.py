"""`/openapi.json`. Its schemas come from the types that the routes really encode."""

import re
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .operations import OPERATIONS, PARAMETERS, Operation
from .problems import json_response

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_DESCRIPTION = (
    "Times are seconds since 1970. A body may have 16 MiB and 64 levels of nesting. "
    "A daemon without tokens listens on loopback only, and needs none."
)


class Problem(Struct):
    """Why a request failed. After a 503, send it again."""

    title: str
    status: int
    detail: str


def routes() -> list[Route]:
    async def describe(_: Request) -> Response:
        return json_response(document())

    return [Route("/openapi.json", describe)]


@cache
def document() -> Json:
    bodies = [kind for each in OPERATIONS for kind in (each.gives, each.takes)]
    kinds = [Problem, *(kind for kind in bodies if kind and not isinstance(kind, str))]
    refs, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas = dict(zip(kinds, refs, strict=True))
    paths: dict[str, Json] = {}
    for operation in OPERATIONS:
        method, path = operation.route.split()
        paths.setdefault(path, {})[method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "caseboard",
            "version": version("caseboard"),
            "description": _DESCRIPTION,
        },
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "basic": {"type": "http", "scheme": "basic", "description": "Any user, the token."},
            },
        },
    }


def _describe(operation: Operation, schemas: dict[Any, Json]) -> Json:
    def content(kind: Any, media_type: str = "application/json") -> Json:
        if kind is None:
            return {}
        if isinstance(kind, str):
            return {"content": {kind: {"schema": {"type": "string"}}}}
        return {"content": {media_type: {"schema": schemas[kind]}}}

    status = HTTPStatus(operation.status)
    responses = {
        str(status.value): {"description": status.phrase, **content(operation.gives)},
        "default": {"description": "A problem", **content(Problem, "application/problem+json")},
    }
    described: Json = {
        "operationId": operation.id,
        "summary": operation.summary,
        "parameters": _parameters(operation),
        "responses": responses,
    }
    if operation.tagged:
        responses["304"] = {"description": "It still has the `ETag` given in `If-None-Match`"}
    if operation.takes:
        described["requestBody"] = {"required": True, **content(operation.takes)}
    if operation.right:
        described["description"] = f"Needs the right to `{operation.right}`."
        described["security"] = [{"bearer": []}, {"basic": []}, {}]
    return described


def _parameters(operation: Operation) -> list[Json]:
    text = {"type": "string"}
    found = [(name, "path", text) for name in re.findall(r"{(\w+)}", operation.route)]
    found += [(name, "header", text) for name in operation.headers]
    for field in msgspec.structs.fields(operation.query) if operation.query else ():
        if field.name != "v":
            schema = msgspec.json.schema(field.type)
            # A parameter is left out, never null.
            schema = next(s for s in schema.get("anyOf", [schema]) if s.get("type") != "null")
            default = {} if field.default is None else {"default": field.default}
            found.append((field.name, "query", schema | default))
    return [
        {"name": name, "in": place, "required": place == "path", "schema": schema}
        | ({"description": PARAMETERS[name]} if name in PARAMETERS else {})
        for name, place, schema in found
    ]
