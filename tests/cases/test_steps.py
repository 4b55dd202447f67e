"""Recorded steps and budgets."""

import asyncio
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest
from msgspec import Struct

from caseboard import BudgetExceeded, Closing, Context, Limits, Team, TryAgain, Usage, agent
from caseboard.testing import Simulator
from tests.support.messages import Done, Go, More, Ping, Pong, bodies


@agent
async def split(go: Go) -> list[Ping]:
    return [Ping(n) for n in range(go.n)]


def team_of(*agents, **limits):
    return Team("t", agents, opens_on=Go, ends_on=Done, limits=Limits(**limits))


async def run(*agents, n=0, seed=0, **limits):
    async with Simulator(team_of(*agents, **limits), seed=seed) as sim:
        return await sim.run("t", Go(n))


async def test_a_retry_reuses_the_record_with_the_same_name_arguments_and_occurrence():
    calls, seen = [], []

    def count(label, pool):
        calls.append(label)
        return len(calls)

    @agent
    async def worker(go: Go, ctx: Context) -> Done:
        labels = ["a", "a", "b"] if ctx.attempt == 1 else ["b", "a", "c", "a", "a"]
        seen.append([await ctx.step("count", count, label, object()) for label in labels])
        assert ctx.attempt > 1
        return Done()

    case = await run(worker)
    assert seen == [[1, 2, 3], [3, 1, 4, 2, 5]]
    assert case.messages[-1].sources == tuple(step.id for step in case.steps)


async def test_a_step_gives_the_same_typed_value_fresh_and_recorded():
    class Reading(Struct):
        day: date
        pair: tuple[int, int]

    reading, seen = Reading(date(2026, 1, 2), (1, 2)), []

    async def measure() -> Reading:
        return reading

    @agent
    async def worker(go: Go, ctx: Context) -> None:
        seen.append(await ctx.step("annotated", measure))
        seen.append(await ctx.step("told", lambda: measure(), returns=Reading))
        assert ctx.attempt > 1

    await run(worker)
    assert seen == [reading] * 4


async def test_a_recorded_step_survives_a_crash():
    calls = []

    @agent
    async def worker(go: Go, ctx: Context) -> Done:
        value = await ctx.step("charge", lambda: calls.append(1) or "receipt")
        if ctx.attempt == 1:
            recorded.set()
            await anyio.sleep_forever()
        return Done(value)

    recorded = anyio.Event()
    async with Simulator(team_of(worker), grace=0) as sim:
        await sim.publish(Go(), id="x")
        await recorded.wait()
        await sim.restart()
        case = await sim.run("t", Go(), id="x")
    assert (case.result, calls) == (Done("receipt"), [1])


def spender(calls, *, reserve=100, uses=100):
    async def model():
        calls.append(1)
        await asyncio.sleep(0)

    @agent
    async def spend(ping: Ping, ctx: Context) -> Pong:
        await ctx.step("model", model, reserve=Usage(reserve), usage=lambda _: Usage(uses))
        return Pong(ping.n)

    return spend


@pytest.mark.parametrize("seed", range(5))
async def test_twenty_turns_with_budget_for_five_calls_make_five_and_the_wrap_up_still_runs(seed):
    @agent
    async def wrap_up(closing: Closing, ctx: Context) -> Done:
        return Done(await ctx.step("summary", lambda: closing.reason, reserve=Usage(tokens=60)))

    calls = []
    case = await run(split, spender(calls), wrap_up, n=20, seed=seed, max_tokens=600)
    assert (len(calls), len(bodies(case, Pong))) == (5, 5)
    assert (case.reason, case.result, case.usage) == ("budget", Done("budget"), Usage(560))


async def test_a_reservation_waits_for_others_to_settle():
    calls = []
    case = await run(split, spender(calls, uses=10), n=20, max_tokens=290)
    assert (case.reason, len(calls), case.usage.tokens) == ("quiescent", 20, 200)
    assert case.closed_at == case.opened_at


async def test_money_is_capped_without_rounding_trouble_and_an_agent_may_degrade():
    @agent
    async def spend(ping: Ping, ctx: Context) -> Pong | More:
        try:
            await ctx.step("call", lambda: None, reserve=Usage(cost=0.1))
        except BudgetExceeded:
            return More()
        return Pong()

    case = await run(split, spend, n=5, max_cost=0.3)
    assert (case.reason, len(bodies(case, Pong)), len(bodies(case, More))) == ("quiescent", 3, 2)


@pytest.mark.parametrize(
    ("error", "tokens"), [(OSError(), 300), (TryAgain(usage=Usage(1)), 3), (None, 300)]
)
async def test_a_failed_or_lost_step_costs_its_reservation_unless_it_knows_better(error, tokens):
    async def call():
        if error:
            raise error
        await anyio.sleep_forever()

    @agent
    async def spend(go: Go, ctx: Context) -> None:
        await ctx.step("call", call, reserve=Usage(tokens=100))

    async with Simulator(team_of(spend), grace=0) as sim:
        assert (await sim.run("t", Go())).usage == Usage(tokens)


async def test_a_step_that_overspends_is_recorded_truly_and_ends_the_case():
    case = await run(split, spender([], reserve=10, uses=500), n=1, max_tokens=100)
    assert (case.reason, case.usage.tokens) == ("budget", 500)


async def test_the_daily_cap_spans_cases_and_restarts_and_begins_again_at_midnight():
    calls = []
    async with Simulator(team_of(split, spender(calls), max_daily_tokens=500)) as sim:
        assert (await sim.run("t", Go(3))).reason == "quiescent"
        await sim.restart()
        assert (await sim.run("t", Go(3))).reason == "budget"
        assert len(calls) == 5
        await sim.advance(24 * 3600)
        assert (await sim.run("t", Go(5))).reason == "quiescent"


@pytest.mark.parametrize(
    "argument",
    [lambda n: {n: "x"}, lambda n: SimpleNamespace(n=n), lambda n: Path(str(n)), lambda n: {n, 9}],
    ids=["number keys", "an object with a value", "a path", "a set"],
)
async def test_a_record_is_not_reused_for_other_arguments(argument):
    @agent
    async def worker(go: Go, ctx: Context) -> Done:
        value = await ctx.step("echo", lambda _: ctx.attempt, argument(min(ctx.attempt, 2)))
        assert ctx.attempt == 3
        return Done(str(value))

    assert (await run(worker)).result == Done("2")


async def test_a_cancelled_step_does_not_make_the_next_one_wait_for_its_reservation():
    @agent
    async def impatient(go: Go, ctx: Context) -> Done:
        with anyio.move_on_after(0.05):
            await ctx.step("slow", anyio.sleep_forever, reserve=Usage(600))
        await ctx.step("fallback", lambda: None, reserve=Usage(600))
        return Done()

    case = await run(impatient, max_tokens=1000)
    assert (case.reason, case.turns[0].attempts) == ("budget", 1)


async def test_an_absurd_usage_fails_its_turn():
    case = await run(split, spender([], uses=10**50), n=1)
    assert "more than 10^12" in case.dead_letters[0].error
