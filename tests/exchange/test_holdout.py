"""Holding sessions out, recording how they went, and the report on both arms."""

import json
import math
import random

import pytest
from typer.testing import CliRunner

from refold import InvalidInput, NotFound, Policy
from refold.cli.app import app
from refold.reports.holdout import MEASURES, Trial, effects
from tests.exchange.support import IGNORES_THINKING, TASK, bare

HALF = Policy(ceiling=16_000, holdout=0.5)


def begin_again(agent):
    agent.history = [{"role": "user", "content": TASK}]


def begin_in_arm(agent, *, held_out):
    for _ in range(60):
        begin_again(agent)
        agent.work()
        if agent.reports[-1].decision.held_out == held_out:
            return
    raise AssertionError("every session fell in the other arm")


@pytest.mark.parametrize("held_out", [True, False])
def test_an_arm_lasts_through_restarts_and_other_policies(new_agent, held_out):
    agent = new_agent(HALF, scope="a")
    agent.refold.remember("The parser is called osprey.", pin=True)
    begin_in_arm(agent, held_out=held_out)
    for holdout in (0.5, 0, 0.99):
        agent.restart(policy=Policy(ceiling=16_000, holdout=holdout))
        agent.work(5)
    session = agent.refold.sessions()[0]
    assert (session.held_out, session.holdout, session.calls) == (held_out, 0.5, 16)
    as_sent = (bare(agent.sent["messages"]), agent.sent["tools"]) == (
        bare(agent.history[:-2]),
        agent.settings["tools"],
    )
    assert (as_sent, session.folds == 0, session.saving == 0) == (held_out,) * 3


def test_sessions_that_go_on_from_one_opening_fall_in_both_arms(new_agent):
    agent = new_agent(HALF, model=IGNORES_THINKING, provider={"thinking": False})
    agent.ask("Hello. How can I help?")
    opening = list(agent.history)
    for number in range(40):
        agent.history = [*opening, {"role": "user", "content": f"Where is order {number}?"}]
        agent.ask(f"Order {number} is on its way.")
    assert {session.held_out for session in agent.refold.sessions()} == {True, False}


def test_a_callers_name_for_a_session_gives_one_arm_on_any_store(new_agent, tmp_path):
    def arms(store):
        agent = new_agent(Policy(holdout=0.2))
        agent.restart(store=store)
        for number in range(50):
            begin_again(agent)
            agent.ask("Done.", extra_headers={"x-claude-code-session-id": f"chat-{number}"})
        return [report.decision.held_out for report in agent.reports]

    first = arms(tmp_path / "a.db")
    assert first == arms(tmp_path / "b.db")
    assert 4 <= sum(first) <= 16


def test_a_hosts_subagents_and_side_calls_are_in_its_sessions_arm_and_count_with_it(new_agent, store):
    agent = new_agent(HALF)
    for number in range(8):
        named = {"x-claude-code-session-id": f"chat-{number}"}
        for changes in ({}, {"tools": None}, {"extra_headers": {**named, "x-claude-code-agent-id": "a"}}):
            begin_again(agent)
            agent.ask("Done.", **{"extra_headers": named, **changes})
        assert len({each.decision.held_out for each in agent.reports[-3:]}) == 1
    calls = json.loads(report(store, "--json"))["effects"]["calls"]
    assert (calls["managed"]["mean"], calls["held_out"]["mean"]) == (3, 3)


@pytest.mark.parametrize(
    "settings", [{"holdout": 1}, {"holdout": -0.1}, {"holdout": "0.1"}, {"holdout": 0.1, "shadow": True}]
)
def test_a_share_that_leaves_nothing_to_compare_is_refused(settings):
    with pytest.raises(InvalidInput, match="holdout"):
        Policy(**settings)


def test_an_outcome_is_checked_replaced_and_kept_to_its_scope(new_agent):
    agent, stranger = new_agent(scope="a"), new_agent(scope="b")
    agent.work()
    session = agent.refold.sessions()[0]
    agent.refold.outcome(session, 0)
    agent.work()
    agent.refold.outcome(session.id, 0.75)
    for score in (2, -1, math.nan, "1", None):
        with pytest.raises(InvalidInput, match="from 0"):
            agent.refold.outcome(session, score)
    with pytest.raises(NotFound):
        stranger.refold.outcome(session, 1)
    assert (session.outcome, agent.refold.sessions()[0].outcome) == (None, 0.75)


def report(store, *options):
    return CliRunner().invoke(app, ["report", "--store", str(store), *options], catch_exceptions=False).stdout


def test_the_report_says_when_it_has_too_little_data_and_then_finds_an_effect(new_agent, store):
    agent = new_agent()
    agent.work(2, cache_control={"type": "ephemeral"})
    assert "1 session cost more than without refold" in report(store)
    assert "No session was held out" in report(store)
    agent.restart(policy=HALF)
    for number in range(80):
        begin_again(agent)
        named = {"extra_headers": {"x-claude-code-session-id": f"chat-{number}"}}
        agent.use("read", {"path": "a"}, "text", **named)
        held_out = agent.reports[-1].decision.held_out
        agent.use("read", {"path": "b" if held_out or number % 4 == 0 else "a"}, "text", **named)
        agent.refold.outcome(agent.reports[-1].session, number % 2)
        if number == 10:
            assert report(store).count("too little data") == 4
    found = json.loads(report(store, "--json"))
    verdicts = [found["effects"][measure]["verdict"] for measure in MEASURES[1:]]
    assert verdicts == ["no clear difference", "higher", "no clear difference"]
    assert found["left_out"] == 1
    assert "Repeated calls: higher with refold" in report(store)
    assert "0 sessions." in report(store, "--scope", "nobody")


def traffic(chance, sessions, *, cost, calls, repeats, success):
    """Bills spread over two orders of magnitude, and a tenth of the sessions are held out."""
    for number in range(sessions):
        is_managed = number % 10 > 0
        length = chance.lognormvariate(0, 0.8)
        yield Trial(
            not is_managed,
            length * chance.lognormvariate(0, 0.6) * (cost if is_managed else 1),
            1 + length * (calls if is_managed else 1),
            sum(chance.random() < (repeats if is_managed else 0.05) for _ in range(8)),
            float(chance.random() < (success if is_managed else 0.8)),
        )


@pytest.mark.parametrize("has_effect", [True, False])
def test_the_intervals_cover_a_known_effect_and_none_is_claimed_without_one(has_effect):
    cost, calls, repeats, success = (0.7, 1.1, 0.08, 0.75) if has_effect else (1, 1, 0.05, 0.8)
    truths = [(cost - 1) * math.exp(0.5), (calls - 1) * math.exp(0.32), 8 * (repeats - 0.05), success - 0.8]
    chance, runs = random.Random(1), 400
    reports = [
        effects(list(traffic(chance, 500, cost=cost, calls=calls, repeats=repeats, success=success)))
        for _ in range(runs)
    ]
    for measure, truth in zip(MEASURES, truths, strict=True):
        covered = sum(each[measure].interval[0] <= truth <= each[measure].interval[1] for each in reports)
        print(f"{measure}: covered in {covered / runs:.1%}")
        assert 0.92 <= covered / runs <= 0.99
    claims = sum(any(effect.verdict in ("lower", "higher") for effect in each.values()) for each in reports)
    print(f"an effect is claimed in {claims / runs:.1%}")
    assert claims > 0.2 * runs if has_effect else claims <= 0.01 * runs
