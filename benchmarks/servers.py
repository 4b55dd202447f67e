"""The servers that benchmarks start, as child processes, so that their cost is counted."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.processes import Daemon
from tests.support.programs import program
from tests.support.servers import NatsServer, free_port

# Debian's newest nats-server. Its oldest, 2.9, cannot sync each write.
SUITE = os.environ.get("BENCHMARK_NATS_SUITE", "sid")
TEAMS = Path(__file__).with_name("teams.py")


def nats_server(folder, fsync):
    config = "jetstream {sync_interval: always}" if fsync else ""
    return NatsServer(folder / "nats", config=config, suite=SUITE)


def daemon(folder, team, *flags, fsync=False, nats=None):
    """`caseboard serve` as a user runs it: caps, metrics, logs and the index are all on."""
    env = {
        "CASEBOARD_NATS_SERVER": str(program("nats-server", SUITE)),
        "XDG_DATA_HOME": str(folder),
    }
    target = team if team == "triage" else f"{TEAMS}:{team}"
    return Daemon(folder, target, *flags, fsync=fsync, nats=nats, env=env)


@contextmanager
def postgres(folder):
    """Yields its URL. Its settings are the defaults, which sync every commit."""
    search = os.pathsep.join(
        [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    )
    if not (initdb := shutil.which("initdb", path=search)):
        raise SystemExit("DBOS needs PostgreSQL: install it, or leave DBOS out with --without dbos")
    data, port = folder / "postgres", free_port()
    data.mkdir()
    options = {"cwd": data, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if os.geteuid() == 0:  # it refuses to run as root
        options["user"] = "nobody"
        folder.chmod(0o755)
        shutil.chown(data, "nobody")
    binaries = Path(initdb).resolve().parent
    subprocess.run(
        [initdb, "-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "-N"],
        check=True,
        **options,
    )
    command = [binaries / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    with subprocess.Popen(command, **options) as server:
        try:
            ready = [binaries / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]
            while server.poll() is None and subprocess.run(ready, **options).returncode:
                time.sleep(0.1)
            yield f"postgresql://bench:none@127.0.0.1:{port}/bench"
        finally:
            server.send_signal(2)


def family(pid=None):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def resident(pid):
    """Resident megabytes of a daemon, its index's process, and its own server if it has one."""
    daemon, *children = family(pid)
    sizes = {"daemon": daemon.memory_info().rss / 1e6}
    for child in children:
        if child.name() != "sh":  # the server's watchdog
            name = "nats-server" if child.name() == "nats-server" else "index"
            sizes[name] = child.memory_info().rss / 1e6
    return sizes


def megabytes(processes):
    """Proportional set size, so that memory which processes share counts once."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6
