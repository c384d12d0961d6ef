import pytest
from pytest import approx

from tests.audit.logs import INPUT, MODEL, OUTPUT, READ, RULE, WRITE, Claude, audited, forgetful
from tests.replay.recordings import CODEX, codex_line, codex_message, stamp, text, write_lines


def compactions(path):
    (session,) = audited(path)["sessions"]
    return session["compactions"]


@pytest.mark.parametrize(("calls", "paid_back"), [(3, False), (4, True)])
def test_a_compaction_costs_its_pass_and_the_rewrite_and_may_not_pay_back(tmp_path, calls, paid_back):
    session = Claude().say("Hi").reply(grow=110_000).compact("abc" * 2_000).reply(grow=10_000)
    (compaction,) = compactions(session.replies(calls - 1).save(tmp_path))
    summarising = 110_000 * READ + 2_000 * OUTPUT
    assert compaction["cost"] == approx(summarising + 10_000 * (WRITE - READ))
    assert (compaction["tokens_before"], compaction["tokens_after"]) == (110_000, 10_000)
    assert (compaction["saving_per_call"], compaction["payback_calls"]) == approx(
        (100_000 * READ, 3.25), abs=0.06
    )
    assert (compaction["calls_after"], compaction["paid_back"]) == (calls, paid_back)
    assert (compaction["estimated"], compaction["mid_step"]) == (True, False)
    found = audited(tmp_path)
    assert found["total"]["estimated"]["dollars"] == approx(summarising)
    assert ("You do not need compaction" in found["recommendations"][0]["headline"]) is not paid_back


def test_on_a_cold_cache_the_pass_pays_in_full_but_spares_a_rewrite(tmp_path):
    session = Claude().say("Hi").reply(grow=110_000).wait(3_000).compact("abc" * 100).reply(grow=10_000)
    (compaction,) = compactions(session.save(tmp_path))
    assert (compaction["cost"], compaction["payback_calls"]) == (approx(110_000 * INPUT + 100 * OUTPUT), 0)


def test_what_a_summary_dropped_and_what_was_done_again(tmp_path):
    (compaction,) = compactions(forgetful().save(tmp_path))
    attempt = {"call": "make migrate", "error": "relation is locked by another process"}
    assert compaction["dropped"] == {
        "sentences": [RULE],
        "rules": 1,
        "of_sentences": 2,
        "failures": [attempt | {"failed_again": None}],
        "of_failures": 1,
        "names": ["cli.py", "settings_v2.toml"],
        "of_names": 3,
    }
    assert compaction["repeated"] == [attempt | {"failed_again": True}]
    assert (compaction["reread"], compaction["mid_step"]) == (["/app/cli.py"], True)


def test_a_failure_that_was_told_or_overcome_is_no_loss(tmp_path):
    session = Claude().say("Hi").call("Bash", "two tests have failed", failed=True, command="make test")
    session.call("Bash", command="make test").compact("At first, two tests have FAILED.")
    (compaction,) = compactions(session.call("Bash", command="make test").save(tmp_path))
    assert (compaction["dropped"]["failures"], compaction["repeated"]) == ([], [])


def test_a_sentence_is_put_down_to_the_first_summary_that_lacks_it(tmp_path):
    early, later = "Please sort the imports alphabetically.", "这个项目请始终使用中文注释。"
    session = Claude().say(f"{RULE} {early}").call("Bash", command="ls").compact(RULE.upper())
    session.say(later).reply().compact("Nothing.").reply().compact("Nothing.").reply()
    assert [each["dropped"]["sentences"] for each in compactions(session.save(tmp_path))] == [
        [early],
        [RULE, later],
        [],
    ]


def test_pasted_output_is_not_the_users_sentences_and_a_report_is_no_rule(tmp_path):
    report = "The hook never writes to the terminal."
    pasted = f'{report}\n  "checkpoint_id": "12fdf1a002eb",\n```\nthis line is inside a fence\n```'
    (compaction,) = compactions(Claude().say(pasted).reply().compact("Nothing.").reply().save(tmp_path))
    assert (compaction["dropped"]["sentences"], compaction["dropped"]["rules"]) == ([report], 0)


def test_what_the_host_kept_beside_the_summary_is_not_dropped(tmp_path):
    recent = "Then update the changelog for me."
    claude = Claude().say(RULE).reply().say(recent)
    head = claude.tip
    claude.reply().compact("Nothing.", preservedSegment={"headUuid": head}).reply()

    def said(role, words):
        message = {"role": role, "content": [text(words)], "model": MODEL}
        return {"type": "message", "message": message | ({"usage": {"input": 9}} if role != "user" else {})}

    turns = [said("user", RULE), said("assistant", "Yes."), said("user", recent), said("assistant", "Yes.")]
    summary = {"type": "compaction", "timestamp": stamp(9), "summary": "Nothing.", "firstKeptEntryIndex": 3}
    pi = write_lines(tmp_path / "pi.jsonl", [{"type": "session", "cwd": "/"}, *turns, summary])
    for path in (claude.save(tmp_path), pi):
        assert compactions(path)[0]["dropped"]["sentences"] == [RULE]


def test_an_unreadable_summary_has_a_cost_but_no_known_losses(tmp_path):
    (compaction,) = compactions(write_lines(tmp_path / "rollout.jsonl", CODEX))
    assert (compaction["dropped"], compaction["mid_step"], compaction["estimated"]) == (None, True, True)


def test_totals_leave_out_only_the_losses(tmp_path):
    path = forgetful().save(tmp_path)
    totals = audited(path, "--totals")
    assert (totals["total"], totals["losses"]) == (audited(path)["total"], None)
    assert totals["sessions"][0]["compactions"][0]["dropped"] is None


def codex_response(number, *, recorded=True, counted=True):
    used = {"input_tokens": 900, "cached_input_tokens": 600, "cache_write_input_tokens": 200}
    info = {"total_token_usage": {"input_tokens": 900 * number}, "last_token_usage": used}
    record = codex_line("token_usage_record", response_id=f"r{number}", usage=used)
    return [record] * recorded + [codex_line("event_msg", type="token_count", info=info)] * counted


@pytest.mark.parametrize(
    ("writing", "compacted"),
    [
        (codex_response(2, counted=False), {"compaction_response_id": "r2"}),
        (
            [codex_message("assistant", "So far."), *codex_response(2)],
            {"compaction_response_id": "r2", "message": "Here: So far."},
        ),
        ([codex_message("assistant", "So far."), *codex_response(2, recorded=False)], {"message": "So far."}),
    ],
    ids=["by the provider", "by Codex", "by an older Codex"],
)
def test_a_pass_that_codex_logged_is_not_estimated_as_well(tmp_path, writing, compacted):
    opening = [line for line in CODEX[:13] if line["type"] != "event_msg"]
    ending = [
        codex_line("compacted", 8, **compacted),
        codex_message("assistant", "Done."),
        *codex_response(3),
    ]
    found = audited(
        write_lines(tmp_path / "rollout.jsonl", [*opening, *codex_response(1), *writing, *ending])
    )
    (session,) = found["sessions"]
    assert session["usage"] == {"input": 300, "cache_read": 1_800, "cache_write": 600, "output": 0}
    assert (session["calls"], session["estimated"]["dollars"]) == (2, 0)
    assert [(each["estimated"], each["mid_step"]) for each in session["compactions"]] == [(False, True)]
