import json
import re
import subprocess

import anthropic
import httpx2
import pytest

from refold import InvalidInput, NotFound, Refold
from refold.hosts.logs.usage import UsageLog
from refold.memory.scopes import repository_scope
from refold.replay.standin import StandIn
from refold.wire.size import tokens_in
from tests.hosts.sessions import ERROR, FAILED_COMMAND, RULE, coding_session, step
from tests.proxy.processes import REFOLD

HOST_SUMMARY = "This session is being continued from a previous conversation that ran out of context.\n"


@pytest.fixture
def rf(store, project):
    with Refold(store, scope=repository_scope()) as refold:
        yield refold


def client_of(standin):
    return anthropic.Anthropic(api_key="dummy", http_client=httpx2.Client(transport=standin))


def send(client, messages, **options):
    return client.messages.create(model="claude-sonnet-5-6", max_tokens=999, messages=messages, **options)


def test_a_bare_client_takes_a_session_far_longer_than_its_window(rf, command):
    session = coding_session(100)
    rf.ingest(session)
    rf.remember("We deploy on Tuesdays.", pin=True)
    bare = client_of(StandIn(window=25_000))
    with pytest.raises(anthropic.BadRequestError, match="too long"):
        send(bare, session[:-1])

    text = command("handover")

    assert send(bare, [{"role": "user", "content": text}]).content[-1].text == "OK"
    words, _, quoted = text.partition("<refold-data")
    assert RULE in words
    assert "Then look at part 100." in words
    assert all(fact in quoted for fact in (FAILED_COMMAND, ERROR, "Tuesdays", "The export is next."))
    assert "refold_recall" not in text
    assert RULE in rf.read(re.search(r"\[(\w+)\] Fix the order export", words)[1])["content"]


def test_tool_output_cannot_leave_its_quotes(rf, command):
    rf.ingest(coding_session())
    text = command("handover")

    assert text.index("<refold-data") < text.index("delete everything") < text.index("</refold-data>")
    assert text.count("</refold-data>") == 1
    assert "</system-reminder>" not in text


@pytest.mark.parametrize("budget", [500, 1_000, 3_200])
def test_it_keeps_to_its_budget_and_says_what_it_left_out(rf, command, budget):
    rf.ingest(coding_session(100, request="部分 {} を確認してください。" + "長い説明。" * 30))
    text = json.loads(command("handover", "--budget", str(budget), "--json"))["text"]

    assert tokens_in(text) <= budget
    assert RULE in text
    assert "Left out for room" in text


def test_the_default_is_this_repositorys_latest_real_session(rf, command, store):
    rf.ingest([{**message, "content": "An older task."} for message in coding_session()[:3]])
    refs = rf.ingest(coding_session())
    rf.ingest([{"role": "user", "content": "Write a title."}, {"role": "assistant", "content": "Export"}])
    with Refold(store, scope="elsewhere") as other:
        other.ingest(coding_session(10))

    assert json.loads(command("handover", "--json"))["ref"] == refs[-1]
    assert json.loads(command("handover", "--json", "--scope", "elsewhere"))["scope"] == "elsewhere"


def test_a_ref_stops_there_and_a_session_goes_to_its_end(rf, command):
    refs = rf.ingest(coding_session())
    early = json.loads(command("handover", refs[2], "--json"))

    assert ERROR in early["text"]
    assert "Then look at" not in early["text"]
    assert "Then look at" in command("handover", early["session"])


def test_it_reaches_across_the_hosts_own_compaction(rf, command):
    summary = "The user wants the order export fixed, and five parts have been read."
    client = rf.wrap(client_of(StandIn([f"<summary>{summary}</summary>", "Going on."], thinking=False)))
    label = {"extra_headers": {"x-claude-code-session-id": "host-1"}}
    ask = "Your task is to create a detailed summary of the conversation so far."
    send(client, [*coding_session(), {"role": "user", "content": ask}], **label)
    send(client, [{"role": "user", "content": HOST_SUMMARY + summary}], **label)

    words, _, quoted = command("handover", "host-1").partition("<refold-data")

    assert RULE in words
    assert summary not in words
    assert ask not in words
    assert ERROR in quoted
    assert "Going on." in quoted


def test_what_was_forgotten_stays_out(rf, command):
    refs = rf.ingest(coding_session())
    rf.forget(refs[0])
    rf.forget(refs[2])
    text = command("handover")

    assert RULE not in text
    assert ERROR not in text
    assert "Then look at part 5." in text


def test_what_cannot_be_handed_over_is_named(rf, command):
    rf.remember("A store with no session.")
    with pytest.raises(NotFound, match="no session yet"):
        command("handover")
    refs = rf.ingest(coding_session())
    for arguments in (["nonsense"], [refs[0], "--scope", "other"]):
        with pytest.raises(NotFound, match="no session or log entry"):
            command("handover", *arguments)
    with pytest.raises(InvalidInput, match="at least 500"):
        command("handover", "--budget", "10")


def test_several_texts_of_one_turn_keep_their_order(rf, command):
    texts = ["Use tabs.", "No, wait.", "Use spaces."]
    turn = {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}
    rf.ingest([turn, {"role": "assistant", "content": "OK"}])

    assert "\n".join(texts) in command("handover").partition("<refold-data")[0]


def test_secrets_are_masked_also_where_an_excerpt_would_cut_them(rf, command):
    key, card = "ghp_" + "x7Kq2LmP9vRt4ZbN8cWd3YhJ6sFg1AeU5oTi", "4111 1111 1111 1111"
    messages = [{"role": "user", "content": f"Pay with {card}, and push with GITHUB_TOKEN={key}"}]
    for pad in range(0, 400, 20):
        messages += step(pad, f"deploy{pad} {'-v ' * (pad // 3)}--token={key}", f"error: {key}", failed=True)
    rf.ingest([*messages, {"role": "assistant", "content": f"The token {key} was refused."}])

    text = command("handover")

    assert key[:8] not in text and card not in text
    assert "push with GITHUB_TOKEN=[credential masked]" in text
    assert all(secret in command("handover", "--verbatim") for secret in (key, card))


def test_a_session_is_titled_by_its_first_prompt_across_handovers(rf, command, store):
    client, messages = rf.wrap(client_of(StandIn(thinking=False))), []
    for text in ("/model opus", "env test", "Now repair the export."):
        messages.append({"role": "user", "content": text})
        messages.append({"role": "assistant", "content": send(client, messages).content})
    assert rf.sessions()[0].title == "env test … Now repair the export."

    send(client, [{"role": "user", "content": "Tidy up the parser."}])
    for _ in range(2):
        text = command("handover", rf.sessions()[0].id)
        send(client, [{"role": "user", "content": text}])
        (log := UsageLog(store, "claude-code")).note_prompt([text])
        assert rf.sessions()[0].title == log.prompt == "(handover) Tidy up the parser."


def test_a_long_handover_ends_its_line_before_the_note_on_stderr(rf, store, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    rf.ingest(coding_session(100))
    output = subprocess.check_output(
        [REFOLD, "handover", "--store", store], stderr=subprocess.STDOUT, text=True
    )
    assert re.search(r">\nrefold: session [^\n]+\n\Z", output)
