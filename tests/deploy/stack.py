"""compose.yaml's services as plain processes.

Their commands, environments, health checks and files are kept. Only addresses and paths change:
each port becomes a free one on loopback, and each mount a folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.processes import COMMAND
from tests.support.programs import program
from tests.support.servers import free_port

ROOT = Path(__file__).parents[2]


def compose_config(variables, *flags):
    """`docker compose config`, which needs no engine. Returns a `CompletedProcess`."""
    compose = [program("docker-compose", "trixie"), "--env-file", os.devnull, *flags]
    command = [*compose, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


class Stack:
    def __init__(self, folder, variables, *flags):
        self._folder, self._variables = folder, variables
        self._model = json.loads(compose_config(variables, *flags).stdout)
        self.services = self._model["services"]
        self.processes = {name: [] for name in self.services}
        self._ports = {}
        self._hosts = {name: name for name in self.services}
        for name, service in self.services.items():
            for alias in (service["networks"]["default"] or {}).get("aliases", ()):
                self._hosts.setdefault(alias, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.services:
            self.stop(name)

    def address(self, name, port):
        while (name, port) not in self._ports:
            if (found := free_port()) not in self._ports.values():
                self._ports[name, port] = found
        return f"127.0.0.1:{self._ports[name, port]}"

    def start(self, name):
        service, home = self.services[name], self._folder / name
        self._mount(name, home)
        for _ in range(service.get("deploy", {}).get("replicas", 1)):
            with (home / "log").open("ab") as log:
                command = [*_entry_point(service), *self._local(name, service["command"])]
                process = subprocess.Popen(command, **self._context(name), stdout=log, stderr=log)
            self.processes[name].append(process)

    def stop(self, name):
        for process in self.processes[name]:
            process.kill()
            process.wait()

    def log(self, name):
        return (self._folder / name / "log").read_text()

    def healthy(self, name):
        assert all(process.poll() is None for process in self.processes[name]), self.log(name)
        _, *check = self._local(name, self.services[name]["healthcheck"]["test"])
        return not subprocess.run(check, **self._context(name), capture_output=True).returncode

    def run(self, name, *command):
        """Like `docker compose exec`."""
        return subprocess.check_output(command, **self._context(name), text=True)

    def _context(self, name):
        given = self.services[name].get("environment", {})
        env = dict(zip(given, self._local(name, given.values()), strict=True))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return {"cwd": self._folder / name, "env": env | {"PATH": path}}

    def _mount(self, name, home):
        service = self.services[name]
        (home / "run/secrets").mkdir(parents=True)
        for secret in service.get("secrets", ()):
            variable = self._model["secrets"][secret["source"]]["environment"]
            (home / "run/secrets" / secret["source"]).write_text(self._variables[variable])
        for volume in service["volumes"]:
            target = home / volume["target"].lstrip("/")
            if volume["type"] != "bind":
                target.mkdir()
                continue
            shutil.copytree(volume["source"], target)
            for file in filter(Path.is_file, target.rglob("*")):
                file.write_text(*self._local(name, [file.read_text()]))

    def _local(self, name, texts):
        """The texts, with the addresses and paths that a service sees changed to ours."""
        mounts = [volume["target"] for volume in self.services[name]["volumes"]] + ["/run/secrets"]
        paths = re.compile(rf"(?<![\w/.])({'|'.join(mounts)})\b")
        addresses = re.compile(rf"\b({'|'.join(self._hosts)}|0\.0\.0\.0|127\.0\.0\.1):(\d{{4}})\b")
        nats = [self.address(each, 4222) for each in self.services if each.startswith("nats")]
        in_hex = "\\|".join(f"{int(address.partition(':')[2]):04X}" for address in nats)

        def address(found):
            return self.address(self._hosts.get(found[1], name), int(found[2]))

        return [
            paths.sub(rf"{self._folder / name}\1", addresses.sub(address, text)).replace(
                ":107E ", f":\\({in_hex}\\) "
            )
            for text in texts
        ]


def _entry_point(service):
    match service.get("image", "").partition(":")[0]:
        case "nats":  # its command names the program
            return ["env", f"PATH={program('nats-server', 'sid').parent}"]
        case "prom/prometheus":
            return [program("prometheus")]
        case "prom/alertmanager":
            return [program("prometheus-alertmanager")]
    return COMMAND
