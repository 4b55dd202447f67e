"""What a turn sees, and what it may cite."""

from contextlib import asynccontextmanager

import pytest
from msgspec import Struct

from caseboard import Context, Limits, Team, TryAgain, agent, subject
from caseboard.testing import Simulator
from tests.support.messages import Done, Go, More, Ping, Pong, bodies, only_case


@subject("t.claim", cited=True)
class Claim(Struct):
    pass


async def test_a_retry_sees_the_board_as_of_the_first_start():
    seen = []

    @agent
    async def reader(go: Go, ctx: Context) -> None:
        seen.append([m.body for m in await ctx.read("t.>")])
        if ctx.attempt == 1:
            raise TryAgain(after=10)

    async with Simulator(Team("t", [reader], opens_on=Go, joins_on=More, key="key")) as sim:
        await sim.publish(Go(1, "a"))
        await sim.publish(More(2, "a"))
        await sim.restart()
        await sim.advance(10)
    assert seen == [[Go(1, "a")]] * 2


@agent
async def gather_evidence(go: Go, ctx: Context) -> list[Ping | Pong]:
    await ctx.step("secret", lambda: "s3cret")
    ctx.post(Pong(), sources=[])
    return [Ping()]


async def test_reads_limits_what_an_agent_sees():
    seen = []

    @agent(reads=[Pong])
    async def narrow(pong: Pong, ctx: Context) -> None:
        seen.extend([await ctx.read(), await ctx.read(Ping), await ctx.causes()])

    async with Simulator(Team("t", [gather_evidence, narrow], opens_on=Go)) as sim:
        await sim.run("t", Go())
    assert [[m.subject for m in messages] for messages in seen] == [["t.pong"], [], []]


@pytest.mark.parametrize(
    ("source", "reads", "refusal"),
    [
        ("{case}.m2", [], None),  # its input
        ("{case}.m1", None, None),
        ("{case}.s1", None, None),
        ("{case}.s1", [Ping], None),  # a step that a readable message cites
        ("{case}.m1", [Pong], "may not read"),
        ("{case}.s1", [Pong], "may not read"),
        ("{case}.m99", None, "not a message or step of this case"),
        ("{other}.m1", None, "not a message or step of this case"),
        ("https://example.org/paper", None, "not a message or step of this case"),
        (None, None, "must cite at least one source"),
    ],
)
async def test_an_invented_foreign_or_unreadable_source_is_refused(source, reads, refusal):
    @agent(reads=reads, posts=Claim, retries=0)
    async def claim(pong: Pong, ctx: Context) -> None:
        ctx.post(Claim(), sources=source and [source.format(case=ctx.case_id, other=other.id)])

    async with Simulator(Team("t", [gather_evidence, claim], opens_on=[Go, More])) as sim:
        other = await sim.run("t", More())
        case = await sim.run("t", Go())
    assert len(bodies(case, Claim)) == (refusal is None)
    assert [refusal in letter.error for letter in case.dead_letters] == [True] * bool(refusal)


async def test_a_message_posted_after_the_snapshot_cannot_be_cited():
    @agent(posts=Claim, retries=1)
    async def claim(go: Go, ctx: Context) -> None:
        if ctx.attempt == 1:
            raise TryAgain(after=10)
        ctx.post(Claim(), sources=[f"{ctx.case_id}.m2"])

    async with Simulator(Team("t", [claim], opens_on=Go, joins_on=More, key="key")) as sim:
        await sim.publish(Go(key="a"))
        case = await sim.run("t", More(key="a"))
    assert "may not read" in case.dead_letters[0].error


async def test_recent_gives_events_from_outside_the_case_as_a_citable_step():
    seen = []

    @agent(posts=Claim)
    async def look(go: Go, ctx: Context) -> None:
        found = await ctx.recent([More, Go], within=100)
        seen.append([m.body.n for m in found])
        if ctx.attempt == 1:
            raise TryAgain(after=10)
        ctx.post(Claim(), sources=found)

    async with Simulator(Team("t", [look], opens_on=Go)) as sim:
        for n in range(5):
            await sim.publish(More(n))
            await sim.publish(Ping(n))
            await sim.advance(40)
        await sim.publish(Go(7))
        await sim.publish(More(8))
        await sim.advance(10)
        case = await only_case(sim)
    assert seen == [[3, 4], [3, 4]]
    assert case.messages[-1].sources == (case.steps[0].id,)


async def test_cases_recalls_the_teams_most_similar_other_cases():
    @agent(on="ticket")
    async def recall(ticket: dict, ctx: Context) -> Done:
        similar = await ctx.cases(ticket["text"], state="closed", limit=1)
        return Done(ticket.get("fix") or similar.result[0].result["text"])

    async with Simulator(Team("t", [recall], opens_on="ticket", ends_on=Done)) as sim:
        await sim.run("t", "ticket", {"text": "disk full on db1", "fix": "prune"})
        await sim.run("t", "ticket", {"text": "certificate expired on web", "fix": "renew"})
        case = await sim.run("t", "ticket", {"text": 'the "disk" is full OR NOT* on db2'})
    assert case.result == Done("prune")


async def test_a_lifespan_is_entered_once_and_a_sync_handler_gets_its_value():
    log = []

    @asynccontextmanager
    async def pool():
        log.append("open")
        yield "the pool"
        log.append("close")

    @agent
    def blocking(go: Go, ctx: Context) -> Done:
        return Done(ctx.shared)

    team = Team("t", [blocking], opens_on=Go, ends_on=Done, lifespan=pool, limits=Limits())
    async with Simulator(team) as sim:
        assert [(await sim.run(team, Go())).result for _ in "ab"] == [Done("the pool")] * 2
    assert log == ["open", "close"]


async def test_watch_follows_a_case_to_its_end():
    @agent(posts=Done)
    async def later(go: Go, ctx: Context) -> None:
        ctx.post(Done(), delay=5)

    async with Simulator(Team("t", [later], opens_on=Go, ends_on=Done)) as sim:
        await sim.publish(Go())
        seen = []
        async for message in sim.watch((await only_case(sim)).id):
            seen.append(message.body)
            await sim.advance(5)
    assert seen == [Go(), Done()]


async def test_an_outsized_event_does_not_spoil_recent_for_the_others():
    deep = []
    for _ in range(63):
        deep = [deep]

    @agent
    async def look(go: Go, ctx: Context) -> Done:
        return Done(str([m.body for m in await ctx.recent("noise", within=60)]))

    async with Simulator(Team("t", [look], opens_on=Go, ends_on=Done)) as sim:
        for body in (1, deep, "x" * 9 * 2**20, 2):
            await sim.publish("noise", body)
        assert (await sim.run("t", Go())).result == Done("[1, 2]")


async def test_a_cited_type_needs_sources_even_when_it_is_posted_by_its_subject():
    @agent(posts="t.claim", retries=0)
    async def claim(go: Go) -> dict:
        return {}

    async with Simulator(Team("t", [claim], opens_on=Go, ends_on=Claim)) as sim:
        assert "must cite" in (await sim.run("t", Go())).dead_letters[0].error
