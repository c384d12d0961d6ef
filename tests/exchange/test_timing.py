"""When folds come, and what they do to the cache."""

from itertools import pairwise

import pytest

from refold import Policy
from refold.replay.standin import tool_call
from tests.exchange.support import CHECKS_THINKING, IGNORES_THINKING, bare, extends, file_text

MARKER = {"type": "ephemeral"}


@pytest.fixture
def agent(new_agent):
    """With the default policy, so that it is the rent that decides."""
    return new_agent(Policy(), model=IGNORES_THINKING)


def markers(body):
    return str(body).count("'cache_control'")


def test_a_short_run_never_folds(agent):
    agent.work(8)
    assert not agent.folds
    assert all(report.decision.reason for report in agent.reports)


def test_between_folds_each_request_extends_the_last_and_reads_it_from_the_cache(agent):
    agent.work_through_folds(2)
    calls = zip(pairwise(agent.standin.calls[1:]), agent.reports[2:], strict=True)
    for (earlier, later), report in calls:
        if report.decision.fold:
            assert later.usage["cache_read_input_tokens"] >= 1_200  # the system prompt
        else:
            assert extends(later.body, earlier.body)
            assert later.usage["cache_read_input_tokens"] == earlier.prompt_tokens


def test_a_fold_keeps_the_lasting_part_of_the_checkpoint_cached(agent):
    agent.hear("Keep all of this in mind. " * 70)
    agent.work_through_folds(1)
    system_only = agent.standin.calls[-1].usage["cache_read_input_tokens"]
    agent.work_through_folds(1)
    assert agent.standin.calls[-1].usage["cache_read_input_tokens"] > system_only + 500


def test_a_fold_has_its_numbers_and_later_says_whether_it_paid(agent):
    agent.work_through_folds(2)
    first, second = (call for call in agent.refold.calls(agent.refold.sessions()[0]) if call.decision.fold)
    assert first.decision.payback == pytest.approx(first.decision.price / first.decision.saving, abs=0.06)
    assert first.decision.rent + first.decision.saving >= first.decision.price > 0
    assert first.paid_back is True
    assert second.paid_back in (True, None)


def test_cheaper_cache_reads_mean_later_folds(agent, new_agent):
    cheap = new_agent(Policy(), model=CHECKS_THINKING)
    agent.work_through_folds(2)
    cheap.work_through_folds(2)
    assert cheap.files_read > agent.files_read


def test_no_fold_comes_right_after_the_cache_was_written(agent):
    agent.work_through_folds(3)
    folded = [index for index, report in enumerate(agent.reports) if report.decision.fold]
    assert min(later - earlier for earlier, later in pairwise(folded)) >= 5


@pytest.mark.parametrize("cause", ["pause", "model"])
def test_a_cold_cache_makes_a_fold_free(agent, cause):
    agent.work(7)
    agent.clock.now += 301 if cause == "pause" else 0
    agent.work(model="claude-opus-5" if cause == "model" else IGNORES_THINKING)
    assert [(fold.cold, fold.price) for fold in agent.folds] == [(True, 0)]


def test_a_small_gain_is_no_reason_to_fold_on_a_cold_cache(agent):
    agent.work(3)
    agent.clock.now += 3_000
    agent.work()
    assert not agent.folds


def test_a_clock_that_steps_back_does_no_harm(agent):
    agent.work(7)
    agent.clock.now -= 86_400
    agent.work(2)
    assert not agent.folds
    assert agent.refold.sessions()[0].calls == 9


def test_a_price_tier_lowers_the_ceiling(new_agent):
    agent = new_agent(Policy(), model="claude-haiku-5-5")
    with agent.refold.steer("hold"):
        for number in range(14):
            agent.use("read", {"query": number}, file_text(number, 400))
    assert 80_000 < max(call.prompt_tokens for call in agent.standin.calls) <= 100_000


def test_markers_wait_until_a_prefix_recurs(agent):
    agent.work(2)
    first, second = (call.body for call in agent.standin.calls)
    assert (markers(first), markers(second["system"]), markers(second["messages"][-1])) == (0, 1, 1)


def test_a_chat_that_always_outlasts_the_cache_pays_for_no_writes(agent):
    for number in range(5):
        agent.clock.now += 900
        agent.hear(f"Question {number}?")
    assert not any(markers(call.body) for call in agent.standin.calls)


@pytest.mark.parametrize("lifetime", [{}, {"ttl": "1h"}])
@pytest.mark.parametrize("automatic", [False, True])
def test_a_clients_own_markers_stay_within_the_limit(new_agent, lifetime, automatic):
    agent, marker = new_agent(), MARKER | lifetime
    agent.settings["system"] = [
        {"type": "text", "text": file_text(n, 20), "cache_control": marker} for n in (1, 2)
    ]
    agent.work(2)
    for _ in range(25):
        agent.history = bare(agent.history)
        for message in agent.history[-1:-4:-2][automatic:]:
            message["content"][-1]["cache_control"] = marker
        agent.work(cache_control=marker if automatic else None)
    assert len(agent.folds) > 1
    assert not agent.standin.refused


def test_what_lasts_is_cached_for_an_hour_once_the_user_is_seen_to_pause(agent):
    agent.work_through_folds(2)
    for _ in range(2):
        agent.work(6)
        agent.clock.now += 900
        agent.work()
    assert agent.standin.calls[-1].usage["cache_read_input_tokens"] >= 1_200
    assert not agent.standin.refused


def test_a_stuck_agent_is_not_folded_until_the_ceiling(new_agent):
    agent = new_agent(Policy(ceiling=60_000), model=IGNORES_THINKING)
    while not agent.folds:
        agent.use("run", {"command": "pytest"}, f"{file_text(1)}\n2 failed in 1.0s")
    assert agent.folds[0].forced
    assert "run of failures" in agent.reports[-2].decision.reason


def test_an_agent_that_has_just_finished_a_step_is_folded_sooner(agent, new_agent):
    agent.work_through_folds(1)
    done = new_agent(Policy(), model=IGNORES_THINKING)
    done.work(agent.files_read - 3)
    done.use("run", {"command": "pytest"}, "12 passed in 1.0s")
    done.work()
    assert [fold.moment for fold in done.folds] == ["closed"]


class TestSteering:
    def test_one_notice_invites_the_agent_and_then_the_policy_goes_ahead(self, agent):
        agent.work_through_folds(1)
        invited = [call for call in agent.standin.calls if "Notice from refold" in str(call.body)]
        assert invited[0] is agent.standin.calls[-2]
        assert invited[0].body["messages"][-1]["content"][0]["type"] == "tool_result"

    def test_the_agent_folds_with_its_own_note_which_outlives_later_folds(self, either_agent):
        agent = either_agent
        agent.work(7)
        reply = agent.ask(tool_call("refold_fold", {"note": "Lexer done; the printer is next."}), "On we go.")
        assert [fold.reason for fold in agent.folds] == ["the agent asked for a fold"]
        assert reply.usage.input_tokens + reply.usage.cache_creation_input_tokens < 6_000
        agent.history.append({"role": "user", "content": "Go on."})
        agent.work_through_folds(2)
        assert "(written by the model, not verbatim)\nLexer done; the printer is next." in agent.window
        assert "Lexer done" not in agent.said_by("user")
        assert not agent.standin.refused

    def test_a_fold_asked_for_beside_a_clients_call(self, either_agent):
        agent = either_agent
        agent.work(7)
        agent.ask([tool_call("refold_fold", {"note": "Halfway."}), tool_call("read", {})])
        agent.give("text")
        agent.work(2)
        assert len(agent.folds) == 1
        assert not agent.standin.refused

    def test_a_fold_too_small_to_pay_back_is_declined_with_the_reason(self, agent):
        agent.work(1)
        agent.ask(tool_call("refold_fold", {"note": "Early."}), "OK.")
        assert "Not folded: a fold would free only" in agent.window
        assert not agent.folds

    def test_now_folds_once(self, agent):
        agent.work(4)
        with agent.refold.steer("now"):
            agent.work(3)
        agent.work(3)
        agent.work(extra_headers={"x-refold-fold": "now"})
        assert [fold.reason for fold in agent.folds] == ["the program asked for a fold"] * 2

    def test_a_hold_yields_to_the_ceiling_and_to_the_agent(self, new_agent):
        agent = new_agent(Policy(ceiling=50_000), model=IGNORES_THINKING)
        agent.settings["extra_headers"] = {"x-refold-fold": "hold"}
        agent.work_through_folds(1)
        assert agent.folds[0].forced
        agent.work(8)
        agent.ask(tool_call("refold_fold", {"note": "Now."}), "OK.")
        assert len(agent.folds) == 2

    def test_on_fold_sees_the_checkpoint_and_adds_to_it_as_data(self, new_agent):
        seen = []
        agent = new_agent(on_fold=lambda fold: (seen.append(fold.checkpoint), fold.add("Ticket 88 is open.")))
        agent.work_through_folds(1)
        assert "Tidy up the parser" in seen[0]
        assert "Ticket 88 is open." in agent.window
        assert "Ticket 88" not in agent.said_by("user")

    def test_on_fold_can_put_a_fold_off_but_not_past_the_ceiling(self, new_agent):
        agent = new_agent(
            Policy(ceiling=50_000), model=IGNORES_THINKING, on_fold=lambda fold: fold.postpone()
        )
        agent.work_through_folds(1)
        assert agent.folds[0].forced
        assert agent.reports[-2].decision.reason == "on_fold put the fold off"

    def test_a_callback_that_raises_does_not_stop_the_fold(self, new_agent, expect_faults, caplog):
        new_agent(on_fold=lambda fold: 1 / 0).work_through_folds(1)
        assert "on_fold callback failed" in caplog.text


def test_shadow_mode_changes_nothing_and_reports_what_it_would_have_done(agent, new_agent, tmp_path):
    shadow = new_agent(Policy(shadow=True), model=IGNORES_THINKING)
    shadow.restart(store=tmp_path / "shadow.db")
    for each in (agent, shadow):
        each.work(45, cache_control=MARKER)
    assert shadow.sent["messages"] == shadow.history[:-2]
    assert shadow.sent["tools"] == shadow.settings["tools"]
    would, did = shadow.refold.sessions()[0], agent.refold.sessions()[0]
    assert would.shadow
    assert abs(would.folds - did.folds) <= 1
    assert would.saving == pytest.approx(would.dollars - did.dollars, rel=0.15)
    assert did.saving == pytest.approx(would.dollars - did.dollars, rel=0.15)
