"""Twenty agents on real NATS, and a worker that is killed while all are in mid-call."""

import json
import threading

import httpx2
import pytest

from caseboard import Client
from tests.support.daemon import eventually
from tests.support.llama import llama_server
from tests.support.models import HANG, Raw, Scripted, says
from tests.support.processes import Daemon, Worker

pytestmark = pytest.mark.slow

BUDGET = 21_000  # twenty lost reservations fit, but not twenty more calls
TEAM = """
name = "crowd"
opens_on = "job.given"
limits.max_tokens = {budget}
messages."job.done".fine = "bool"

[models.only]
name = "m"
url = "{url}"
concurrency = 20
max_output_tokens = 50
template_tokens = 50
timeout = 150
"""
AGENT = '[agents.a{0}]\non = "job.given"\nposts = "job.done"\nprompt = "Agent {0}."\n'


@pytest.fixture(params=["a token a byte", "llama.cpp"])
def complete(request):
    """The endpoint: one that counts the most that any could, or a real one."""

    def greedy(body):
        usage = len(json.dumps(body, separators=(",", ":"))), body["max_tokens"]
        return says({"fine": True}, usage=usage).body

    if request.param != "llama.cpp":
        yield greedy
        return
    with llama_server() as url, httpx2.Client(base_url=url, timeout=150, trust_env=False) as http:
        yield lambda body: http.post("/chat/completions", json=body).json()


async def test_the_endpoints_own_count_stays_within_the_budget(tmp_path, complete):
    counted, killed = [], threading.Event()

    def relay(request):
        doomed, reply = not killed.is_set(), complete(request)
        counted.append(reply["usage"]["prompt_tokens"] + reply["usage"]["completion_tokens"])
        return HANG if doomed else Raw(body=reply)

    with Scripted(relay) as endpoint:
        text = TEAM.format(budget=BUDGET, url=endpoint.url) + "".join(map(AGENT.format, range(20)))
        (tmp_path / "crowd.toml").write_text(text)
        with Daemon(tmp_path, "crowd.toml", "--no-agents") as daemon:
            async with Client(daemon.nats) as client:
                with Worker(tmp_path, "crowd.toml", nats=daemon.nats):
                    await client.publish("job.given", {"text": "go"})
                    await eventually(lambda: len(endpoint.requests) == 20, 90)
                killed.set()
                with Worker(tmp_path, "crowd.toml", nats=daemon.nats):
                    (closed,) = await eventually(lambda: client.cases(state="closed"), 150)
                case = await client.case(closed.id)
        await eventually(lambda: len(counted) == len(endpoint.requests), 90)
    assert len(counted) > 20, "the second worker made calls too"
    assert case.reason == "budget"
    assert sum(counted) <= case.usage.tokens <= BUDGET
