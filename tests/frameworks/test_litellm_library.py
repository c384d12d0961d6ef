"""LiteLLM as a library, over refold. scripts/test-litellm runs these."""

import asyncio
import os
import subprocess
import sys

import anthropic
import openai
import pytest

from refold.adapters import litellm as adapter
from tests.frameworks import sdks
from tests.hosts import errand
from tests.hosts.errand import settled
from tests.hosts.examples import run_example

litellm = pytest.importorskip("litellm", reason="scripts/test-litellm installs it")

CLAUDE, GPT = "anthropic/claude-sonnet-4-6", "openai/gpt-4.1"
WARNING = "LiteLLM uses a wrapped client only"
HI = [{"role": "user", "content": "Hi"}]
CALLS = {
    "completion": {"messages": HI},
    "responses": {"input": "Hi"},
    "messages": {"messages": HI, "max_tokens": 99},
}


@pytest.fixture(autouse=True)
def pristine(standin, monkeypatch):
    """`attach` lasts for the process."""
    for module, class_name, name in adapter._FACTORIES:
        owner = getattr(sys.modules[module], class_name)
        monkeypatch.setattr(owner, name, vars(owner)[name])
    for name in ("module_level_client", "module_level_aclient"):
        monkeypatch.setattr(litellm, name, type(getattr(litellm, name))())
    litellm.in_memory_llm_clients_cache.flush_cache()


def function(call, is_async):
    if call == "messages":
        return litellm.anthropic.messages.acreate if is_async else litellm.anthropic.messages.create
    return getattr(litellm, f"a{call}" if is_async else call)


async def drained(stream, is_async):
    """LiteLLM's streams claim to be both."""
    return [item async for item in stream] if is_async else list(stream)


def run_errand(complete, stream=False, is_async=False, **options):
    async def ask(history):
        reply = await settled(complete(messages=history, tools=sdks.CHAT_TOOLS, stream=stream, **options))
        reply = litellm.stream_chunk_builder(await drained(reply, is_async)) if stream else reply
        return reply.choices[0].message.model_dump(exclude_none=True)

    return asyncio.run(errand.run_chat(ask))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("model", [CLAUDE, GPT, "openai/responses/gpt-5", "hosted_vllm/local"])
def test_attached_it_folds_and_recalls(rf, standin, reports, model, is_async, stream, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", os.environ["OPENAI_BASE_URL"])
    adapter.attach(rf)
    adapter.attach(rf)

    answer = run_errand(
        function("completion", is_async),
        stream,
        is_async,
        model=model,
        extra_headers={"x-refold-scope": "acme"},
    )

    assert answer == errand.ANSWER
    errand.check_folded_and_recalled(standin)
    assert [report.scope for report in reports] == ["acme"] * (errand.FILES + 1)


def test_a_router_and_clients_that_were_already_in_use(rf, standin):
    router = litellm.Router([{"model_name": "main", "litellm_params": {"model": GPT}}])
    standin.script = ["Hello.", *errand.script()]
    router.completion(model="main", messages=HI)
    standin.calls.clear()

    adapter.attach(rf)

    assert run_errand(router.completion, model="main") == errand.ANSWER
    errand.check_folded_and_recalled(standin)


def test_the_documented_example(rf, standin, reports):
    standin.script = ["Hello."]
    reply = run_example("LiteLLM", rf=rf, task="Hi")["reply"]

    assert reply.choices[0].message.content == "Hello."
    assert [report.scope for report in reports] == ["acme/ann"]


@pytest.mark.parametrize(("is_async", "stream"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("sdk", ["Anthropic", "OpenAI"])
@pytest.mark.parametrize("model", [CLAUDE, GPT, "openai/responses/gpt-5"])
@pytest.mark.parametrize("call", CALLS)
def test_a_wrapped_client_is_never_bypassed_silently(
    rf, standin, reports, caplog, call, model, sdk, is_async, stream
):
    standin.script = lambda _: "Hello."
    kind = getattr(anthropic if sdk == "Anthropic" else openai, f"Async{sdk}" if is_async else sdk)
    client = rf.wrap(kind()).with_options(timeout=9)

    async def ask():
        reply = await settled(
            function(call, is_async)(model=model, client=client, stream=stream, **CALLS[call])
        )
        return await drained(reply, is_async) if stream else reply

    try:
        asyncio.run(ask())
    except (openai.APIError, ValueError, AssertionError):  # LiteLLM refuses some of these pairs
        pass
    else:
        assert len(standin.calls) == 1
    assert len(reports) == len(standin.calls) or WARNING in caplog.text


def test_the_warning_comes_also_if_litellm_is_imported_later(standin, tmp_path):
    program = f"""
import anthropic, refold
client = refold.Refold({str(tmp_path / "late.db")!r}).wrap(anthropic.Anthropic())
import litellm
litellm.completion({CLAUDE!r}, {HI!r}, client=client)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert WARNING in done.stderr
