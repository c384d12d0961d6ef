"""The real LiteLLM proxy on either side of refold. scripts/test-litellm runs these."""

import json
import os
import socket
from contextlib import ExitStack, contextmanager

import anthropic
import openai
import pytest

from refold.replay.standin import StandIn
from tests.frameworks import sdks
from tests.hosts import errand
from tests.processes import running_server
from tests.proxy.processes import refold_serve

PROGRAM = os.environ.get("LITELLM_GATEWAY")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="scripts/test-litellm installs it")

KEY = "sk-dummy-0123456789abcdef0123456789abcdef"
MODELS = {"claude-sonnet-4-6": "anthropic", "claude-sonnet-5-6": "anthropic", "gpt-5": "openai"}
each_route = pytest.mark.parametrize(
    ("run", "model", "stream"),
    [
        (run, model, stream)
        for run in (sdks.messages, sdks.chat, sdks.responses)
        for model in MODELS
        for stream in (False, True)
    ],
)


@contextmanager
def gateway(folder, upstreams):
    """Each model has a name for each upstream: that prefix, and its own."""
    models = [
        {
            "model_name": prefix + model,
            "litellm_params": {
                "model": f"{provider}/{model}",
                "api_base": url if provider == "anthropic" else f"{url}/v1",
                "api_key": "dummy",
            },
        }
        for prefix, url in upstreams.items()
        for model, provider in MODELS.items()
    ]
    settings = {"general_settings": {"master_key": KEY}, "router_settings": {"num_retries": 0}}
    (folder / "config.yaml").write_text(json.dumps({"model_list": models, **settings}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [PROGRAM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with running_server(command, f"{url}/health/liveliness", folder / "gateway.log"):
        yield url


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """The stand-in, and a gateway in front of it. For `folded/` models, `refold serve` is between them."""
    folder, provider = tmp_path_factory.mktemp("gateway"), StandIn()
    with ExitStack() as stack:
        url = stack.enter_context(provider.serve())
        options = [
            "--anthropic-upstream",
            url,
            "--openai-upstream",
            f"{url}/v1",
            "--ceiling",
            errand.POLICY.ceiling,
        ]
        served = stack.enter_context(refold_serve(folder, *options))
        yield provider, stack.enter_context(gateway(folder, {"": url, "folded/": served.url}))


@pytest.fixture
def standin(chain, request, monkeypatch):
    monkeypatch.setattr(errand, "RULE", f"{errand.RULE} ({request.node.name})")  # a session of its own
    chain[0].script = errand.script()
    chain[0].calls.clear()
    chain[0].refused.clear()
    return chain[0]


def client_for(run, url):
    if run is sdks.messages:
        return anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)


@each_route
def test_the_gateway_accepts_folded_requests(rf, standin, chain, run, model, stream):
    assert run(rf.wrap(client_for(run, chain[1])), stream, model) == errand.ANSWER
    errand.check_folded_and_recalled(standin)


@each_route
def test_refold_folds_what_the_gateway_sends(standin, chain, run, model, stream):
    assert run(client_for(run, chain[1]), stream, f"folded/{model}") == errand.ANSWER
    errand.check_folded_and_recalled(standin)
