"""The stand-in against exchanges recorded from the real APIs."""

import json
from itertools import groupby

import pytest
import yaml

from refold.replay.standin import Reply, StandIn
from tests.standin.support import post, send, user, words

BETAS = {"anthropic-beta": "compact-2026-01-12"}


def recorded(shared_data, name):
    """Each exchange's path, request and reply."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    cassette = yaml.load((shared_data / "wire" / name).read_text(), loader)
    for exchange in cassette.get("interactions") or cassette["http_interactions"]:
        request, response = exchange["request"], exchange["response"]
        path = request["uri"].partition(".com")[2]
        yield path, request.get("parsed_body"), response.get("parsed_body") or response["body"]["string"]


def events(stream):
    return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]


def outline(stream):
    """The order of events, whatever the number of deltas."""
    kinds = (
        (event["type"], event["delta"].get("type") if isinstance(event.get("delta"), dict) else None)
        for event in events(stream)
        if event["type"] not in ("ping", "response.compaction.compacting")
    )
    return [kind for kind, _ in groupby(kinds)]


def fields(value, path=""):
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    if isinstance(value, dict):
        return {path} | {field for name, item in value.items() for field in fields(item, f"{path}.{name}")}
    return {path}


@pytest.mark.parametrize(
    "name",
    [
        "anthropic_cache_real_api",
        "anthropic_tool_with_thinking",
        "multiple_parallel_tool_calls",
        "anthropic_memory_tool",
        "anthropic_compaction_round_trip",
    ],
)
def test_real_requests_are_accepted_and_answered_with_the_same_fields(shared_data, name):
    for path, request, real in recorded(shared_data, f"pydantic-ai-{name}.yaml"):
        ours = post(StandIn([Reply(real["content"], native=True)]), path, request, BETAS).json()
        assert fields(ours) ^ fields(real) <= {
            ".stop_details",
            ".usage.inference_geo",
            ".context_management",
            ".context_management.applied_edits",
        }
        assert ours["stop_reason"] == real["stop_reason"]


def test_threshold_compaction_has_the_recorded_fields(shared_data):
    ((path, request, real),) = recorded(shared_data, "pydantic-ai-anthropic_compaction_usage_with_cache.yaml")
    ours = post(StandIn(thinking=False), path, request, BETAS).json()
    assert fields(ours) ^ fields(real) == {".usage.inference_geo"}


@pytest.mark.parametrize(
    ("name", "thinking"),
    [
        ("anthropic_model_thinking_part_stream", True),
        ("anthropic_compaction_usage_with_cache_streaming", False),
    ],
)
def test_message_streams_have_the_recorded_order(shared_data, name, thinking):
    ((path, request, real),) = recorded(shared_data, f"pydantic-ai-{name}.yaml")
    ours = post(StandIn(thinking=thinking), path, request, BETAS).text
    assert outline(ours) == outline(real)
    assert fields(events(ours)) ^ fields(events(real)) <= {
        "[].message.usage.inference_geo",
        "[].message.stop_details",
        "[].delta.stop_details",
    }


def test_response_streams_have_the_recorded_order(shared_data):
    for path, request, real in recorded(
        shared_data, "pydantic-ai-openai_responses_compact_stateful_mode_stream.yaml"
    ):
        compacts = '"type":"compaction"' in real
        request["context_management"][0]["compact_threshold"] = 1 if compacts else 100_000
        ours = post(StandIn(thinking=False), path, request).text
        assert outline(ours) == outline(real)
        assert all("cache_write" in field for field in fields(events(ours)) - fields(events(real)))


def test_explicit_compaction_has_the_recorded_fields(shared_data):
    *_, (path, request, real) = recorded(
        shared_data, "pydantic-ai-openai_responses_compact_with_instructions.yaml"
    )
    ours = post(StandIn(), path, request).json()
    assert {field for field in fields(ours) if "cache_write" not in field} == fields(real)


def test_overflow_errors_have_the_recorded_shape(shared_data):
    ((_, _, real),) = recorded(shared_data, "ruby-llm-anthropic-context-overflow.yml")
    ours = send(StandIn(), [user(words(200_001))], model="claude-haiku-4-5")
    assert fields(ours) == fields(json.loads(real))
    assert ours["error"]["message"] == json.loads(real)["error"]["message"].replace("3333404", "200001")

    ((path, _, real),) = recorded(shared_data, "ruby-llm-openai-context-overflow.yml")
    ours, real = post(StandIn(window=1), path, {"model": "m", "input": words(2)}).json(), json.loads(real)
    assert real["error"].pop("message").startswith(ours["error"].pop("message"))
    assert ours == real
