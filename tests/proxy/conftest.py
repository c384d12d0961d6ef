from contextlib import ExitStack

import pytest

from refold import Policy, Refold
from refold.proxy.app import Proxy
from refold.proxy.server import Server
from refold.proxy.settings import Settings
from refold.proxy.upstreams import Upstreams
from refold.replay.standin import StandIn
from refold.replay.standin.server import serve


@pytest.fixture(autouse=True)
def no_http_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def standin():
    return StandIn()


@pytest.fixture
def refold(tmp_path):
    with Refold(tmp_path / "refold.db", policy=Policy()) as refold:
        yield refold


@pytest.fixture
def visits():
    return []


@pytest.fixture
def start_proxy(refold, standin, visits):
    """Gives a proxy's URL. Its upstream is a transport, by default the stand-in, or a URL."""
    with ExitStack() as stack:

        def start(upstream=standin, *, relay=False, **settings):
            url = upstream if isinstance(upstream, str) else stack.enter_context(serve(upstream))
            settings = Settings(upstreams=Upstreams(url, url), drain=1, **settings)
            proxy = Proxy(None if relay else refold.engine, settings, [visits.append])
            return stack.enter_context(Server(proxy).in_background())

        yield start
