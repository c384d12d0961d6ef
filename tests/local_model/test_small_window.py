"""A conversation five times llama.cpp's window, through `refold serve`, by the server's own token counts."""

from itertools import pairwise

import anthropic
import httpx2
import openai
import pytest

from tests.local_model.llama import WINDOW, llama_server
from tests.proxy.processes import refold_serve

LLAMA = "http://127.0.0.1:8080"  # the network namespace is this test's own
REPLY_TOKENS = 12


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama"), LLAMA):
        yield LLAMA


def ask_anthropic(url, messages):
    client = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    with client.messages.stream(model="smol", max_tokens=REPLY_TOKENS, messages=messages) as stream:
        reply = stream.get_final_message()
    cached = reply.usage.cache_read_input_tokens or 0
    return "".join(block.text for block in reply.content), reply.usage.input_tokens + cached, cached


def ask_chat(url, messages):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    reply = client.chat.completions.create(model="smol", max_tokens=REPLY_TOKENS, messages=messages)
    usage = reply.usage
    return reply.choices[0].message.content, usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens


def ask_responses(url, messages):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    items = [{"type": "message", **message} for message in messages]
    events = client.responses.create(model="smol", max_output_tokens=REPLY_TOKENS, input=items, stream=True)
    reply = list(events)[-1].response
    return reply.output_text, reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens


def diary(day):
    lines = (f"At hour {hour} of day {day} the river stood at {day * hour % 53} feet." for hour in range(14))
    return " ".join(lines) + " Was it high?"


def count_tokens(text):
    return len(httpx2.post(f"{LLAMA}/tokenize", json={"content": text}).json()["tokens"])


@pytest.mark.parametrize(
    ("ask", "options"),
    [(ask_anthropic, ()), (ask_chat, ()), (ask_responses, ("--window", WINDOW))],
    ids=["anthropic, window learnt", "chat, window learnt", "responses, window given"],
)
def test_a_conversation_five_times_the_window(llama, tmp_path, ask, options):
    messages, counts, length = [], [], 0
    with refold_serve(
        tmp_path, "--anthropic-upstream", llama, "--openai-upstream", llama, *options
    ) as served:
        while length < 5 * WINDOW:
            question = diary(len(counts) + 1)
            messages.append({"role": "user", "content": question})
            answer, prompt, cached = ask(served.url, messages)
            messages.append({"role": "assistant", "content": answer})
            counts.append((prompt, cached))
            length += count_tokens(question + answer)

    folds = served.log.read_text().count(" folded ")
    cold = sum(cached < 0.95 * before for (before, _), (_, cached) in pairwise(counts))
    share = sum(cached for _, cached in counts) / sum(prompt for prompt, _ in counts)
    print(f"\n{length:,} tokens in {len(counts)} calls: {folds} folds, {cold} cold calls, {share:.0%} cached")
    assert 3 <= folds <= len(counts) / 3
    assert cold <= folds, "the server reuses its cache except at a fold"
