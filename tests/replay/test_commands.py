"""`why`, `replay` and `export`, against a real daemon."""

import json

import anyio
import pytest

from caseboard import Client
from tests.support.processes import Daemon, run, until
from tests.support.servers import NatsServer

pytestmark = pytest.mark.slow

TEAM = """
from caseboard import Context, PermanentError, Team, agent

def measure(n: int) -> int:
    open("effects", "a").write("x")
    return n

@agent(on="job", posts=["done"])
async def work(job: dict, ctx: Context) -> None:
    print("a handler's own output")
    n = await ctx.step("measure", measure, job["n"])
    if n < 0:
        raise PermanentError("negative \\x1b[31m")
    ctx.post({"big": n > 5})

team = Team("jobs", [work], opens_on=["job"], ends_on=["done"])
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    (folder / "old.py").write_text(TEAM)
    (folder / "new.py").write_text(TEAM.replace("n > 5", "n > 2"))
    (folder / "other.py").write_text(TEAM.replace('job["n"]', 'job["n"] + 0.0'))

    async def fill(nats):
        async with Client(nats) as client:
            cases = [await client.run("jobs", "job", {"n": n}) for n in (1, 4, -1)]
            while len(await client.cases(state="closed")) < 3:
                await anyio.sleep(0.05)
            return cases

    with NatsServer() as server, Daemon(folder, "old.py", nats=server.url) as daemon:
        yield daemon, anyio.run(fill, daemon.nats)


def test_why(served):
    daemon, (_, _, failed) = served
    text = daemon.run("why", failed.id[:-2]).stdout
    assert "It ended as failed" in text and "became a dead letter" in text
    assert "\x1b" not in text
    assert json.loads(daemon.run("why", failed.id, "--json").stdout)["reason"] == "failed"


def test_why_with_no_worker_and_then_no_daemon(tmp_path):
    (tmp_path / "old.py").write_text(TEAM)
    with (
        NatsServer() as server,
        Daemon(tmp_path, "old.py", "--no-agents", nats=server.url) as daemon,
    ):
        daemon.run("publish", "job", "{}")
        case_id = until(lambda: daemon.logged("case opened"))[0]["case_id"]
        assert "it has no worker" in daemon.run("why", case_id).stdout
        daemon.terminate()
        assert "No daemon is supervising" in daemon.run("why", case_id).stdout


def test_replay_writes_nothing_and_its_exit_code_tells(served):
    daemon, (small, middle, failed) = served
    before = daemon.run("export", middle.id).stdout

    same = daemon.run("replay", "old.py")
    assert (same.stdout, same.stderr.splitlines()[-1]) == ("", "3 turns of 3 cases: 3 same")
    changed = daemon.run("replay", "new.py:work", "--team", "jobs", check=False)
    assert changed.returncode == 3 and "2 same, 1 changed" in changed.stderr
    assert f"{middle.id}.t1" in changed.stdout and '+  "big": true' in changed.stdout
    stopped = daemon.run("replay", "other.py", f"{small.id}.t1", "--json", check=False)
    assert (stopped.returncode, json.loads(stopped.stdout)["unrecorded_step"]) == (4, "measure")
    assert "it still fails" in daemon.run("replay", "old.py", failed.dead_letters[0].id).stdout
    for arguments in ([f"{small.id}.t9"], ["--agent", "nobody"]):
        wrong = daemon.run("replay", "old.py", *arguments, check=False)
        assert (wrong.returncode, len(wrong.stderr.splitlines())) == (1, 1)

    assert (daemon.folder / "effects").read_text() == "xxx"
    assert daemon.run("export", middle.id).stdout == before
    (daemon.folder / "case.json").write_text(before)
    assert run("replay", "new.py", "case.json", cwd=daemon.folder, check=False).returncode == 3
