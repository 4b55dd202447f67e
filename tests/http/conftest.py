import pytest

from caseboard import Team
from tests.http.helpers import EXAMPLE, SECRETS, Gateway, look
from tests.support.daemon import daemon
from tests.support.programs import program


@pytest.fixture(scope="module")
def environment():
    """For daemons that outlive a test, and so start before its own variables are set."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CASEBOARD_TOKEN", raising=False)
        patch.setenv("CASEBOARD_NATS_SERVER", str(program("nats-server")))
        for name, secret in SECRETS.items():
            patch.setenv(name, secret)
        yield


def _idle_team():
    return Team("idle", [look], opens_on=["alert.never"])


@pytest.fixture(scope="module")
async def plain(environment):
    """A daemon with no hooks file."""
    async with daemon(_idle_team()) as running:
        yield Gateway(running)


@pytest.fixture(scope="module")
async def recipes(environment):
    """A daemon with the example hooks file."""
    async with daemon(_idle_team(), hooks=EXAMPLE) as running:
        yield Gateway(running)
