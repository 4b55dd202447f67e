"""The examples' teams, with their messages arriving in several orders."""

from collections import Counter

import pytest

from caseboard.testing import Simulator
from examples import comment_batches as comments
from examples import contract_review as contracts
from examples import late_order as orders
from examples import loan_checks as loans
from examples import mention_monitor as mentions
from examples import refund_dispute as refunds
from examples.late_order import DAY, HOUR, MINUTE

pytestmark = pytest.mark.parametrize("seed", range(4))


async def run(example, event, seed):
    async with Simulator(example.team, seed=seed) as sim:
        return await sim.run(example.team, event)


def bodies(case, kind):
    return [message.body for message in case.messages if isinstance(message.body, kind)]


async def test_a_contract_passes_down_the_chain(seed):
    case = await run(contracts, contracts.LEASE, seed)
    changes = ["clause 2: cap the liability", "clause 4: ask for notice before renewal"]
    assert (case.reason, case.result) == ("resolved", contracts.Review(False, changes))
    assert [m.causes for m in case.messages[1:]] == [(m.id,) for m in case.messages[:-1]]
    assert (await run(contracts, contracts.Contract("Be kind."), seed)).result.sign


async def test_the_join_waits_for_the_batch_that_falls_back(seed):
    case = await run(comments, comments.EXPORT, seed)
    moods = {"happy": 540, "unhappy": 380, "unknown": 80}
    assert case.result == comments.Summary(moods, batches=10, by_rule=1)
    assert [(t.agent, t.attempts) for t in case.turns if t.state == "dead"] == [("analyse", 3)]
    assert Counter(turn.agent for turn in case.turns)["summarise"] == 1


async def test_each_check_runs_once_and_after_what_it_needs(seed):
    case = await run(loans, loans.Application(250_000, 80_000, 720), seed)
    assert case.result == loans.Decision(True, [], [])
    (plan,) = bodies(case, loans.Plan)
    assert sorted(check.name for check in bodies(case, loans.Check)) == sorted(plan.needs)
    order = [message.body for message in case.messages]
    for name, needs in plan.needs.items():
        before = order[: order.index(loans.Check(name))]
        assert all(loans.Checked(need, True) in before for need in needs)


async def test_a_failed_check_stops_those_that_need_it(seed):
    case = await run(loans, loans.Application(250_000, 80_000, 580), seed)
    assert case.result == loans.Decision(False, ["credit"], ["affordability", "collateral"])


async def test_a_loan_is_not_approved_while_the_bureau_is_down(seed, monkeypatch):
    async def down(check, loan):
        raise ConnectionError

    monkeypatch.setattr(loans, "ask_bureau", down)
    case = await run(loans, loans.Application(1000, 80_000, 720), seed)
    assert not case.result.approved
    assert [letter.agent for letter in case.dead_letters] == ["check"]


async def test_a_late_order_loops_through_timer_callback_and_person(seed):
    async with Simulator(orders.team, seed=seed) as sim:
        await sim.publish(orders.Late("A-1"))
        await sim.publish(orders.Late("A-1"))
        await sim.advance(10 * MINUTE - 1)
        assert await sim.asks() == []
        for seconds, answer in [
            (2, orders.Payment(False)),
            (HOUR, orders.Ruling("retry")),
            (11 * MINUTE, orders.Payment(True)),
        ]:
            await sim.restart()
            await sim.advance(seconds)
            (ask,) = await sim.asks()
            await sim.answer(ask.id, answer)
        case = await sim.case(ask.case_id)
    assert (case.reason, case.result) == ("resolved", orders.Outcome(shipped=True))
    assert bodies(case, orders.Charge) == [orders.Charge("A-1")] * 2


async def test_an_order_that_nobody_answers_for_is_cancelled(seed):
    case = await run(orders, orders.Late("A-1"), seed)
    assert case.result == orders.Outcome(shipped=False)
    assert case.closed_at - case.opened_at == pytest.approx(10 * MINUTE + HOUR + DAY, abs=1)


@pytest.mark.parametrize(
    ("dispute", "reason", "refund", "demands"),
    [
        (refunds.Dispute(120, 50, 70), "resolved", refunds.Refund(60, True), 3),
        (refunds.Dispute(120, 100, 20), "converged", refunds.Refund(60, False), 2),
        (refunds.Dispute(900, 300, 500), "max_rounds", refunds.Refund(450, False), 5),
    ],
)
async def test_a_debate_ends_in_one_of_three_ways(seed, dispute, reason, refund, demands):
    case = await run(refunds, dispute, seed)
    assert (case.reason, case.result) == (reason, refund)
    assert len(bodies(case, refunds.Demand)) == demands


async def test_a_burst_of_complaints_warns_once_and_cites_them(seed, capsys):
    async with Simulator(mentions.team, seed=seed) as sim:
        for minutes, site, mention in mentions.FEED:
            await sim.advance(minutes * MINUTE)
            await sim.publish(f"mention.{site}", mention)
        await sim.advance(HOUR)
        cases = {each.key["brand"]: await sim.case(each.id) for each in await sim.cases()}
    assert {case.reason for case in cases.values()} == {"quiescent"}
    assert not bodies(cases["globex"], mentions.Surge)
    (surge,) = [m for m in cases["acme"].messages if isinstance(m.body, mentions.Surge)]
    cited = [m.body.text for m in cases["acme"].messages if m.id in surge.sources]
    assert cited == ["Checkout is broken", "Down for me too", "Charged twice, what a scam"]
    assert capsys.readouterr().out.count("WARNING") == 1
