"""Traffic that was recorded from the real API and the real Codex."""

import json
from contextlib import suppress

import yaml

from refold.wire.dialect import Refusal
from refold.wire.message import Other
from refold.wire.shape import legal_cuts
from tests.openai.support import RESPONSES, events, framed, parse, relayed, render, shape


def interactions(path):
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def rollout(path):
    records = []
    for line in path.read_text().split("\n"):
        with suppress(ValueError):  # some lines are damaged
            records.append(json.loads(line))
    return [record["payload"] for record in records if record["type"] == "response_item"]


def test_codex_histories_pass_unchanged_and_every_cut_is_valid(shared_data):
    paths = sorted((shared_data / "transcripts" / "codex").glob("*.jsonl"))
    assert paths
    for path in paths:
        items = rollout(path)
        request = parse(RESPONSES, input=items)
        assert render(RESPONSES, request)["input"] == items
        assert not request.remote_history

        history = items[len(request.lead) :]
        assert not any(RESPONSES.read(item).of(Other) for item in history)
        cuts = [cut.position for cut in legal_cuts([RESPONSES.shape(raw) for raw in request.history], 0)]
        assert cuts[-1] > len(history) - 20
        for cut in cuts:
            folded = {item.get("call_id") for item in history[:cut]} - {None}
            assert folded.isdisjoint(item.get("call_id") for item in history[cut:])
            assert history[cut - 1]["type"] != "reasoning" or history[cut].get("role") == "user"


def test_a_reply_is_recognised_as_pydantic_ai_echoes_it(shared_data):
    path = shared_data / "wire" / "pydantic-ai-openai_responses_compact_stateful_mode.yaml"
    first, second = interactions(path)["interactions"][:2]
    reply = RESPONSES.reply(json.dumps(first["response"]["parsed_body"]).encode())
    request = parse(RESPONSES, **second["request"]["parsed_body"])

    assert request.compacts_itself
    assert RESPONSES.shape(request.history[1]).digest == shape(RESPONSES, reply.messages[0]).digest


def test_a_compaction_is_the_same_item_in_every_event_of_its_stream(shared_data):
    lines = (shared_data / "wire" / "vercel-openai-compaction.1.chunks.txt").read_text().splitlines()
    payloads = [json.loads(line) for line in lines]
    sent, (reply,) = relayed(RESPONSES, [payloads])
    output = events(sent)[-1].data["response"]["output"]

    assert sent == framed(payloads)
    assert reply.messages != output
    assert [shape(RESPONSES, item).digest for item in reply.messages] == [
        shape(RESPONSES, item).digest for item in output
    ]


def test_the_recorded_overflow(shared_data):
    (recorded,) = interactions(shared_data / "wire" / "ruby-llm-openai-context-overflow.yml")[
        "http_interactions"
    ]
    response = recorded["response"]
    assert RESPONSES.refusal(response["status"]["code"], response["body"]["string"].encode()) == Refusal(
        "too_long"
    )
