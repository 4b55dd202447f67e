"""No call is sent unless its worst case fits."""

import json

import anyio
import pytest

from caseboard import Context, Limits, Team, agent
from caseboard.models import Model, generate, model_agent
from caseboard.models._prices import tariff_of
from tests.models.helpers import HIGH, Alert, Verdict, error_of, judge, run, simulate, team_of
from tests.support.daemon import eventually
from tests.support.models import HANG, Raw, Scripted, says


async def forever(ctx, model):
    while True:
        await generate(ctx, model, Verdict, "Judge.")


@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        ({"max_turn_tokens": 5000}, {}),
        ({"max_turn_cost": 5000}, {}),
        ({}, {"max_tokens": 5000}),
        ({}, {"max_cost": 5000}),
        ({}, {"max_daily_tokens": 5000}),
        ({}, {"max_daily_cost": 5000}),
    ],
    ids=str,
)
async def test_each_cap_stops_an_agent_that_never_would(settings, limits):
    with Scripted(says(HIGH, usage=(500, 500))) as endpoint:
        model = endpoint.model(input_price=1e6, output_price=1e6, **settings)
        case = await run(team_of(lambda ctx: forever(ctx, model), **limits))
    assert case.reason == "budget"
    assert 2000 <= 1000 * len(endpoint.requests) == case.usage.tokens == case.usage.cost <= 5000


@pytest.mark.parametrize("usage", [None, (0, 0), (None, 5)])
async def test_missing_usage_costs_the_reservation(usage):
    with Scripted(says(HIGH, usage=usage)) as endpoint:
        case = await judge(endpoint.model())
    assert case.result.value == HIGH
    assert case.steps[0].result["estimated"]
    assert case.usage.tokens > 1024 + len(json.dumps(endpoint.requests[0]))


async def test_configured_prices_win_and_listed_ones_go_by_url():
    """Prices are bundled data: nothing is contacted."""
    hosted = {"name": "gpt-4o-mini", "url": "https://api.openai.com/v1"}
    listed = await tariff_of(Model(**hosted))
    assert 0 < listed(1000, 0, 1000) < listed(1000, 0, 0) < listed(0, 1000, 0)
    assert (await tariff_of(Model(**hosted, input_price=2, output_price=3)))(10**6, 10**6, 0) == 5
    assert await tariff_of(Model(**hosted | {"url": "http://localhost/v1"})) is None


async def test_a_turns_cost_cap_refuses_a_fallback_with_no_price():
    with Scripted(Raw(429)) as first, Scripted(HIGH) as second:
        prices = {"input_price": 1, "output_price": 1, "max_turn_cost": 1}
        case = await judge(first.model(**prices, fallback=second.model(name="spare")))
    assert "spare has no known price" in error_of(case)
    assert not second.requests


@pytest.mark.parametrize("cap", ["max_cost", "max_daily_cost"])
async def test_a_teams_cost_cap_refuses_a_model_with_no_price(cap):
    with Scripted(HIGH) as endpoint:
        case = await judge(endpoint.model(), limits={cap: 1})
    assert "scripted has no known price" in error_of(case)
    assert not endpoint.requests


async def test_a_call_lost_with_its_attempt_counts_against_the_turn():
    @agent(timeout=100)
    async def asker(_: Alert, ctx: Context) -> Verdict:
        return await generate(ctx, endpoint.model(max_turn_tokens=3000), Verdict, "Judge.")

    with Scripted(HANG, HIGH) as endpoint:
        team = Team("test", [asker], opens_on=Alert, ends_on=Verdict)
        async with simulate(team) as sim, anyio.create_task_group() as tasks:
            tasks.start_soon(sim.publish, Alert())
            await eventually(lambda: endpoint.requests)
            await sim.restart()
            await sim.advance(200)
            (case,) = await sim.cases()
    assert (case.reason, len(endpoint.requests)) == ("budget", 1)


async def test_a_call_with_no_price_is_marked():
    with Scripted(HIGH) as endpoint:
        unknown = await judge(endpoint.model())
        free = await judge(endpoint.model(input_price=0, output_price=0))
    assert unknown.steps[0].result["unpriced"]
    assert "unpriced" not in free.steps[0].result


def penniless(model, out_of_budget):
    one = model_agent(
        model, "Judge.", name="judge", on=Alert, posts=Verdict, out_of_budget=out_of_budget
    )
    return Team("test", [one], opens_on=Alert, ends_on=Verdict, limits=Limits(max_tokens=10))


async def test_out_of_budget_a_rule_answers():
    def rule(alert, ctx):
        return Verdict("high" if "full" in alert.text else "low")

    with Scripted(HIGH) as endpoint:
        case = await run(penniless(endpoint.model(), rule))
    assert (case.result, endpoint.requests) == (Verdict("high"), [])


async def test_out_of_budget_a_person_answers():
    with Scripted(HIGH) as endpoint:
        team = penniless(endpoint.model(), "ask")
        async with simulate(team) as sim:
            await sim.publish(Alert())
            (opened,) = await sim.cases()
            (ask,) = (await sim.case(opened.id)).asks
            await sim.answer(ask.id, {"reply": {"severity": "low"}})
            assert (await sim.case(opened.id)).result == Verdict("low")
            assert (await sim.run(team, Alert())).reason == "quiescent"  # nobody answered
    assert not endpoint.requests
