"""A team whose last agent is plugged in from another process."""

import logging
import os

import anyio
import structlog
from msgspec import Struct

from caseboard import Context, PermanentError, Team, agent, subject


@subject("traced.job")
class Job(Struct):
    mode: str = "plain"


@subject("traced.part")
class Part(Struct):
    mode: str


@subject("traced.done")
class Done(Struct):
    pid: int


def look():
    from opentelemetry import trace

    with trace.get_tracer("users").start_as_current_span("own span"):
        return 1


@agent(timeout=30)
async def first(job: Job, ctx: Context) -> Part:
    structlog.get_logger().info("own logger")
    await ctx.step("log", logging.getLogger("users").warning, "standard logger")
    if job.mode == "doomed":
        raise PermanentError("no hope")
    if job.mode == "retry":
        await ctx.step("look", look)
        if ctx.attempt == 1:
            raise ValueError("once")
    return Part(job.mode)


@agent(timeout=float(os.environ.get("SECOND_TIMEOUT", 60)))
async def second(part: Part, ctx: Context) -> Done:
    if part.mode == "hang" and ctx.attempt == 1:
        await anyio.sleep_forever()
    if part.mode == "model":
        from caseboard.models import Model, generate
        from caseboard.tools import Toolbox

        async def add(a: int) -> int:
            """Add one."""
            return a + 1

        model = Model(name="tiny", url=os.environ["MODEL_URL"])
        await generate(ctx, model, str, "a secret prompt")
        await Toolbox([add]).call(ctx, "add", {"a": 1})
    return Done(os.getpid())


team = Team("traced", [first], opens_on=[Job], ends_on=[Done])
whole = Team("traced", [first, second], opens_on=[Job], ends_on=[Done])
