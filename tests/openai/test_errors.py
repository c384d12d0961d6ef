import json

import pytest

from refold.wire.dialect import Refusal
from tests.openai.support import CHAT, RESPONSES

OVERFLOW = {"code": "context_length_exceeded", "message": "Too much input."}


def refusal(status, body):
    return RESPONSES.refusal(status, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("message", "tokens", "limit"),
    [
        (
            "Input tokens exceed the configured limit of 900 tokens. Your messages resulted in 950 tokens.",
            950,
            900,
        ),
        (
            "Maximum context length is 8,192 tokens. You requested 9000 tokens (8500 in the messages).",
            8500,
            8192,
        ),
        (
            "The maximum context length is 4096 tokens. However, your request has 5000 input tokens.",
            5000,
            4096,
        ),
        ("The prompt (length 5000) is longer than the maximum model length of 4096.", 5000, 4096),
        ("The input (5000 tokens) is longer than the model's context length (4096 tokens).", 5000, 4096),
        ("prompt is too long: 5000 tokens > 4096 maximum", 5000, 4096),
        ("The input exceeds the context window.", None, None),
    ],
)
def test_an_overflow_is_read_with_its_numbers(message, tokens, limit):
    for body in (
        {"error": {"message": message}},
        {"object": "error", "message": message},
        {"error": message},
    ):
        assert refusal(400, body) == Refusal("too_long", tokens, limit)


def test_llama_cpp_states_the_numbers_in_fields():
    error = {"type": "exceed_context_size_error", "message": "", "n_prompt_tokens": 5000, "n_ctx": 4096}
    assert refusal(400, {"error": error}) == Refusal("too_long", 5000, 4096)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", **OVERFLOW},
        {"type": "error", "error": OVERFLOW},
        {"type": "response.failed", "response": {"error": OVERFLOW}},
        {"error": OVERFLOW},
    ],
)
def test_an_overflow_after_a_200(event):
    assert refusal(200, event) == Refusal("too_long")


def test_what_no_smaller_window_would_cure():
    quoted = {"type": "response.created", "response": {"error": None, "instructions": OVERFLOW["code"]}}
    assert refusal(200, quoted) is None
    assert refusal(429, {"error": {"message": "Request exceeds the context of your rate limit."}}) is None
    assert refusal(400, {"error": {"message": "No tool output found."}}) is None
    assert CHAT.refusal(400, b"\xff<html>") is None


def test_a_body_that_is_too_large():
    assert CHAT.refusal(413, b"<html>") == Refusal("too_large")
    assert refusal(400, {"error": {"code": "array_above_max_length", "message": ""}}) == Refusal("too_large")


@pytest.mark.parametrize(("status", "kind"), [(400, "invalid_request_error"), (503, "server_error")])
def test_refolds_own_errors(status, kind):
    expected = {"message": "Why.", "type": kind, "param": None, "code": None}
    assert json.loads(CHAT.error(status, "Why.")) == {"error": expected}
