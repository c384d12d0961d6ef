"""Explicit caching goes on after the fold that takes the client's breakpoint."""

import httpx2
import pytest

from refold import Refold, cost
from refold.replay.standin import StandIn
from tests.exchange.support import file_text

FUNCTION = {"name": "read", "parameters": {"type": "object"}}
APIS = {
    "chat/completions": ("messages", "text", {"type": "function", "function": FUNCTION}),
    "responses": ("input", "input_text", {"type": "function", **FUNCTION}),
}


@pytest.mark.parametrize("has_tools", [False, True])
@pytest.mark.parametrize("is_marked", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_checkpoint_is_cached_if_the_turns_were(tmp_path, api, is_marked, has_tools):
    history_field, text_type, tool = APIS[api]
    standin, refold = StandIn(thinking=False), Refold(tmp_path / "store.db")
    http = httpx2.Client(transport=refold.transport(standin))
    marker = {"prompt_cache_breakpoint": {"mode": "explicit"}} if is_marked else {}
    history = [
        {"role": "user", "content": [{"type": text_type, "text": file_text("of terms", 100), **marker}]}
    ]
    for number in range(12):
        history += [
            {"role": "assistant", "content": file_text(number, 400)},
            {"role": "user", "content": "On."},
        ]

    def ask(steer):
        body = {"model": "gpt-6.1-sol", history_field: history, "prompt_cache_options": {"mode": "explicit"}}
        body |= {"tools": [tool]} if has_tools else {}
        reply = http.post(f"http://up.invalid/v1/{api}", json=body, headers={"x-refold-fold": steer})
        history.extend([{"role": "assistant", "content": "OK"}, {"role": "user", "content": "More."}])
        return cost(reply.raise_for_status().json()["usage"], body["model"]).tokens

    folded, following = ask("now"), ask("hold")

    assert b"Earlier turns were folded" in standin.calls[-1].content
    assert following.cache_read == folded.cache_write
    assert folded.cache_write > 2_000 if is_marked else not folded.cache_write
    assert not standin.refused
