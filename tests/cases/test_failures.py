"""Time-outs, retries, dead letters and redrive."""

import asyncio
from itertools import pairwise

import anyio
import pytest
from msgspec import Struct

from caseboard import (
    Closing,
    Context,
    DeadLetter,
    Limits,
    NotFound,
    PermanentError,
    Team,
    TryAgain,
    agent,
    subject,
)
from caseboard.testing import Simulator
from tests.support.messages import Done, Go, Ping, Pong, all_cases, bodies, only_case, posts


def team_of(*agents, **limits):
    return Team("t", agents, opens_on=Go, ends_on=Done, limits=Limits(**limits))


async def run(*agents, grace=2, **limits):
    async with Simulator(team_of(*agents, **limits), grace=grace) as sim:
        return await sim.run("t", Go())


async def test_a_hung_agent_times_out_is_stopped_and_is_retried():
    stopped = []

    @agent(timeout=30, retries=1)
    async def hang(go: Go, ctx: Context) -> Done:
        try:
            await anyio.sleep_forever()
        finally:
            stopped.append(ctx.attempt)

    case = await run(hang, grace=0.01)
    assert (case.reason, case.dead_letters[0].error) == ("failed", "timed out after 30 s")
    assert stopped == [1, 2]
    assert 60 < case.closed_at - case.opened_at <= 60.5


async def test_a_late_result_is_refused():
    @agent(timeout=30, retries=0)
    async def stubborn(go: Go) -> Done:
        try:
            await asyncio.sleep(1000)
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)
        return Done("late")

    async with Simulator(team_of(stubborn, linger=100), grace=0) as sim:
        await sim.publish(Go())
        await sim.advance(31)
        await anyio.sleep(0.05)
        await sim.advance(200)
        case = await only_case(sim)
    assert (case.reason, posts(case)) == ("failed", [])


async def test_retries_back_off_with_jitter_and_keep_the_turn_id_and_only_the_last_posts_count():
    attempts = []

    @agent(retries=4, posts=Ping)
    async def flaky(go: Go, ctx: Context) -> Done:
        attempts.append((ctx.turn_id, sim.now))
        ctx.post(Ping(ctx.attempt))
        if ctx.attempt < 5:
            raise OSError("not yet")
        return Done()

    async with Simulator(team_of(flaky)) as sim:
        case = await sim.run("t", Go())
    assert [m.body for m in posts(case)] == [Ping(5), Done()]
    assert len({turn_id for turn_id, _ in attempts}) == 1
    waits = [later - earlier for (_, earlier), (_, later) in pairwise(attempts)]
    assert all(0.25 * 2**n < wait < 0.5 * 2**n for n, wait in enumerate(waits))


async def test_try_again_delays_the_retry():
    @agent
    async def limited(go: Go, ctx: Context) -> Done:
        if ctx.attempt == 1:
            raise TryAgain("rate limited", after=90)
        return Done()

    case = await run(limited)
    assert case.closed_at - case.opened_at == 90


@pytest.mark.parametrize(
    ("error", "attempts", "text"),
    [
        (ValueError("boom"), 3, "ValueError: boom"),
        (PermanentError("no"), 1, "PermanentError: no"),
        (ExceptionGroup("", [KeyError(), PermanentError("inner")]), 1, "PermanentError: inner"),
        (SystemExit(3), 3, "SystemExit: 3"),
        (asyncio.CancelledError(), 3, "CancelledError"),
        (ValueError("\ud800" + "x" * 10**6), 3, "ValueError: ?" + "x" * 1987),
    ],
    ids=["plain", "permanent", "group", "exit", "cancelled", "unencodable"],
)
async def test_whatever_a_handler_raises_ends_as_a_dead_letter(error, attempts, text):
    @agent
    async def broken(go: Go) -> Done:
        raise error

    case = await run(broken)
    (letter,) = case.dead_letters
    assert (case.reason, case.turns[0].attempts) == ("failed", attempts)
    assert (letter.agent, letter.error, letter.inputs) == ("broken", text, (case.messages[0].id,))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (Pong(), "not in its return type or posts="),
        (Ping("seven"), "Expected `int`, got `str` - at `$.n`"),
        ({"n": 1}, "a dict has no subject"),
        (Closing("failed"), "only the supervisor posts"),
        (Done("x" * 17 * 2**20), "the limit is 16 MiB"),
    ],
    ids=["undeclared", "mistyped", "untyped", "reserved", "oversized"],
)
async def test_a_bad_post_is_a_dead_letter_at_once_and_takes_its_neighbours_with_it(body, cause):
    @agent
    async def sloppy(go: Go) -> list[Ping | Done]:
        return [Ping(), body]

    case = await run(sloppy)
    assert (posts(case), case.turns[0].attempts) == ([], 1)
    assert cause in case.dead_letters[0].error


async def test_a_body_that_gained_a_field_reaches_old_and_new_agents_and_a_misfit_names_the_field():
    @subject("order")
    class Old(Struct):
        id: int

    @subject("order")
    class New(Struct):
        id: int
        coupon: str = "none"

    got = []

    @agent
    async def old(order: Old) -> None:
        got.append(order)

    @agent
    async def new(order: New) -> None:
        got.append(order)

    async with Simulator(Team("t", [old, new], opens_on="order")) as sim:
        await sim.run("t", Old(1))
        await sim.run("t", New(2, "spring"))
        misfit = await sim.run("t", "order", {"id": "three"})
    assert sorted(map(repr, got)) == sorted(map(repr, [Old(1), New(1), Old(2), New(2, "spring")]))
    assert [turn.attempts for turn in misfit.turns] == [1, 1]
    assert all("`$.id`" in letter.error for letter in misfit.dead_letters)


@agent(retries=0)
async def broken(go: Go) -> Done:
    raise ValueError("boom")


async def test_a_fallback_is_an_ordinary_agent_and_can_read_what_failed():
    @agent
    async def fallback(letter: DeadLetter, ctx: Context) -> Ping:
        (failed,) = await ctx.causes(Go)
        return Ping(failed.body.n + len(letter.agent))

    case = await run(broken, fallback, max_messages=1)
    assert (case.reason, bodies(case, Ping)) == ("quiescent", [Ping(6)])


async def test_failing_fallbacks_do_not_feed_each_other():
    async def fail(letter: DeadLetter) -> None:
        raise PermanentError

    case = await run(broken, *(agent(fail, name=name) for name in "abc"))
    assert (case.reason, len(case.dead_letters)) == ("failed", 4)


async def test_max_wait_counts_only_while_no_worker_lives():
    @agent(concurrency=1, timeout=100, retries=0)
    async def busy(go: Go) -> None:
        if go.n == 0:
            await anyio.sleep_forever()

    @agent
    async def leaver(ping: Ping) -> None:
        pass

    limits = Limits(max_wait=10, linger=1)
    before = Team("t", [busy, leaver], opens_on=Go, joins_on=Ping, limits=limits)
    async with Simulator(before, grace=0.01) as sim:
        await sim.publish(Go(0), id="hangs")
        assert (await sim.run("t", Go(1))).reason == "quiescent"

        await sim.publish(Go(2), id="pinned")
        await sim.restart(Team("t", [busy], opens_on=Go, joins_on=Ping, limits=limits))
        case = await sim.run("t", Ping(), id="pinned")
    assert case.dead_letters[0].error == "no worker for leaver within max_wait (10 s)"
    assert case.dead_letters[0].at - case.opened_at == 10


class Patient:
    """An agent that fails until it is mended."""

    def __init__(self):
        self.mended, self.steps, self.turn_ids = False, 0, set()

        @agent
        async def split(go: Go) -> list[Ping]:
            return [Ping(n) for n in range(3)]

        @agent(retries=1)
        async def work(ping: Ping, ctx: Context) -> Pong:
            if ping.n == 1:
                self.turn_ids.add(ctx.turn_id)
                await ctx.step("count", self.count)
                assert self.mended
                assert len(await ctx.read(Ping)) == 3
            return Pong(ping.n)

        @agent
        async def total(pongs: list[Pong]) -> Done | None:
            return Done(str(sorted(p.n for p in pongs))) if self.mended else None

        self.agents = split, work, total

    async def count(self):
        self.steps += 1


async def test_redrive_in_an_open_case_is_one_more_attempt():
    patient = Patient()
    async with Simulator(team_of(*patient.agents, linger=60)) as sim:
        await sim.publish(Go())
        await sim.advance(5)
        (first,) = await sim.dead_letters()
        assert await sim.redrive(first.id) == await sim.redrive(first.id) == first.case_id
        await sim.advance(5)
        (second,) = await sim.dead_letters()
        patient.mended = True
        await sim.redrive(second.id)
        case = await only_case(sim)
        assert await sim.redrive(second.id) == case.id  # though it has closed by now
        assert await sim.dead_letters() == []
    assert (case.reason, max(turn.attempts for turn in case.turns)) == ("resolved", 4)


async def test_redrive_of_a_closed_case_opens_one_child_that_sees_its_parent():
    patient = Patient()
    async with Simulator(team_of(*patient.agents)) as sim:
        parent = await sim.run("t", Go())
        (letter,) = parent.dead_letters
        patient.mended = True
        ids = await asyncio.gather(sim.redrive(letter.id), sim.redrive(letter.id))
        await sim.restart()
        ids.append(await sim.redrive(letter.id))
        parent, child = await all_cases(sim)
        assert await sim.dead_letters() == []
    assert (parent.reason, parent.dead_letters[0].redriven) == ("failed", child.id)
    assert (set(ids), child.parent, child.result) == ({child.id}, parent.id, Done("[0, 1, 2]"))
    assert (patient.steps, len(patient.turn_ids)) == (1, 1)


async def test_a_child_does_not_disturb_its_keys_open_case():
    @agent(retries=0)
    async def picky(go: Go, ctx: Context) -> Done | None:
        assert go.n or ctx.attempt > 1
        return None if go.n else Done(ctx.key["key"])

    team = Team("t", [picky], opens_on=Go, ends_on=Done, key="key", limits=Limits(linger=9))
    async with Simulator(team) as sim:
        parent = await sim.run("t", Go(0, "a"))
        await sim.publish(Go(1, "a"))
        child = await sim.case(await sim.redrive(parent.dead_letters[0].id))
        assert (child.result, len(await sim.cases(state="open"))) == (Done("a"), 1)


async def test_redriving_a_wrap_up_runs_only_that_wrap_up():
    ran = []

    @agent(retries=0)
    async def notify(closing: Closing, ctx: Context) -> None:
        assert ctx.attempt > 1
        ran.append("notify")

    @agent
    async def archive(closing: Closing) -> None:
        ran.append("archive")

    async with Simulator(team_of(notify, archive)) as sim:
        parent = await sim.run("t", Go())
        child = await sim.case(await sim.redrive(parent.dead_letters[0].id))
    assert (ran, child.state, child.dead_letters) == (["archive", "notify"], "closed", [])


async def test_unknown_ids_are_not_found():
    async with Simulator(team_of()) as sim:
        case = await sim.run("t", Go())
        ghosts = ["", "x.>", case.id[:-1] + "f", case.id.replace("t-", "u-", 1), f"t-{'0' * 16}-1"]
        for ghost in ghosts:
            for call in (sim.case, sim.cancel, sim.redrive):
                with pytest.raises(NotFound):
                    await call(ghost)
        with pytest.raises(NotFound):
            await sim.redrive(case.messages[0].id)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Seconds(float):
    pass


def raising(error):
    def slip(ctx):
        raise error

    return slip


SLIPS = {
    "a header as after": (raising(TryAgain(after="30")), "failed"),
    "None as after": (raising(TryAgain(after=None)), "failed"),
    "an unprintable error": (raising(Unprintable()), "failed"),
    "a BaseException": (raising(GeneratorExit()), "failed"),
    "a type as subject": (lambda ctx: ctx.post({}, subject=Done), "failed"),
    "a surrogate as once": (lambda ctx: ctx.post(Done(), once="\ud800"), "failed"),
    "a float subclass": (lambda ctx: ctx.post(Done(), delay=Seconds(1)), "resolved"),
}


@pytest.mark.parametrize("name", SLIPS)
async def test_a_handlers_slip_is_its_own_turns_trouble_and_not_the_daemons(name):
    slip, reason = SLIPS[name]

    @agent(posts=Done)
    async def slips(go: Go, ctx: Context) -> None:
        slip(ctx)

    case = await run(slips)
    assert case.reason == reason
    assert not any("timed out" in letter.error for letter in case.dead_letters)


async def test_a_redrive_that_its_case_cuts_short_is_a_dead_letter_again():
    @agent(retries=0, concurrency=1)
    async def work(go: Go, ctx: Context) -> Done:
        if go.n:
            await anyio.sleep_forever()
        assert ctx.attempt > 1
        return Done()

    async with Simulator(team_of(work, linger=600), grace=0) as sim:
        await sim.publish(Go(0))
        (first,) = await sim.dead_letters()
        await sim.publish(Go(1))  # it takes the only slot
        await sim.redrive(first.id)
        await sim.cancel(first.case_id)
        (second,) = await sim.dead_letters()
        assert "ended as cancelled before the redrive" in second.error
        child = await sim.redrive(second.id)
        await sim.advance(61)
        assert (await sim.case(child)).reason == "resolved"
