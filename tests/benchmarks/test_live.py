import json
import re

import httpx2
import pytest

from benchmarks import live, live_cap
from benchmarks.live_story import write_story
from refold import cost
from refold.replay.received import ReceivedRequest, ReceivedText
from refold.replay.standin import Reply, StandIn, tool_call

MODELS = {"anthropic": "claude-sonnet-5-6", "responses": "gpt-6.2-sol", "chat": "gpt-6.2-sol"}


@pytest.fixture(autouse=True)
def dummy_keys(scratch_home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")


def clerk(recalls):
    """Answers only from what is in its window, or from one look-up."""

    def script(call):
        window = ReceivedText()
        window.receive(ReceivedRequest(call.content))
        text = window.text.decode().strip()
        if "handover note of at most" in text[-1500:]:
            return "The reports so far were added up."
        if asked := re.search(r"Read report (\d+)\. .*\?$", text):
            return tool_call("read_report", {"number": int(asked[1])})
        subjects = re.findall(r"^What was the number given for (.+)\?", text, re.MULTILINE)
        if not subjects:
            return "A few tonnes."
        if found := re.search(rf"number for {subjects[-1]} is (\d+)", text):
            return f"It was {int(found[1]):,}."
        if recalls and text.endswith("?"):
            return tool_call("refold_recall", {"query": subjects[-1]})
        return "I do not know."

    return script


def run(capsys, provider, *more, api="anthropic", cap=50):
    arguments = ["--base-url", "http://127.0.0.1:9/v1", "--api", api, "--model", MODELS[api], "--cap", cap]
    status = live.main([*map(str, [*arguments, "--reports", 9, *more])], provider)
    output = capsys.readouterr().out
    headings, _, *rows = [line[2:-2].split(" | ") for line in output.splitlines() if line.startswith("|")]
    return status, {row[0]: dict(zip(headings, row, strict=True)) for row in rows}, output


def charged(standin, api="anthropic"):
    return sum(cost(call.usage, MODELS[api]).total for call in standin.calls if call.usage)


def facts(row):
    return [row["User's facts"], row["Results' facts"], row["Failures' facts"]]


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_every_way_folds_twice_and_the_report_matches_the_provider(capsys, api):
    standin = StandIn(clerk(recalls=True))
    status, rows, output = run(capsys, standin, api=api)

    assert status == 0, output
    assert not standin.refused
    assert {way: row["Folds"] for way, row in rows.items()} == {
        "none": "0",
        **{way: f"2 {way}" for way in ("verbatim", "model", "provider", "clear")},
    }
    assert all(facts(row) == ["3 of 3", "3 of 3", "2 of 2"] for row in rows.values())
    assert rows.pop("none")["Look-ups"] == "0"
    for row in rows.values():
        assert int(row["Look-ups"]) > 0
        assert row["Thought before"] == "13 of 13"
        assert re.fullmatch(r"(1\d) of \1", row["Thought after"])
        assert len(re.findall(r"\b(9\d|100)%", row["Cached after"])) == 2
    assert f"Spent ${charged(standin, api):.4f} of $50." in output


def test_a_fact_that_left_the_window_counts_as_wrong(capsys):
    _, rows, _ = run(capsys, StandIn(clerk(recalls=False)), "--ways", "none", "verbatim")
    assert facts(rows["none"]) == ["3 of 3", "3 of 3", "2 of 2"]
    assert facts(rows["verbatim"]) == ["3 of 3", "1 of 3", "2 of 2"]  # one comes back unasked


def test_a_model_that_calls_no_tool_is_still_given_every_report(capsys):
    standin = StandIn()
    _, rows, _ = run(capsys, standin, "--ways", "none", api="chat")
    assert facts(rows["none"]) == ["0 of 3", "0 of 3", "0 of 2"]
    last = standin.calls[-1].content.decode()
    assert all(last.count(question.answer) == 1 for question in write_story(9, 3_000, 0).questions)


def test_a_way_that_fell_back_is_not_passed_off_as_measured(capsys):
    status, rows, output = run(capsys, StandIn(clerk(recalls=True)), "--ways", "provider", api="chat")
    assert (status, rows["provider"]["Folds"]) == (1, "2 verbatim")
    assert "provider: no fold went this way" in output


def test_thinking_and_caching_that_end_at_a_fold_are_reported(capsys):
    standin = StandIn(clerk(recalls=True))

    def provider(request):
        if b"Where things stand at this fold" in request.content:
            body = json.loads(request.content) | {"system": str(len(standin.calls))}
            body |= {"model": "claude-sonnet-5", "thinking": {"type": "disabled"}}
            request = httpx2.Request(
                "POST", request.url, json=body, headers={"anthropic-version": "2023-06-01"}
            )
        return standin.handle_request(request)

    status, rows, output = run(capsys, httpx2.MockTransport(provider), "--ways", "verbatim")
    assert (status, rows["verbatim"]["Thought after"]) == (1, "0 of 13")
    assert "never after it" in output
    assert "did not read that window from the cache" in output


@pytest.mark.parametrize("cap", [0.01, 0.2, 0.9])
def test_the_cap_holds_when_every_reply_is_as_long_as_allowed(capsys, cap):
    script = clerk(recalls=True)
    standin = StandIn(lambda call: Reply(script(call), output_tokens=call.body["max_tokens"]))
    status, rows, output = run(capsys, standin, "--ways", "model", "provider", cap=cap)

    assert status == 1
    assert list(rows) == ["model (unfinished)"]
    assert "would pass the cap" in output
    assert charged(standin) <= cap
    assert bool(standin.calls) == (cap > 0.01)


def test_a_side_call_that_does_not_fit_ends_the_run(capsys):
    standin = StandIn(clerk(recalls=True))
    _, rows, _ = run(capsys, standin, "--ways", "provider", api="responses", cap=1.2)
    assert len(standin.calls) == 13  # all but the compaction, whose output has no limit, would have fitted
    assert rows["provider (unfinished)"]["Folds"] == "0"


def test_a_call_of_unknown_cost_counts_at_its_dearest(capsys):
    def time_out(request):
        raise httpx2.ReadTimeout("no reply")

    status, rows, output = run(capsys, httpx2.MockTransport(time_out), "--ways", "none")
    assert status == 1
    assert "stopped by ReadTimeout" in output
    longest_reply = cost({"output_tokens": 4_000}, MODELS["anthropic"]).total
    assert float(rows["none (unfinished)"]["Dollars"]) > longest_reply


def test_a_busy_provider_is_asked_again_and_a_refusal_is_shown(capsys, monkeypatch):
    monkeypatch.setattr(live_cap, "_WAITS", (0, 0))
    standin = StandIn([httpx2.Response(529), httpx2.Response(401, text="bad key \x1b[2J")])
    status, _, output = run(capsys, standin, "--ways", "none")
    assert (status, len(standin.calls)) == (1, 2)
    assert r"401 'bad key \x1b[2J'" in output
    assert "Spent $0.0000" in output


@pytest.mark.parametrize(
    ("wrong", "said"),
    [(["--model", "mine"], "give --price"), (["--cap", "nan"], "above 0"), (["--reports", 2], "at least 9")],
)
def test_nothing_is_sent_on_bad_settings(capsys, wrong, said):
    standin = StandIn()
    with pytest.raises(SystemExit):
        run(capsys, standin, *wrong)
    assert said in capsys.readouterr().err
    assert not standin.calls
