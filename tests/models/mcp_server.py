"""A real MCP server: on stdio, or on the port that is given."""

import os
import sys
import time
from typing import Annotated

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

server = MCPServer("test", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def search(query: str) -> str:
    """Search the handbook."""
    if not query:
        raise ToolError("the query is empty")
    return "Backups run every night at two."


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def pid(after: float = 0) -> int:
    await anyio.sleep(after)
    return os.getpid()


@server.tool()
async def freeze() -> None:
    time.sleep(600)


@server.tool()
def greet(name: Annotated[str, Field(json_schema_extra={"pattern": r"^\p{L}+$"})]) -> str:
    """Its pattern is one that Python cannot compile."""
    return f"Hello, {name}"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
