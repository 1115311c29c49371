from itertools import count

import pytest

from tests.support.web import LISTEN, Web


@pytest.fixture
def web(daemon, provider):
    """An app of a listening daemon, whose model answers "reply 1", "reply 2" and so on."""
    numbers = count(1)
    provider.defaults["big"] = lambda request: f"reply {next(numbers)}"
    client = Web(daemon.start(http=LISTEN))
    yield client
    client.http.close()
