"""Two daemons on three NATS servers, under load."""

import signal
from contextlib import contextmanager

import anyio
import pytest

from tests.faults.support import TEAMS, cluster, jetstream, load, off_loop, patiently, urls
from tests.faults.teams import Job
from tests.support.daemon import eventually
from tests.support.processes import Daemon, run

pytestmark = pytest.mark.slow


@contextmanager
def daemons(folder, url):
    """The active one first."""
    arguments = folder, f"{TEAMS}:sums", "--replicas", "3"
    with Daemon(*arguments, nats=url) as first:
        first.wait_for("supervising")
        with Daemon(*arguments, nats=url) as second:
            yield first, second


async def resumes_within_15_s(flow):
    """A job sent after the fault goes all the way through."""
    job = Job(flow.sent + 1, 0.2)
    with anyio.fail_after(15):
        await eventually(lambda: flow.sent > job.n)
        case = await patiently(lambda: flow.client.run("sums", job, id=str(job.n)))
    assert case.reason == "resolved"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("suite", ["trixie", "sid"])
async def test_work_resumes_after_each_fault_and_nothing_is_lost(tmp_path, suite):
    with cluster(tmp_path, suite) as servers, daemons(tmp_path, url := urls(servers)) as (a, b):
        async with load(url) as flow:
            await resumes_within_15_s(flow)

            a.kill()
            await resumes_within_15_s(flow)
            await off_loop(a.start)

            leader = servers[(await jetstream(url, "STREAM.INFO.cb_BOARD"))["cluster"]["leader"]]
            leader.kill()
            await resumes_within_15_s(flow)
            await off_loop(leader.start)

            terms = {
                d: len(d.logged("supervising")) - len(d.logged("no longer supervising"))
                for d in (a, b)
            }
            frozen, other = sorted((a, b), key=terms.get, reverse=True)
            deposed = len(frozen.logged("no longer supervising"))
            frozen.signal(signal.SIGSTOP)
            await resumes_within_15_s(flow)
            frozen.signal(signal.SIGCONT)
            await eventually(lambda: len(frozen.logged("no longer supervising")) > deposed)

            for daemon in (other, frozen):  # a rolling restart
                assert await off_loop(daemon.terminate) == 0
                await off_loop(daemon.start)
                await resumes_within_15_s(flow)

            flow.sending = False
            await flow.sender
            await flow.audit(tmp_path)


def test_replicas_are_refused_on_a_server_whose_conditional_writes_are_unsafe(tmp_path):
    with cluster(tmp_path, "bookworm") as servers:
        arguments = "serve", f"{TEAMS}:sums", "--replicas", "3", "--listen", "127.0.0.1:0"
        done = run(*arguments, env={"CASEBOARD_NATS": urls(servers)}, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode and "2.9.10 is too old" in line and "2.10.27" in line
