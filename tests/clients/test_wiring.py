"""`refold run` finds each real client's own upstream, and passes its login through."""

import base64
import json
import time

from tests.store.traces import readable_in

SECRET_KEY = "sk-marked-4471-plover"


def calls_through_refold(done):
    return [line for line in done.stderr.splitlines() if line.startswith("refold: 1 call,")]


def test_claude_code_with_a_base_url_in_its_settings(desk, standin):
    del desk.environment["ANTHROPIC_BASE_URL"]
    settings = desk.home / ".claude" / "settings.json"
    settings.parent.mkdir()
    settings.write_text(text := json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{desk.upstream}/gateway"}}))
    own = json.dumps({"env": {"ANTHROPIC_CUSTOM_HEADERS": "x-team: blue"}})

    done = desk.run("refold", "run", "--", "claude", "--settings", own, "-p", "Hello.")

    assert calls_through_refold(done)
    assert standin.calls[-1].path == "/gateway/v1/messages"
    assert standin.calls[-1].headers["x-team"] == "blue"
    assert settings.read_text() == text


def test_claude_code_with_a_subscription(desk, standin):
    del desk.environment["ANTHROPIC_API_KEY"]
    desk.environment["CLAUDE_CODE_OAUTH_TOKEN"] = SECRET_KEY

    done = desk.run("refold", "run", "--", "claude", "-p", "Hello.")

    assert calls_through_refold(done)
    assert standin.calls[-1].headers["authorization"] == f"Bearer {SECRET_KEY}"
    assert "oauth" in standin.calls[-1].headers["anthropic-beta"]
    assert SECRET_KEY.encode() not in readable_in(desk.store.parent.glob("refold.db*"))


def test_claude_code_keeps_tool_search(desk, standin):
    desk.environment["ENABLE_TOOL_SEARCH"] = "true"

    desk.run("refold", "run", "--", "claude", "-p", "Hello.")

    names = [tool["name"] for tool in standin.calls[-1].body["tools"] if not tool.get("defer_loading")]
    assert {"ToolSearch", "refold_recall"} <= set(names)


def test_codex_with_a_provider_of_its_own(desk, standin):
    desk.configure_codex(
        f'model_provider = "mine"\n[model_providers.mine]\nname = "mine"\nenv_key = "OPENAI_API_KEY"\n'
        f'base_url = "{desk.upstream}/gateway/v1"\nhttp_headers = {{ x-team = "blue" }}\n'
    )

    done = desk.run("refold", "run", "--", "codex", "exec", "-c", 'model="local-model"', "Hello.")

    assert calls_through_refold(done)
    assert standin.calls[-1].path == "/gateway/v1/responses"
    assert standin.calls[-1].headers["x-team"] == "blue"
    assert "x-refold-token" not in standin.calls[-1].headers


def test_codex_sessions_carry_over_in_both_directions(desk, standin):
    desk.environment["OPENAI_PROJECT"] = "proj_1"

    desk.run("codex", "exec", "First, bare.")
    done = desk.run("refold", "run", "--", "codex", "exec", "resume", "--last", "Second, with refold.")
    desk.run("codex", "exec", "resume", "--last", "Third, bare.")

    assert calls_through_refold(done)
    assert [call.headers["openai-project"] for call in standin.calls] == ["proj_1"] * 3
    assert b"First, bare." in standin.calls[1].content
    assert b"Second, with refold." in standin.calls[2].content


def test_codex_signed_in_with_chatgpt(desk, standin):
    del desk.environment["CODEX_API_KEY"], desk.environment["OPENAI_API_KEY"]
    desk.configure_codex(f'openai_base_url = "{desk.upstream}/backend-api/codex"\n')
    claims = {"exp": int(time.time()) + 86_400, "https://api.openai.com/auth": {"chatgpt_account_id": "acct"}}
    token = "e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + ".c2ln"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "acct"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": time.strftime("%FT%TZ", time.gmtime())}
    (desk.home / ".codex" / "auth.json").write_text(json.dumps(login))

    done = desk.run("refold", "run", "--", "codex", "exec", "Hello.")

    assert calls_through_refold(done)
    call = standin.calls[-1]
    assert call.path == "/backend-api/codex/responses"
    assert call.headers["authorization"] == f"Bearer {token}"
    assert call.headers["chatgpt-account-id"] == "acct"
    assert "openai-project" not in call.headers
