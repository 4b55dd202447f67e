"""Endpoints that fail: retries, fallbacks, the breaker, slots, the cache and keys."""

import threading
import time
from email.utils import formatdate

import anyio
import msgspec
import pytest

from caseboard import Invalid
from caseboard.models import Model, generate
from caseboard.models._endpoint import endpoint_of
from tests.models.helpers import HIGH, Verdict, error_of, judge, run, team_of
from tests.support.daemon import eventually
from tests.support.models import HANG, Raw, Scripted
from tests.support.servers import free_port


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Retry-After", lambda: "200"),
        ("retry-after-ms", lambda: "200000"),
        ("Retry-After", lambda: formatdate(time.time() + 260, usegmt=True)),
    ],
)
async def test_the_supervisor_waits_out_a_429_which_costs_nothing(header, value):
    with Scripted(lambda _: Raw(429, "slow down", [(header, value())]), HIGH) as endpoint:
        case = await judge(endpoint.model())
    refused, answered = case.steps
    assert case.result.value == HIGH
    assert 200 <= answered.at - refused.at <= 260
    assert (case.turns[0].attempts, len(endpoint.requests), case.usage.tokens) == (2, 2, 15)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Raw(500, {"error": {"message": "oops"}}, [("Retry-After", "nan")]), "HTTP 500: oops"),
        (Raw(200, {"error": {"message": "overloaded"}}), "overloaded"),
        (Raw(200, "<html>proxy</html>"), "not a completion"),
        (Raw(200, '{"choices": [{'), "not a completion"),
        (Raw(200, {"choices": []}), "not a completion"),
    ],
)
async def test_a_failure_is_sent_once_an_attempt_and_costs_its_reservation(reply, error):
    with Scripted(reply) as endpoint:
        case = await judge(endpoint.model(), retries=1)
    assert error in error_of(case)
    assert len(endpoint.requests) == 2
    assert case.usage.tokens > 2 * 1024


async def test_a_hang_goes_to_the_fallback_whose_answer_a_retry_reuses():
    async def work(ctx):
        verdict = await generate(ctx, model, Verdict, "Judge.")
        if ctx.attempt == 1:
            raise OSError
        return verdict

    with Scripted(HANG, {"severity": "low"}) as first, Scripted(HIGH) as second:
        model = first.model(timeout=0.2, fallback=second.model(name="spare"))
        case = await run(team_of(work))
    assert case.result.value == HIGH
    assert [step.name for step in case.steps] == ["model:scripted", "model:spare"]
    assert case.steps[0].result["error"] == "no reply within 0.2 s"


async def test_a_closed_port_is_free():
    case = await judge(Model(name="m", url=f"http://127.0.0.1:{free_port()}/v1"), retries=0)
    assert "ConnectError" in error_of(case)
    assert not case.usage


@pytest.mark.parametrize(
    "reply", [Raw(400, "too long"), Raw(429, {"error": {"code": "insufficient_quota"}})]
)
async def test_a_rejection_is_not_retried(reply):
    with Scripted(reply) as endpoint:
        case = await judge(endpoint.model())
    assert error_of(case).startswith("ModelError")
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(("seconds", "sent"), [(600, 2), (0, 5)])
async def test_the_breaker_opens_and_later_lets_a_call_try(seconds, sent):
    async def work(ctx):
        return [await generate(ctx, model, Verdict, f"Judge {n}.") for n in range(5)]

    with Scripted(Raw(503), Raw(503), HIGH) as first, Scripted(HIGH) as second:
        model = first.model(breaker_failures=2, breaker_seconds=seconds, fallback=second.model())
        case = await run(team_of(work))
    assert case.result.value == [HIGH] * 5
    assert len(first.requests) == sent


async def test_a_retry_does_not_spend_the_breakers_try_on_its_recorded_failure():
    async def work(ctx):
        await eventually(lambda: not endpoint_of(model).breaker.wait)
        return await generate(ctx, model, Verdict, "Judge.")

    with Scripted(Raw(503), HIGH) as endpoint:
        model = endpoint.model(breaker_failures=1, breaker_seconds=0.2)
        case = await run(team_of(work, retries=1))
    assert case.result.value == HIGH


async def test_calls_beyond_the_concurrency_limit_wait():
    go, busy, peaks = threading.Event(), [], []

    def reply(_):
        busy.append(None)
        peaks.append(len(busy))
        go.wait(60)
        busy.pop()
        return HIGH

    async def work(ctx):
        async with anyio.create_task_group() as tasks:
            for n in range(8):
                tasks.start_soon(generate, ctx, endpoint.model(concurrency=2), Verdict, f"{n}")
            await eventually(lambda: len(busy) >= 2)
            go.set()

    with Scripted(reply) as endpoint:
        await run(team_of(work))
    assert (len(peaks), max(peaks)) == (8, 2)


async def test_the_cache_serves_another_case_until_it_expires_and_keeps_only_valid_replies():
    with Scripted("nonsense", HIGH) as endpoint:
        model = endpoint.model(cache_seconds=600)
        await judge(model, repairs=0)
        await judge(model)
        cached = await judge(model, limits={"max_tokens": 1})
        assert (cached.result.value, cached.usage.tokens, len(endpoint.requests)) == (HIGH, 0, 2)
        await judge(endpoint.model(cache_seconds=1e-9))
        assert len(endpoint.requests) == 3


async def test_a_key_goes_only_to_its_endpoint(monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer sk-for-a-proxy")
    monkeypatch.setenv("THE_KEY", "sk-secret\n")
    with Scripted(Raw(401, {"error": {"message": "bad key sk-secret"}})) as endpoint:
        case = await judge(endpoint.model(api_key_env="THE_KEY"))
        await judge(endpoint.model())
        unset = await judge(endpoint.model(api_key_env="NO_SUCH_KEY"))
    assert [each["Authorization"] for each in endpoint.headers] == [
        "Bearer sk-secret",
        "Bearer none",
    ]
    assert "bad key [key]" in error_of(case)
    assert "sk-secret" not in msgspec.json.encode(case).decode() + "".join(capfd.readouterr())
    assert "NO_SUCH_KEY holds no key" in error_of(unset)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("url", "http://localhost:PORT/v1"),
        ("url", "http://localhost/v1\n"),
        ("url", "http://[::1/v1"),
        ("structured", "JSON"),
        ("max_tokens_field", "max_token"),
        ("fallback", "spare"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_call(setting, value):
    with pytest.raises(Invalid, match=f"^{setting} must"):
        Model(**{"name": "m", "url": "http://localhost/v1", setting: value})


def test_a_wrong_variable_is_named(monkeypatch):
    monkeypatch.setenv("CASEBOARD_MODEL", "m")
    monkeypatch.setenv("CASEBOARD_MODEL_URL", "localhost:11434")
    with pytest.raises(Invalid, match="CASEBOARD_MODEL_URL: url must be like"):
        Model.from_env()
