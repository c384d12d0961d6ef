"""The real OpenCode under `refold on`, and the logs that it writes. It also does the long task."""

import json

import pytest

from refold.replay.standin import tool_call

CONFIG = """\
// mine
{
  "$schema": "https://opencode.ai/config.json",
  "model": "%s",
  "provider": {
    "%s": {"options": {"baseURL": "%s/gateway/v1"}, %s}, /* at work */
  },
}
"""
COMPATIBLE = '"npm": "@ai-sdk/openai-compatible", "models": {"local": {}}'


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5", "openai/gpt-5.5", "mine/local"])
def test_the_bare_command_works_under_on(model, desk, standin):
    provider = model.partition("/")[0]
    config = desk.home / ".config/opencode/opencode.jsonc"
    config.parent.mkdir(parents=True)
    config.write_text(text := CONFIG % (model, provider, desk.upstream, COMPATIBLE * (provider == "mine")))
    desk.run("refold", "remember", "We deploy on Tuesdays.", "--pin")
    desk.run("refold", "on", "opencode")
    try:
        desk.run("opencode", "run", "Hello.")
        desk.run("refold", "run", "--", "opencode", "run", "--continue", "Again.")
        desk.run("refold", "doctor")
    finally:
        desk.run("refold", "off", "--now")

    (session,) = json.loads(desk.run("refold", "sessions", "--json").stdout)
    assert session["calls"] == 2
    everything = json.loads(desk.run("refold", "sessions", "--json", "--helpers").stdout)
    assert sum(each["calls"] for each in everything) == len(standin.calls)
    assert all(call.path.startswith("/gateway/v1/") for call in standin.calls)
    assert b"Tuesdays" in standin.calls[-1].content
    assert config.read_text() == text


def test_its_logs_are_audited_and_imported(desk, standin):
    desk.environment["ANTHROPIC_BASE_URL"] += "/v1"
    steps = iter(
        [
            tool_call("bash", {"command": "echo the heron is missing; exit 3", "description": "Check"}),
            tool_call("task", {"description": "Look", "prompt": "Look around.", "subagent_type": "general"}),
            "The subagent saw nothing.",
            "Done.",
        ]
    )
    standin.script = lambda call: next(steps) if call.body.get("tools") else "A title"
    desk.run("opencode", "run", "-m", "anthropic/claude-sonnet-5", "Tidy up the parser.")

    audit = json.loads(desk.run("refold", "audit", "--json").stdout)
    billed = [call.usage for call in standin.calls if call.body.get("tools")]  # it logs no title's cost
    assert audit["total"]["calls"] == len(billed)
    assert audit["total"]["usage"]["output"] == sum(usage["output_tokens"] for usage in billed)
    assert audit["total"]["usage"]["cache_read"] == sum(usage["cache_read_input_tokens"] for usage in billed)
    assert "from 2 sessions" in desk.run("refold", "import", "--hosts").stdout
    assert "heron is missing" in desk.run("refold", "recall", "heron").stdout
    assert "Tidy up the parser." in desk.run("refold", "handover").stdout

    (session, *_) = json.loads(desk.run("opencode", "session", "list", "--format", "json").stdout)
    (exported := desk.home / "export.json").write_text(desk.run("opencode", "export", session["id"]).stdout)
    assert "Added 0 messages" in desk.run("refold", "import", str(exported)).stdout
