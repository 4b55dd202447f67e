import sys
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from caseboard import Context, Limits, Team, agent, subject
from caseboard.models import generate
from caseboard.testing import Simulator


@subject("alert.raised")
class Alert(Struct):
    text: str = "disk full"


@subject("alert.judged")
class Verdict(Struct):
    severity: Literal["low", "high"]


@subject("test.result")
class Result(Struct):
    value: Any


MCP_SERVER = (sys.executable, str(Path(__file__).with_name("mcp_server.py")))
HIGH = {"severity": "high"}


def simulate(*teams):
    """Handlers here do real I/O, so the virtual clock must wait for them."""
    return Simulator(*teams, grace=60)


async def run(team, event=None):
    async with simulate(team) as sim:
        return await sim.run(team, event or Alert())


def team_of(work, *, retries=2, **limits):
    """A team whose result is what `work(ctx)` returns."""

    @agent(retries=retries, timeout=170)
    async def worker(alert: Alert, ctx: Context) -> Result:
        return Result(await work(ctx))

    return Team("test", [worker], opens_on=Alert, ends_on=Result, limits=Limits(**limits))


async def judge(model, kind=Verdict, *, retries=2, limits=None, event=None, **options):
    """The case in which one agent asks the model about an alert."""

    def work(ctx):
        return generate(ctx, model, kind, "Judge the alert.", ctx.inputs, **options)

    return await run(team_of(work, retries=retries, **(limits or {})), event)


def error_of(case):
    (letter,) = case.dead_letters
    return letter.error


def steps(case, prefix):
    return [step for step in case.steps if step.name.startswith(prefix)]
