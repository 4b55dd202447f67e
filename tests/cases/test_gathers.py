"""A gather fires once, with exactly the right messages."""

import asyncio
from itertools import permutations

import anyio
import pytest

from caseboard import (
    Closing,
    Context,
    DeadLetter,
    Limits,
    Message,
    PermanentError,
    Team,
    TryAgain,
    agent,
)
from caseboard.testing import Simulator
from tests.support.messages import Done, Go, More, Ping, Pong, bodies


@agent
async def split(go: Go) -> list[Ping]:
    return [Ping(n) for n in range(go.n)]


def collector(**options):
    batches = []

    @agent(**options)
    async def collect(pongs: list[Pong]) -> None:
        batches.append([pong.n for pong in pongs])

    return collect, batches


@pytest.mark.parametrize("order", list(permutations(range(4))), ids=str)
async def test_every_arrival_order_with_a_silent_and_a_dead_branch(order):
    gates = [asyncio.Event() for _ in order]

    @agent
    async def branch(ping: Ping) -> Pong | None:
        await gates[ping.n].wait()
        if ping.n == 3:
            raise PermanentError
        return None if ping.n == 2 else Pong(ping.n)

    collect, batches = collector()
    async with Simulator(Team("t", [split, branch, collect], opens_on=Go), grace=0) as sim:
        await sim.publish(Go(4))
        for n in order:
            assert batches == []
            gates[n].set()
            await sim.advance()
    assert batches == [[n for n in order if n < 2]]


@pytest.mark.parametrize("seed", range(15))
async def test_it_waits_for_retries_time_outs_longer_branches_and_fallbacks(seed):
    @agent(timeout=20, retries=1)
    async def branch(ping: Ping, ctx: Context) -> Pong | More:
        if ping.n == 1 and ctx.attempt == 1:
            raise TryAgain(after=300)
        if ping.n == 2:
            await anyio.sleep_forever()
        return More(3) if ping.n == 3 else Pong(ping.n)

    @agent
    async def detour(more: More) -> Pong:
        return Pong(more.n)

    @agent
    async def fallback(letter: DeadLetter) -> Pong:
        return Pong(2)

    collect, batches = collector()
    team = Team("t", [split, branch, detour, fallback, collect], opens_on=Go)
    async with Simulator(team, seed=seed, grace=0) as sim:
        await sim.run("t", Go(5))
    assert list(map(sorted, batches)) == [[0, 1, 2, 3, 4]]


async def test_the_seed_decides_the_order_and_replays_it():
    @agent
    async def branch(ping: Ping) -> Pong:
        return Pong(ping.n)

    collect, batches = collector()
    for seed in (1, 2, 1):
        async with Simulator(Team("t", [split, branch, collect], opens_on=Go), seed=seed) as sim:
            await sim.run("t", Go(8), id="same")
    assert batches[0] == batches[2] != batches[1]


async def test_a_batch_is_never_empty_but_gathering_the_request_concludes_on_silence():
    @agent
    async def silent(ping: Ping) -> Pong | None:
        return None

    @agent
    async def conclude(seen: list[Ping | Pong]) -> Done:
        return Done(str(len(seen)))

    collect, batches = collector()
    async with Simulator(Team("t", [split, silent, collect, conclude], opens_on=Go)) as sim:
        assert bodies(await sim.run("t", Go(3)), Done) == [Done("3")]
    assert batches == []


@pytest.mark.parametrize("seed", range(15))
async def test_a_moderator_never_mixes_two_rounds_of_a_debate(seed):
    rounds = []

    @agent
    async def moderate(said: list[Message[Go | Pong]], ctx: Context) -> Ping | Done:
        rounds.append(sorted((m.round, m.author) for m in said))
        return Done() if ctx.round == 4 else Ping(ctx.round)

    async def argue(prompt: Ping, ctx: Context) -> Pong:
        if (ctx.round + seed + len(ctx.turn_id)) % 2 and ctx.attempt == 1:
            raise TryAgain
        return Pong(prompt.n)

    debaters = [agent(argue, name=name) for name in "abc"]
    async with Simulator(
        Team("t", [moderate, *debaters], opens_on=Go, ends_on=Done), seed=seed
    ) as sim:
        assert (await sim.run("t", Go())).reason == "resolved"
    assert rounds[1:] == [[(n, name) for name in "abc"] for n in (1, 2, 3)]


@pytest.mark.parametrize("seed", range(5))
async def test_gatherers_in_a_cycle_rotate_and_one_downstream_goes_last(seed):
    async def argue(heard: list[Go | Ping], ctx: Context) -> Ping | None:
        return Ping(ctx.round) if ctx.round <= 2 else None

    @agent
    async def judge(arguments: list[Message[Ping]]) -> Done:
        return Done("".join(argument.author for argument in arguments))

    team = Team("t", [judge, *(agent(argue, name=n) for n in "bca")], opens_on=Go, ends_on=Done)
    async with Simulator(team, seed=seed) as sim:
        assert (await sim.run("t", Go())).result == Done("bcabca")


async def test_of_two_ready_gatherers_the_upstream_goes_first_even_while_it_settles():
    @agent
    async def last(seen: list[Go | Pong]) -> Done:
        return Done(str(len(seen)))

    @agent(settle=5)
    async def first(seen: list[Go]) -> Pong:
        return Pong()

    async with Simulator(Team("t", [last, first], opens_on=Go)) as sim:
        assert bodies(await sim.run("t", Go()), Done) == [Done("2")]


@pytest.mark.parametrize(("patience", "expected"), [(None, [6]), (10, [3, 3])])
async def test_settle_debounces_a_burst_and_patience_bounds_it(patience, expected):
    sizes = []

    @agent(settle=5, patience=patience)
    async def collect(events: list[Go]) -> None:
        sizes.append(len(events))

    team = Team("t", [collect], opens_on=Go, key="key", limits=Limits(linger=30))
    async with Simulator(team) as sim:
        for _ in range(6):
            await sim.publish(Go(key="a"))
            await sim.advance(4)
        await sim.advance(60)
    assert sizes == expected


async def test_patience_forces_a_partial_batch_and_the_rest_follows():
    @agent
    async def branch(ping: Ping, ctx: Context) -> Pong:
        if ping.n == 1 and ctx.attempt == 1:
            raise TryAgain(after=100)
        return Pong(ping.n)

    collect, batches = collector(patience=10)
    async with Simulator(Team("t", [split, branch, collect], opens_on=Go)) as sim:
        await sim.run("t", Go(2))
    assert batches == [[0], [1]]


async def test_a_timer_does_not_hold_a_gather():
    @agent
    async def branch(go: Go, ctx: Context) -> Pong:
        ctx.post(Pong(2), delay=60)
        return Pong(1)

    collect, batches = collector()
    async with Simulator(Team("t", [branch, collect], opens_on=Go)) as sim:
        await sim.run("t", Go())
    assert batches == [[1], [2]]


async def test_a_gatherer_on_closing_gets_what_it_had_not_seen():
    @agent(settle=100)
    async def collect(seen: list[Go | Closing]) -> Done:
        return Done(" ".join(type(each).__name__ for each in seen))

    team = Team("t", [collect], opens_on=Go, ends_on=Done, limits=Limits(deadline=10))
    async with Simulator(team) as sim:
        assert (await sim.run("t", Go())).result == Done("Go Closing")


@pytest.mark.parametrize("sides", ["ab", "abc"])
async def test_a_debate_on_one_subject_converges_when_nobody_has_anything_new(sides):
    def debater(name):
        async def argue(heard: list[Go | Done]) -> Done:
            return Done(f"{name} is right")

        return agent(argue, name=name)

    async with Simulator(Team("t", map(debater, sides), opens_on=Go)) as sim:
        case = await sim.run("t", Go())
    assert case.reason == "converged"
    assert max(message.round for message in case.messages) <= 3


async def test_a_wrap_up_gets_the_batch_of_its_turn_that_closing_voided():
    @agent
    async def collect(seen: list[Go | Closing]) -> Done:
        if len(seen) == 1 and isinstance(seen[0], Go):
            raise TryAgain(after=100)
        return Done(" ".join(type(each).__name__ for each in seen))

    team = Team("t", [collect], opens_on=Go, ends_on=Done, limits=Limits(deadline=10))
    async with Simulator(team) as sim:
        assert (await sim.run("t", Go())).result == Done("Go Closing")
