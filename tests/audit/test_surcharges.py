"""What a log says of a price besides its counts."""

import json

import pytest
from typer.testing import CliRunner

from refold.cli.app import app


def bill(folder, line):
    (folder / "log.jsonl").write_text(json.dumps(line) + "\n")
    return json.loads(CliRunner().invoke(app, ["audit", str(folder / "log.jsonl"), "--json"]).stdout)["total"]


@pytest.mark.parametrize(("geo", "dollars"), [("us", 0.0231), ("not_available", 0.021)])
def test_inference_in_the_us_costs_a_tenth_more(tmp_path, geo, dollars):
    usage = {"input_tokens": 10_000, "output_tokens": 100, "inference_geo": geo}
    message = {
        "id": "m",
        "model": "claude-sonnet-5",
        "usage": usage,
        "content": [],
        "stop_reason": "end_turn",
    }
    line = {"type": "assistant", "uuid": "a", "message": message}
    assert bill(tmp_path, line)["dollars"] == pytest.approx(dollars)


def test_audio_is_not_priced_as_text(tmp_path):
    usage = {"prompt_tokens": 900, "completion_tokens": 100, "prompt_tokens_details": {"audio_tokens": 600}}
    line = {"id": "c", "object": "chat.completion", "model": "gpt-audio", "choices": [], "usage": usage}
    assert bill(tmp_path, line)["unpriced_tokens"] == 1_000
