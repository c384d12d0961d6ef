from types import MappingProxyType

import pytest
from anthropic.types import Usage
from anthropic.types.beta import BetaUsage
from openai.types import CompletionUsage
from openai.types.responses import ResponseUsage

from refold.billing.usage import Pass, Tokens, context_size, passes
from refold.errors import InvalidInput

ANTHROPIC = {
    "input_tokens": 10,
    "cache_read_input_tokens": 200,
    "cache_creation_input_tokens": 70,
    "cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 40},
    "output_tokens": 5,
}
CHAT = {
    "prompt_tokens": 280,
    "prompt_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 70},
    "completion_tokens": 5,
    "completion_tokens_details": {"reasoning_tokens": 3},
    "total_tokens": 285,
}
RESPONSES = {
    "input_tokens": 280,
    "input_tokens_details": {
        "cached_tokens": 200,
        "cache_write_tokens": 70,
        "cache_write_tokens_details": {"ttl_30m_tokens": 30, "ttl_12h_tokens": 40},
    },
    "output_tokens": 5,
    "output_tokens_details": {"reasoning_tokens": 3},
    "total_tokens": 285,
}


def entry(kind, prompt, **more):
    no_cache = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    return {"type": kind, "input_tokens": prompt, "output_tokens": 1, **no_cache, **more}


def iterated(*entries, **more):
    return {"input_tokens": 999, "output_tokens": 99, "iterations": list(entries), **more}


def test_tokens_add_up():
    total = Tokens(1, 2, 3, 4, 5) + Tokens(10, 20, 30, 40, 50)
    assert total == Tokens(11, 22, 33, 44, 55)
    assert total.prompt == 110


@pytest.mark.parametrize(
    ("usage", "sdk_type", "expected"),
    [
        (ANTHROPIC, Usage, Tokens(10, 200, 30, 40, 5)),
        (ANTHROPIC, BetaUsage, Tokens(10, 200, 30, 40, 5)),
        (CHAT, CompletionUsage, Tokens(10, 200, 70, 0, 5)),
        (RESPONSES, ResponseUsage, Tokens(10, 200, 30, 40, 5)),
    ],
)
def test_each_dialect_reads_alike_as_a_dict_and_as_an_sdk_object(usage, sdk_type, expected):
    sdk_object = sdk_type.model_validate(usage)
    for form in (usage, MappingProxyType(usage), sdk_object, sdk_object.model_dump()):
        assert passes(form, "m") == [Pass("message", "m", expected)]
        assert context_size(form) == 280


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({**ANTHROPIC, "cache_creation": None}, Tokens(10, 200, 70, 0, 5)),
        ({**ANTHROPIC, "cache_creation_input_tokens": None}, Tokens(10, 200, 30, 40, 5)),
        ({**ANTHROPIC, "cache_creation_input_tokens": 0}, Tokens(10, 200, 0, 0, 5)),
        ({**ANTHROPIC, "iterations": []}, Tokens(10, 200, 30, 40, 5)),
        ({**CHAT, "prompt_tokens_details": None}, Tokens(input=280, output=5)),
        ({**CHAT, "prompt_tokens": 250, "total_tokens": 255}, Tokens(0, 200, 70, 0, 5)),
        ({**CHAT, "total_tokens": 385}, Tokens(10, 200, 70, 0, 105)),  # Gemini's thinking
        ({"prompt_tokens": 90, "cache_creation_input_tokens": 70}, Tokens(20, 0, 70)),  # LiteLLM
        ({**RESPONSES, "input_tokens_details": None}, Tokens(input=280, output=5)),
        ({"input_tokens": None, "output_tokens": 7.0}, Tokens(output=7)),
    ],
)
def test_null_and_stale_fields(usage, expected):
    assert passes(usage, "m")[0].tokens == expected


@pytest.mark.parametrize("form", [dict, BetaUsage.model_validate, Usage.model_validate])
def test_iterations_replace_the_top_level(form):
    usage = iterated(
        entry("compaction", 500),
        entry("message", 20),
        entry("advisor_message", 30, model="advisor"),
        speed="fast",
        server_tool_use={"web_search_requests": 2, "web_fetch_requests": 1},
    )
    assert passes(form(usage), "m") == [
        Pass("compaction", "m", Tokens(input=500, output=1), speed="fast"),
        Pass("message", "m", Tokens(input=20, output=1), web_searches=2, speed="fast"),
        Pass("advisor_message", "advisor", Tokens(input=30, output=1)),
    ]


def test_a_pass_of_an_unknown_kind_is_kept():
    assert [each.kind for each in passes(iterated(entry("review", 5)), "m")] == ["review"]


@pytest.mark.parametrize(
    ("usage", "size"),
    [
        (iterated(entry("message", 20), entry("message", 30, cache_read_input_tokens=5)), 35),
        (iterated(entry("message", 20), entry("advisor_message", 70), entry("compaction", 80)), 20),
        (iterated(entry("message", 20), entry("fallback_message", 25)), 25),
        (iterated(entry("compaction", 80), input_tokens=0), 0),
    ],
)
def test_context_size_is_that_of_the_last_answer(usage, size):
    assert context_size(usage) == size


@pytest.mark.parametrize(
    ("usage", "complaint"),
    [
        (None, "not NoneType"),
        ("12", "not str"),
        ({}, "no token counts"),
        ({"promptTokenCount": 5}, "no token counts"),
        ({"id": "msg_1", "usage": ANTHROPIC}, "not the reply"),
        ({"input_tokens": -1}, "input_tokens"),
        ({"input_tokens": "5"}, "input_tokens"),
        ({"input_tokens": 10**400}, "input_tokens"),
        ({"output_tokens": True}, "output_tokens"),
        ({"output_tokens": float("nan")}, "output_tokens"),
        ({"input_tokens": 1, "cache_creation": 3}, "cache_creation"),
        ({"iterations": {}}, "must be a list"),
        ({"iterations": [None]}, "an entry of iterations"),
        (iterated(entry("message", 1, model=5)), "model"),
    ],
)
def test_bad_usage_is_named(usage, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        passes(usage, "m")
