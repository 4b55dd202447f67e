"""A real daemon, with a real private nats-server, inside the test's own process."""

import inspect
import tempfile
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

import anyio
import httpx2

from caseboard import Client, serve


class Running(NamedTuple):
    url: str
    nats: str
    client: Client
    http: httpx2.AsyncClient


@asynccontextmanager
async def daemon(*teams, **options):
    """`options` are those of `serve`."""
    with tempfile.TemporaryDirectory(prefix="caseboard-") as folder:
        options = {"data": folder, "listen": "127.0.0.1:0", "fsync": False, "drain": 0.2} | options
        failure = None
        async with anyio.create_task_group() as tasks:
            serving = await tasks.start(partial(serve, *teams, **options))
            try:
                async with (
                    Client(serving.nats, prefix=options.get("prefix", "cb")) as client,
                    httpx2.AsyncClient(base_url=serving.url, timeout=30, trust_env=False) as http,
                ):
                    yield Running(serving.url, serving.nats, client, http)
            except Exception as error:  # kept out of an ExceptionGroup, for a readable report
                failure = error
            tasks.cancel_scope.cancel()
        if failure:
            raise failure


async def eventually(check, seconds=30):
    """The first true value of `check()`, which may be async."""
    with anyio.move_on_after(seconds):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await anyio.sleep(0.05)
    raise AssertionError(f"still not so after {seconds} s: {inspect.getsource(check).strip()}")
