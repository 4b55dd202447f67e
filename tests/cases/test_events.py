"""Correlation, duplicates, repeats, queues and successors."""

from itertools import pairwise

import pytest

from caseboard import Closing, Context, Limits, NotFound, Team, TryAgain, agent
from caseboard.testing import Simulator
from tests.support.messages import Done, Go, More, Ping, all_cases, bodies, only_case


def lingering(agents=(), key="key", max_open=100, **limits):
    limits = Limits(**{"linger": 60} | limits)
    return Team("t", agents, opens_on=Go, joins_on=More, key=key, limits=limits, max_open=max_open)


def numbers(cases):
    return [[m.body.n for m in case.messages if m.author == "event"] for case in cases]


async def test_events_with_one_key_share_a_case_and_keyless_ones_get_their_own():
    async with Simulator(lingering()) as sim:
        for event in [Go(1, "a"), Go(2, "b"), More(3, "a"), Go(4), Go(5, ""), Go(6, "a")]:
            await sim.publish(event)
        assert numbers(await all_cases(sim)) == [[1, 3, 6], [2], [4], [5]]


async def test_a_key_takes_the_first_present_path_and_a_number_equals_its_text():
    team = Team("t", [], opens_on="e", key=["l.service|l.job"], limits=Limits(linger=9))
    async with Simulator(team) as sim:
        for labels in [{"service": "7"}, {"job": 7}, {"service": None, "job": 7.0}, {"job": 8}]:
            await sim.publish("e", {"l": labels})
        assert [len(case.messages) for case in await all_cases(sim)] == [3, 1]


async def test_cases_never_reopen_and_each_names_its_previous():
    async with Simulator(lingering(linger=0)) as sim:
        ran = [await sim.run("t", Go(n, "a")) for n in range(20)]
        assert await all_cases(sim) == ran
    assert [case.previous for case in ran] == [None, *(case.id for case in ran[:-1])]
    assert len({case.trace_id for case in ran}) == 20


async def test_a_join_only_event_opens_nothing():
    async with Simulator(lingering()) as sim:
        with pytest.raises(NotFound, match="only joins"):
            await sim.run("t", More(key="a"))
        with pytest.raises(NotFound, match="neither opens nor joins"):
            await sim.run("t", Ping())
        assert await sim.cases() == []


async def test_a_duplicate_is_dropped_while_its_case_is_the_current_or_previous_one():
    async with Simulator(lingering()) as sim:
        await sim.publish(Go(1, "a"), id="x")
        await sim.publish(More(2, "a"), id="x")  # another subject, so no duplicate
        first = await sim.run("t", Go(3, "a"), id="x")
        await sim.restart()
        await sim.publish(Go(4, "a"))
        assert (await sim.run("t", Go(5, "a"), id="x")).id == first.id
        assert numbers(await all_cases(sim)) == [[1, 2], [4]]


async def test_a_keyless_events_id_is_its_key():
    async with Simulator(lingering(linger=0)) as sim:
        assert await sim.run("t", Go(1), id="x") == await sim.run("t", Go(2), id="x")


async def test_a_repeat_restarts_linger_wakes_nobody_and_counts_against_no_cap():
    seen = []

    @agent
    async def watch(event: Go | More | Closing, ctx: Context) -> None:
        seen.append({n: (e.message.body.n, e.last_seen) for n, e in (await ctx.entities()).items()})

    async with Simulator(lingering([watch], max_events=2)) as sim:
        start = sim.now
        for n in range(5):
            await sim.publish(Go(n, "a"), entity="disk")
            await sim.advance(50)
        await sim.advance(10)
        case = await only_case(sim)
    assert (case.reason, numbers([case])) == ("quiescent", [[0]])
    assert seen == [{"disk": (0, start)}, {"disk": (0, start + 200)}]


async def test_at_max_events_any_event_opens_a_successor_that_inherits_the_entities():
    known = []

    @agent
    async def watch(event: More, ctx: Context) -> None:
        known.append((sorted(await ctx.entities()), len(await ctx.read())))

    async with Simulator(lingering([watch], max_events=2)) as sim:
        await sim.publish(Go(1, "a"), entity="x")
        await sim.publish(Go(2, "a"), entity="y")
        await sim.publish(More(3, "a"), entity="z")
        await sim.publish(Go(4, "a"), entity="x")  # a repeat of what was inherited
        first, second = await all_cases(sim)
    assert (first.reason, second.previous) == ("max_events", first.id)
    assert numbers([first, second]) == [[1, 2], [3]]
    assert known == [(["x", "y", "z"], 1)]


async def test_what_resolves_between_a_deadline_and_the_successor_is_not_still_firing_there():
    last = {}

    @agent
    async def watch(event: Go, ctx: Context) -> None:
        last.update({name: e.message.subject for name, e in (await ctx.entities()).items()})

    async with Simulator(lingering([watch], deadline=30)) as sim:
        await sim.publish(Go(1, "a"), entity="x")
        await sim.publish(Go(2, "a"), entity="y")
        await sim.advance(31)
        await sim.publish(More(3, "a"), entity="x")
        await sim.publish(Go(4, "a"), entity="y")
    assert last == {"x": "t.more", "y": "t.go"}


@pytest.mark.parametrize("restart", [False, True])
async def test_past_max_open_events_queue_and_enter_in_order(restart):
    async with Simulator(lingering(max_open=1)) as sim:
        for event in [Go(1, "a"), Go(2, "b"), Go(3, "c"), More(4, "b"), More(5, "a"), Go(6, "d")]:
            await sim.publish(event, id=str(event.n))
        await sim.publish(Go(7, "b"), id="2")
        assert numbers(await all_cases(sim)) == [[1, 5]]
        if restart:
            await sim.restart()
        await sim.advance(1000)
        cases = await all_cases(sim)
    assert numbers(cases) == [[1, 5], [2, 4], [3], [6]]
    assert all(a.closed_at <= b.opened_at for a, b in pairwise(cases))


async def test_an_event_for_a_closing_case_waits_and_other_keys_are_not_held_up():
    @agent
    async def slow_wrap_up(closing: Closing, ctx: Context) -> None:
        if ctx.attempt == 1:
            raise TryAgain(after=20)

    async with Simulator(lingering([slow_wrap_up])) as sim:
        await sim.publish(Go(1, "a"))
        await sim.cancel((await only_case(sim)).id)
        for event in [More(2, "a"), Go(3, "a"), More(4, "a"), Go(5, "b")]:
            await sim.publish(event)
        assert numbers(await all_cases(sim)) == [[1], [5]]
        await sim.advance(20)
        assert numbers(await all_cases(sim)) == [[1], [5], [3, 4]]


async def test_a_long_queue_survives_restarts_across_many_cases():
    @agent
    async def slow_wrap_up(closing: Closing, ctx: Context) -> None:
        if ctx.attempt == 1:
            raise TryAgain(after=10)

    async with Simulator(lingering([slow_wrap_up], max_events=2)) as sim:
        for n in range(12):
            await sim.publish(Go(n, "a"))
        for _ in range(6):
            await sim.advance(10)
            await sim.restart()
        assert numbers(await all_cases(sim)) == [[n, n + 1] for n in range(0, 12, 2)]


async def test_an_event_enters_each_matching_team_once():
    teams = [Team(name, [], opens_on=on) for name, on in [("a", Go), ("b", "t.>"), ("c", More)]]
    async with Simulator(*teams) as sim:
        await sim.publish(Go())
        await sim.restart()
        assert sorted(case.team for case in await sim.cases()) == ["a", "b"]


async def test_a_case_continues_its_senders_trace():
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    async with Simulator(lingering(linger=0)) as sim:
        good = await sim.run("t", Go(), traceparent=f"00-{trace}-00f067aa0ba902b7-01")
        bad = await sim.run("t", Go(), traceparent=f"00-{'0' * 32}-00f067aa0ba902b7-01")
    assert good.trace_id == trace
    assert int(bad.trace_id, 16) and len(bad.trace_id) == 32


async def test_an_open_case_keeps_its_spec_and_new_limits_apply_to_new_cases():
    async with Simulator(lingering(linger=100)) as sim:
        await sim.publish(Go(key="old"))
        await sim.restart(lingering(linger=5))
        await sim.publish(Go(key="new"))
        await sim.advance(200)
        assert [case.closed_at - case.opened_at for case in await all_cases(sim)] == [100, 5]


async def test_variants_split_new_cases_by_weight_and_run_their_own_code():
    def variant(name, weight):
        @agent
        async def reply(go: Go) -> Done:
            return Done(name)

        return Team("t", [reply], opens_on=Go, ends_on=Done, variant=name, weight=weight)

    async with Simulator(variant("a", 3), variant("b", 1), variant("off", 0)) as sim:
        cases = [await sim.run("t", Go(), id=str(n)) for n in range(120)]
    assert all(bodies(case, Done) == [Done(case.variant)] for case in cases)
    assert {case.variant for case in cases} == {"a", "b"}
    assert 75 <= sum(case.variant == "a" for case in cases) <= 105


async def test_successors_do_not_carry_old_resolves_for_ever():
    known = []

    @agent
    async def watch(event: Go, ctx: Context) -> None:
        known.append(sorted(await ctx.entities()))

    async with Simulator(lingering([watch], deadline=30)) as sim:
        for n in range(4):
            await sim.publish(Go(n, "a"), entity=f"firing {n}")
            await sim.publish(More(n, "a"), entity=f"resolved {n}")
            await sim.advance(31)
    assert known[-1] == [*(f"firing {n}" for n in range(4)), "resolved 2"]
