"""Events, cases, asks, dead letters and health."""

import asyncio
import codecs
import json
from urllib.parse import urlsplit

import pytest
from msgspec import Struct

from caseboard import Context, Limits, PermanentError, Team, agent, subject
from tests.http.helpers import alert_team, detail, look
from tests.support.daemon import daemon, eventually

MIB = 1024 * 1024
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
BROKEN = {"broken"}


@subject("api.question")
class Question(Struct):
    text: str


@subject("api.answer")
class Answer(Struct):
    yes: bool


@subject("api.done")
class Done(Struct):
    yes: bool


@agent(on="api.job", asks={Question: Answer})
async def begin(job: dict, ctx: Context) -> None:
    if job["name"] in BROKEN:
        raise PermanentError("it is broken")
    ctx.ask(Question("go?"), default=Answer(False), timeout=600)


@agent
async def finish(answer: Answer) -> Done:
    return Done(answer.yes)


@pytest.fixture(scope="module")
async def d(environment):
    jobs = Team("jobs", [begin, finish], opens_on=["api.job"], ends_on=[Done], key=["name"])
    pages = Team("pages", [look], opens_on=["alert.page"], limits=Limits(linger=600))
    async with daemon(jobs, pages, alert_team("name")) as running:
        yield running


async def case_named(d, name, ready=lambda case: True):
    async def found():
        for summary in (await d.http.get("/v1/cases")).json()["cases"]:
            if summary["key"] == {"name": name}:
                case = (await d.http.get(f"/v1/cases/{summary['id']}")).json()
                return ready(case) and case
        return None

    return await eventually(found)


async def post(d, subject, body, headers=None):
    response = await d.http.post(f"/v1/events/{subject}", json=body, headers=headers)
    assert response.status_code == 202, response.text


async def test_duplicates_repeats_and_the_senders_trace(d):
    entity = {"Caseboard-Entity": "größe".encode()}
    trace = {"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01"}
    key = {"Idempotency-Key": "k"}
    for n, headers in enumerate([trace | key, key, entity, entity, {}]):
        await post(d, "alert.firing", {"name": "headers", "n": n}, headers)
    case = await case_named(d, "headers", lambda case: case["messages"][-1]["body"]["n"] == 4)
    seen = [(message["body"]["n"], message["entity"]) for message in case["messages"]]
    assert seen == [(0, None), (2, "größe"), (4, None)]
    assert case["trace_id"] == TRACE_ID


async def test_an_ask_is_answered_once(d):
    await post(d, "api.job", {"name": "ask"})
    case = await case_named(d, "ask", lambda case: case["asks"])
    (ask,) = case["asks"]
    assert (ask["question"], case["state"], case["result"]) == ({"text": "go?"}, "open", None)

    async def listed():
        return ask["id"] in [each["id"] for each in (await d.http.get("/v1/asks")).json()["asks"]]

    await eventually(listed)
    url = f"/v1/asks/{ask['id']}/answer"
    assert "JSON" in detail(await d.http.post(url, content=b"yes"), 400)
    assert "yes" in detail(await d.http.post(url, json={"yes": "maybe"}), 400)
    assert (await d.http.post(url, content=codecs.BOM_UTF8 + b'{"yes": true}')).is_success
    assert detail(await d.http.post(url, json={"yes": False}), 409)
    case = await case_named(d, "ask", lambda case: case["state"] == "closed")
    assert (case["reason"], case["result"], case["asks"]) == ("resolved", {"yes": True}, [])
    subjects = [message["subject"] for message in case["messages"]]
    assert subjects == ["api.job", "api.question", "api.answer", "api.done"]
    assert case["usage"] == {"tokens": 0, "cost": 0}


async def test_cancel(d):
    await post(d, "api.job", {"name": "cancel"})
    case = await case_named(d, "cancel", lambda case: case["asks"])
    assert "not a case" in detail(await d.http.post(f"/v1/cases/{case['id']}.m1/cancel"), 404)
    assert (await d.http.post(f"/v1/cases/{case['id']}/cancel")).is_success
    case = await case_named(d, "cancel", lambda case: case["state"] == "closed")
    assert case["reason"] == "cancelled"


async def test_redrive_happens_once(d):
    await post(d, "api.job", {"name": "broken"})
    case = await case_named(d, "broken", lambda case: case["state"] == "closed")
    (letter,) = case["dead_letters"]
    assert (case["reason"], letter["agent"]) == ("failed", "begin")
    assert "it is broken" in letter["error"]
    listed = (await d.http.get("/v1/dead-letters")).json()["dead_letters"]
    assert letter["id"] in [each["id"] for each in listed]
    BROKEN.clear()
    url = f"/v1/dead-letters/{letter['id']}/redrive"
    first, second = [(await d.http.post(url)).json()["case_id"] for _ in range(2)]
    assert first == second != case["id"]
    assert (await case_named(d, "broken", lambda child: child["asks"]))["id"] == first


async def test_paging_and_filters(d):
    async def page(**query):
        return (await d.http.get("/v1/cases", params={"team": "pages"} | query)).json()

    async def holds(count, **query):
        return len((await page(**query))["cases"]) == count

    for n in range(5):
        await post(d, "alert.page", {"n": n})
    await eventually(lambda: holds(5))
    everything, paged, after = await page(limit=1000), [], ""
    while after is not None:
        listing = await page(limit=2, after=after, state="")
        paged, after = [*paged, listing["cases"]], listing["next"]
    assert [len(cases) for cases in paged] == [2, 2, 1]
    assert [case for cases in paged for case in cases] == everything["cases"]
    assert paged[0][0].keys() >= {"id", "team", "state", "reason", "trace_id"}
    await d.http.post(f"/v1/cases/{paged[0][0]['id']}/cancel")
    await eventually(lambda: holds(1, state="Closed"))
    assert await holds(4, state="open")
    assert await page(team="nobody") == {"cases": [], "next": None}


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=many", "state=asleep"])
async def test_a_bad_query_names_its_part(d, query):
    assert query.partition("=")[0] in detail(await d.http.get(f"/v1/cases?{query}"), 400)


@pytest.mark.parametrize("name", ["nothing", "jobs-0123456789abcdef-1a2ae2678e5", "a.*.%3E", "é"])
async def test_what_does_not_exist(d, name):
    assert detail(await d.http.get(f"/v1/cases/{name}"), 404)
    for path in (f"cases/{name}/cancel", f"asks/{name}/answer", f"dead-letters/{name}/redrive"):
        assert detail(await d.http.post(f"/v1/{path}", json={}), 404)


async def test_health_and_no_redirects(d):
    assert [(await d.http.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert "GET /v1/cases/" in detail(await d.http.get("/v1/cases/"), 404)


PATHS = ["/v1/events/unheard", "/v1/hooks/alertmanager"]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b'{"a": ', "not valid JSON"),
        (b'{"a": NaN}', "not valid JSON"),
        (b'{"a": "\xff"}', "utf-8"),
        (b'{"a": "\\ud80"}', "not valid JSON"),
        (b"[" * 100_000, "64 levels"),
    ],
    ids=range(6),
)
async def test_a_malformed_body(d, path, body, cause):
    assert cause in detail(await d.http.post(path, content=body), 400).replace("UTF", "utf")


async def test_half_a_character_is_refused_since_an_event_is_stored_as_it_came(d):
    response = await d.http.post("/v1/events/a", content=b'{"a": "\\ud800"}')
    assert "not valid JSON" in detail(response, 400)


@pytest.mark.parametrize("path", PATHS)
async def test_64_levels_and_no_more(d, path):
    def nested(levels):
        return b'{"alerts": [], "a": %b}' % (b"[" * (levels - 1) + b"]" * (levels - 1))

    assert (await d.http.post(path, content=nested(64))).status_code == 202
    assert "64 levels" in detail(await d.http.post(path, content=nested(65)), 400)


@pytest.mark.parametrize("name", ["", "a..b", "a.*", "a.%3E", "a%20b", "a/b", "é", "caseboard.x"])
async def test_a_bad_subject(d, name):
    assert "bad subject" in detail(await d.http.post(f"/v1/events/{name}", json={}), 400)


@pytest.mark.parametrize("path", ["/v1/events/a%0D%0Ab", "/v1/events/a%0A"])
async def test_a_line_break_in_a_path_is_shown_as_sent(d, path):
    assert detail(await d.http.post(path, json={}), 404).endswith(path)


async def test_a_bad_header(d):
    for headers, status in [
        ({"Idempotency-Key": "k" * 513}, 400),
        ({"Content-Encoding": "gzip"}, 415),
    ]:
        assert detail(await d.http.post(PATHS[0], json={}, headers=headers), status)


async def test_16_mib_is_stored(d):
    body = json.dumps("x" * (16 * MIB - 2))
    assert (await d.http.post(PATHS[0], content=body)).status_code == 202


@pytest.mark.parametrize("path", PATHS)
async def test_a_declared_excess_is_refused_before_it_is_sent(d, path):
    address = urlsplit(d.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {16 * MIB + 1}\r\n\r\n"
    writer.write(head.encode())
    reply = await reader.readuntil(b"}")
    writer.close()
    assert reply.startswith(b"HTTP/1.1 413")
    assert b"16 MiB" in reply


@pytest.mark.parametrize("path", PATHS)
async def test_an_excess_is_refused_to_a_sender_that_sends_it_all(d, path):
    async def chunks():
        for _ in range(17):
            yield b" " * MIB

    for content in (chunks(), b" " * (16 * MIB + 1)):
        assert "16 MiB" in detail(await d.http.post(path, content=content), 413)
