"""The board within a limit, and past cases."""

from msgspec import Struct

from caseboard import Context, Team, agent, subject
from caseboard.models import Source, model_agent
from tests.models.helpers import HIGH, Alert, Verdict, run, simulate, steps
from tests.support.models import Raw, Scripted, data_of


@subject("note.made")
class Note(Struct):
    text: str


@subject("note.secret")
class Secret(Struct):
    text: str


@agent
async def chatter(alert: Alert) -> list[Note | Secret]:
    texts = [f"note {n} " + "é<x>" * (5000 if n in (3, 39) else 20) for n in range(40)]
    return [Secret("classified"), *map(Note, texts)]


async def test_a_large_board_is_summarised_within_the_limit_and_the_reads():
    def reply(request):
        return HIGH if "response_format" in request else "so far " * 2000

    with Scripted(reply) as endpoint:
        options = {"on": Note, "posts": Verdict, "reads": [Note], "gather": True}
        reader = model_agent(endpoint.model(), "Judge.", name="r", board_tokens=4000, **options)
        team = Team("test", [chatter, reader], opens_on=Alert, ends_on=Verdict)
        case = await run(team)
        first = len(endpoint.requests)
        await run(team)
    prompts = [each["messages"][1]["content"] for each in endpoint.requests]
    summary, *newest = data_of(endpoint.requests[-1])["board"]
    assert max(len(each.encode()) for each in prompts) <= 4000
    assert not any("classified" in each for each in prompts)
    assert all(any(f"note {n} " in each for each in prompts) for n in range(40))
    assert summary["result"] == steps(case, "summary")[0].result
    assert summary["result"]["replaces"] + len(newest) == 40
    assert len(endpoint.requests) == first + 1, "the summaries came from the cache"


@subject("alert.explained")
class Explained(Struct):
    cause: str


async def recalled(endpoint, texts, **options):
    """What the model is shown of the other cases, three days later, for the last text."""
    one = model_agent(endpoint.model(), "Why?", name="a", on=Alert, posts=Explained, **options)
    team = Team("test", [one], opens_on=Alert, ends_on=Explained)
    async with simulate(team) as sim:
        for text in texts[:-1]:
            await sim.run(team, Alert(text))
        await sim.advance(3 * 86_400)
        await sim.run(team, Alert(texts[-1]))
    return data_of(endpoint.requests[-1])["similar past cases"]["result"]


def echo(request):
    if "input" not in request:
        return {"cause": data_of(request)["board"][0]["body"]["text"]}
    vectors = [[1, 0.1] if "disk" in t or "storage" in t else [0, 1] for t in request["input"]]
    return Raw(body={"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)]})


async def test_recall_by_keyword_shows_the_age():
    with Scripted(echo) as endpoint:
        (past,) = await recalled(endpoint, ["disk full", "cpu hot", "disk slow"], recall=2)
    assert (past["result"], past["age"]) == ({"cause": "disk full"}, "3 days")


async def test_recall_by_embeddings_needs_no_word_in_common():
    texts = ["fan loud", "disk full", "cpu hot", "storage exhausted"]
    with Scripted(echo) as endpoint:
        (past,) = await recalled(endpoint, texts, recall=1, embeddings=endpoint.model(name="e"))
    assert past["result"] == {"cause": "disk full"}


async def test_an_agents_turn_cap_binds_its_embeddings_too():
    with Scripted(echo) as endpoint:
        options = {"name": "a", "on": Alert, "posts": Explained, "recall": 1}
        embeddings = endpoint.model(name="e", template_tokens=5000)
        one = model_agent(
            endpoint.model(max_turn_tokens=4000), "Why?", embeddings=embeddings, **options
        )
        team = Team("test", [one], opens_on=Alert, ends_on=Explained)
        async with simulate(team) as sim:
            reasons = [(await sim.run(team, Alert())).reason for _ in range(2)]
    assert (reasons, len(endpoint.requests)) == (["resolved", "budget"], 1)


@subject("note.judged")
class Cited(Struct):
    source: Source


async def test_a_message_that_the_agent_may_not_read_is_not_offered_as_a_source():
    @agent(posts=Note)
    async def noter(_: Alert, ctx: Context) -> None:
        ctx.post(Note(ctx.inputs[0].id), ctx.inputs)

    with Scripted({"source": "S1"}, {"source": "S2"}) as endpoint:
        one = model_agent(endpoint.model(), "Cite.", name="a", on=Note, posts=Cited, reads=[Note])
        case = await run(Team("test", [noter, one], opens_on=Alert, ends_on=Cited))
    assert case.result == Cited(case.messages[1].id)
