import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest

from tests.release.pages import ROOT, program

PACKAGES = ("caseboard", "caseboard_agents", "caseboard_protocol")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_wheel_is_typed_and_licensed_and_runs_the_demo_outside_the_checkout(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def module(*arguments):
        return run(sys.executable, "-m", *arguments)

    module("build", "--wheel", "--outdir", ".", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    contents = zipfile.Path(wheel)
    (info,) = [each for each in contents.iterdir() if each.name not in PACKAGES]
    assert all((contents / package / "py.typed").exists() for package in PACKAGES)
    assert message_from_bytes((info / "METADATA").read_bytes())["License-Expression"] == "MIT"
    assert (info / "licenses/LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()

    module("venv", "--without-pip", "venv")
    module("pip", "--python", "venv", "install", "--quiet", "--no-compile", wheel)
    assert "(closed, resolved)" in run("venv/bin/caseboard", "demo")

    (tmp_path / "readme.py").write_text(program("README.md"))
    (tmp_path / "writing_agents.py").write_text(program("docs/writing-agents.md"))
    module("pip", "--python", "venv", "install", "--quiet", "--no-compile", "pytest")
    examples = ("readme.py", "writing_agents.py")
    module("mypy", "--strict", "--python-executable", "venv/bin/python", *examples)
