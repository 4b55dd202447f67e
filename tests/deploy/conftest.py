import subprocess
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="session")
def secrets():
    lines = subprocess.check_output([DEPLOY / "new-secrets"], text=True).split()
    return dict(line.split("=") for line in lines)
