import json
import sys

import pytest

from caseboard.testing import Simulator
from caseboard_agents.triage import Approval
from tests.triage.helpers import alert, assert_cited, configured, mock, newest, report, vector

RECORD = "import sys; open(sys.argv[1], 'a').write(repr(sys.argv[2:])); print('done')"


@pytest.fixture
def prometheus():
    with mock(lambda _: vector(0.1)) as server:
        yield server


@pytest.fixture
def ran(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def triage(tmp_path, prometheus, ran):
    def make(code=RECORD, program=sys.executable, more=""):
        command = [program, "-c", code, str(ran), "deploy/{service}", "$HOME; true"]
        settings = f"""
            prometheus = {{url = "{prometheus.url}", signals = {{}}}}
            [[actions]]
            name = "restart"
            services = ["web", "db"]
            alerts = ["Slow"]
            command = {json.dumps(command)}
            check = 'latency{{service="{{service}}"}}'
            below = 0.5
            {more}"""
        return configured(tmp_path, settings)

    return make


async def proposed(sim):
    await alert(sim)
    first = await report(sim)
    (ask,) = await sim.asks()
    assert ask.id in first.next_steps[0].code
    return ask.id


async def test_an_approved_action_runs_once_without_a_shell_and_is_checked(triage, ran, prometheus):
    async with Simulator(triage(), grace=30) as sim:
        ask = await proposed(sim)
        await sim.advance(600)
        assert not ran.exists()
        await sim.answer(ask, Approval(True), by="ana")
        await alert(sim, pod="another")
        await sim.advance(600)
        latest = await report(sim)
        assert not await sim.asks()
        assert_cited(await newest(sim), latest)
    assert ran.read_text() == repr(["deploy/web", "$HOME; true"])
    assert latest.actions == {"restart on web": "verified"}
    assert "ana approved restart on web. It exited with 0: done" in latest.markdown
    assert prometheus.requests[-1].body["query"] == 'latency{service="web"}'


@pytest.mark.parametrize("values", [(), ("NaN",), (0.1, 0.9)])
async def test_no_data_or_a_bad_value_is_not_recovery(triage, prometheus, values):
    prometheus.answer = lambda _: vector(*values)
    async with Simulator(triage(), grace=30) as sim:
        await sim.answer(await proposed(sim), Approval(True))
        await sim.advance(400)
        assert (await report(sim)).actions == {"restart on web": "unverified"}


async def test_a_partial_answer_is_not_recovery(triage, prometheus):
    prometheus.answer = lambda _: (200, vector(0.1)[1] | {"warnings": ["a store is down"]})
    async with Simulator(triage(), grace=30) as sim:
        await sim.answer(await proposed(sim), Approval(True))
        await sim.advance(400)
        latest = await report(sim)
    assert latest.actions == {"restart on web": "unverified"}
    assert "a store is down" in latest.markdown


@pytest.mark.parametrize("how", ["declined", "unanswered", "resolved", "unlisted"])
async def test_nothing_runs_unless_it_is_approved_needed_and_still_listed(triage, ran, how):
    async with Simulator(triage(), grace=30) as sim:
        ask = await proposed(sim)
        if how == "resolved":
            await alert(sim, status="resolved")
        if how == "unlisted":
            await sim.restart(triage(RECORD + "; pass"))
        if how == "unanswered":
            await sim.advance(3601)
        else:
            await sim.answer(ask, Approval(how != "declined"))
        state = "declined" if how in ("declined", "unanswered") else "skipped"
        assert (await report(sim)).actions == {"restart on web": state}
    assert not ran.exists()


async def test_only_listed_alerts_and_services_get_a_proposal(triage):
    async with Simulator(triage(), grace=30) as sim:
        await alert(sim, "Other")
        await alert(sim, service="web; reboot")
        await sim.advance(60)
        assert not await sim.asks()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"code": "raise SystemExit('no access')"}, "exited with 1: no access"),
        ({"program": "/no/such/program"}, "could not start"),
        ({"code": "import time; time.sleep(600)", "more": "timeout = 0.2"}, "was stopped after"),
    ],
)
async def test_a_failed_command_is_reported(triage, options, said):
    async with Simulator(triage(**options), grace=30) as sim:
        await sim.answer(await proposed(sim), Approval(True))
        latest = await report(sim)
    assert latest.actions == {"restart on web": "failed"}
    assert said in latest.markdown
