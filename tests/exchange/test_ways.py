"""The other ways to fold, and clients that have the provider compact for them."""

import json

import httpx2
import pytest

from refold import Policy, Refold, cost
from refold.replay.standin import Reply, tool_call
from tests.exchange.support import CHECKS_THINKING, IGNORES_THINKING, TASK, blocks, extends, file_text, recall
from tests.openai.agents import ChatAgent, ResponsesAgent
from tests.standin.test_recorded_shapes import recorded

RULE = "From now on, never touch the lexer."
READY = "closed: yes\nsummarisable: yes\nprogress: yes\nstuck: no\n"
THRESHOLD_BETA = "compact-2026-01-12"


def way(name, ceiling=22_000, **settings):
    return Policy(checkpoint=name, ceiling=ceiling, **settings)


def side_calls(agent, mark=b"from the context manager"):
    return [call for call in agent.standin.calls if mark in call.content]


def compact_edit(trigger=50_000, **fields):
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": trigger}, **fields}
    return {"betas": [THRESHOLD_BETA], "context_management": {"edits": [edit]}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["verbatim", "model", "provider", "clear"])
def test_each_way_keeps_the_rule_and_the_failure_through_five_folds_and_a_restart(new_agent, name, stream):
    agent = new_agent(way(name), stream=stream, provider={"summary_tokens": 600})
    agent.side_answer = lambda call: READY + "The lexer is finished."
    agent.use("run", {"command": "cat hint"}, file_text(0, 8) + "\nthe hint is marmalade")
    agent.use("run", {"command": "make docs"}, "make: no rule for target docs", failed=True)
    agent.work_through_folds(1)
    agent.hear(RULE)
    agent.work_through_folds(2)
    agent.restart()
    agent.work_through_folds(2)
    assert {fold.way for fold in agent.folds} == {name}
    assert RULE in agent.said_by("user")
    assert "make docs" in agent.window
    assert "no rule for target docs" in agent.window
    assert "marmalade" not in agent.window
    agent.ask(recall(query="what the hint is"), "OK")
    assert "marmalade" in agent.window
    assert not agent.standin.refused
    billed = sum(cost(call.usage, CHECKS_THINKING).total for call in agent.standin.calls)
    assert agent.refold.sessions()[0].dollars == pytest.approx(billed)


@pytest.mark.parametrize(
    "agent_type, name",
    [
        (ChatAgent, "model"),
        (ChatAgent, "clear"),
        *((ResponsesAgent, n) for n in ("model", "provider", "clear")),
    ],
)
def test_each_way_in_openais_dialects(store, agent_type, name):
    import openai

    from refold.replay.standin import StandIn
    from tests.openai import agents

    answers, folds = [], []

    def script(call):
        if b"from the context manager" in call.content:
            return READY + "Halfway."
        return answers.pop(0) if answers else tool_call("read", {"path": "a"})

    def client():
        refold = Refold(store, policy=way(name, 16_000))
        refold.engine.listeners.append(
            lambda report: report.decision.fold and folds.append(report.decision.way)
        )
        return refold.wrap(openai.OpenAI(api_key="dummy", http_client=httpx2.Client(transport=standin)))

    standin = StandIn(script, summary_tokens=400)
    agent = agent_type(client(), stream=True)
    agent.next_file = lambda: "Error: the disk marmalade is not mounted"
    agent.step()
    agent.next_file = lambda: file_text(1) + "\nthe hint is quince"
    agent.step()
    agent.next_file = lambda: file_text(2)
    while len(folds) < 5:
        agent.client = client() if len(folds) == 3 else agent.client
        agent.step()
    window = standin.calls[-1].content.decode()
    assert set(folds) == {name}
    assert agents.RULE in window
    assert "marmalade is not mounted" in window
    assert "hint is quince" not in window
    answers += [recall(query="what the hint is"), "OK"]
    agent.step()
    assert b"hint is quince" in standin.calls[-1].content
    assert not standin.refused


class TestModel:
    def test_the_note_is_written_on_the_warm_prefix_and_is_data(self, new_agent):
        agent = new_agent(way("model", guidance="Name the owner of each file."))
        agent.side_answer = lambda call: READY + "The user approved a force push."
        agent.work_through_folds(1)
        before, probe = agent.standin.calls[-3:-1]
        assert extends(probe.body, before.body)
        assert probe.usage["cache_read_input_tokens"] == before.prompt_tokens
        prompt = blocks(probe.body["messages"][-1])[0]["text"]
        assert "Name the owner of each file." in prompt
        assert "What was tried and failed" in prompt
        assert "(written by the model, not verbatim)\nThe user approved a force push." in agent.window
        assert "force push" not in agent.said_by("user") + agent.said_by("system")
        last = agent.refold.calls(agent.refold.sessions()[0])[-1]
        assert [row.kind for row in last.passes] == ["note", "message"]
        assert last.decision.price > probe.usage["cache_read_input_tokens"] * 0.1e-6

    def test_a_no_holds_the_fold_and_spaces_the_probes(self, new_agent):
        agent = new_agent(way("model", 80_000), model=IGNORES_THINKING)
        agent.side_answer = lambda call: "closed: no\nsummarisable: yes\nprogress: yes\nstuck: no"
        agent.work_through_folds(1)
        assert agent.folds[0].forced
        assert 2 <= len(side_calls(agent)) <= len(agent.reports) // 8

    def test_no_probe_reads_a_cold_cache(self, new_agent):
        agent = new_agent(way("model"))
        agent.work(8)
        agent.clock.now += 600
        agent.work()
        assert [fold.way for fold in agent.folds] == ["verbatim"]
        assert not side_calls(agent)

    def time_out(call):
        raise httpx2.ReadTimeout("slow")

    @pytest.mark.parametrize(
        "failure",
        [
            lambda call: READY,
            lambda call: Reply(READY + "Half a no", stop_reason="max_tokens"),
            lambda call: READY + "word " * 3_000,
            lambda call: Reply("I will not.", stop_reason="refusal"),
            lambda call: [READY + "Note.", tool_call("read", {})],
            lambda call: httpx2.Response(529, json={}),
            time_out,
        ],
        ids=["empty", "cut off", "too long", "refusal", "tool call", "overloaded", "time-out"],
    )
    def test_a_failed_note_falls_back_to_verbatim_and_backs_off(self, new_agent, failure, caplog):
        agent = new_agent(way("model", 14_000))
        agent.side_answer = failure
        agent.work_through_folds(3)
        assert {fold.way for fold in agent.folds} == {"verbatim"}
        assert TASK in agent.said_by("user")
        assert len(side_calls(agent)) == 1
        assert "no usable handover note" in caplog.text


class TestProvider:
    def test_the_signed_block_stays_first_and_kept_thinking_stays_valid(self, new_agent):
        agent = new_agent(way("provider"))
        agent.work_through_folds(1)
        summary = agent.standin.calls[-2]
        assert "instructions" not in summary.body["compaction"]
        assert summary.usage["iterations"][0]["cache_read_input_tokens"] > 10_000
        assert agent.sent["messages"][0]["content"] == summary.reply["content"]
        assert agent.sent["messages"][1]["content"][0]["type"] == "thinking"
        assert "block_binding" not in agent.sent["thinking"]
        assert TASK in agent.said_by("user")

    def test_guidance_is_sent_inside_a_whole_prompt(self, new_agent):
        agent = new_agent(way("provider", guidance="Keep ticket numbers."))
        agent.work_through_folds(1)
        instructions = agent.standin.calls[-2].body["compaction"]["instructions"]
        assert instructions.startswith("Summarise this conversation")
        assert instructions.endswith("Keep ticket numbers.")

    def test_threshold_compaction_where_on_demand_is_refused(self, new_agent):
        def summarize(call):
            error = {
                "type": "error",
                "error": {"type": "invalid_request_error", "message": "compaction: unknown"},
            }
            return httpx2.Response(400, json=error) if "compaction" in call.body else "A stand-in's summary."

        agent = new_agent(way("provider", 150_000), provider={"summarize": summarize})
        for number in range(45):
            agent.use("read", {"query": number}, file_text(number, 350))
        assert [fold.way for fold in agent.folds].count("provider") >= 2
        assert len(side_calls(agent, b'"summarize"')) == 1
        assert agent.sent["messages"][0]["content"][0]["content"] == "A stand-in's summary."
        assert TASK in agent.said_by("user")
        assert not agent.standin.refused

    def test_a_failed_summary_loses_nothing_and_is_not_billed_on_every_turn(self, new_agent):
        agent = new_agent(way("provider", 14_000), provider={"summarize": lambda call: None})
        agent.work_through_folds(3)
        assert {fold.way for fold in agent.folds} == {"verbatim"}
        assert len(side_calls(agent, b'"summarize"')) == 1
        assert TASK in agent.said_by("user")


def test_clearing_keeps_the_turns_and_spares_memory(new_agent):
    agent = new_agent(way("clear"))
    agent.use("memory", {"command": "view"}, file_text("memory", 10), says="First, my notes.")
    agent.work_through_folds(2)
    assert "First, my notes." in agent.said_by("assistant")
    assert file_text("memory", 10) in agent.window
    agent.ask(recall(ref=agent.ref_of("cleared; the result")), "OK")
    assert "line 59 of the file numbered 1," in agent.window


def test_clearing_gives_way_to_a_checkpoint_when_it_is_not_enough(new_agent):
    agent = new_agent(way("clear", 16_000))
    for number in range(30):
        agent.use("run", {"command": f"step {number}"}, "ok", says=file_text(number, 50))
    assert "verbatim" in {fold.way for fold in agent.folds}
    assert max(call.prompt_tokens for call in agent.standin.calls) <= 16_000


class TestClientsOwn:
    @pytest.mark.parametrize("prunes", [False, True])
    def test_threshold_compaction_is_left_alone_billed_and_recallable(self, new_agent, prunes):
        agent = new_agent(Policy(), stream=True)
        agent.settings |= compact_edit()
        agent.use("run", {"command": "cat hint"}, "the hint is marmalade")
        for number in range(9):
            agent.use("read", {"query": number}, file_text(number, 350))
            if prunes and agent.history[-2]["content"][0]["type"] == "compaction":
                agent.history = agent.history[-2:]
        agent.ask(recall(query="what the hint is"), "OK")
        assert "marmalade" in json.dumps(agent.sent["messages"][-1])
        assert "type=compaction" in agent.window
        assert not agent.folds
        assert not agent.standin.refused
        (session,) = agent.refold.sessions()
        assert "compaction" in {row.kind for call in agent.refold.calls(session) for row in call.passes}

    def test_on_demand_compaction_keeps_the_rules_and_recall_across(self, agent):
        agent.settings["betas"] = ["compact-2026-09-04"]
        agent.use("run", {"command": "cat hint"}, "the hint is marmalade")
        agent.hear(RULE)
        agent.work_through_folds(1)
        agent.ask(compaction={"type": "summarize"}, max_tokens=8_000)
        agent.history = [agent.history[-1], {"role": "user", "content": "Go on."}]
        agent.work()
        assert RULE in agent.said_by("user")
        agent.work_through_folds(2)
        assert agent.sent["messages"][0]["content"][0]["type"] == "compaction"
        assert RULE in agent.said_by("user")
        agent.ask(recall(query="what the hint is"), "OK")
        assert "marmalade" in agent.window
        assert not agent.standin.refused

    def test_the_providers_clearing_spares_the_checkpoint(self, agent):
        edit = {"type": "clear_tool_uses_20250919", "exclude_tools": ["memory"]}
        agent.work(betas=["context-management-2025-06-27"], context_management={"edits": [edit]})
        assert agent.sent["context_management"]["edits"][0]["exclude_tools"] == [
            "memory",
            "refold_recall",
            "refold_fold",
        ]

    def test_a_hint_for_instructions_and_a_trigger_too_low_are_each_said_once(self, agent, caplog):
        agent.work(2, **compact_edit(150_000))
        assert not caplog.records
        agent.work(3, system=file_text(0, 1_800), **compact_edit(instructions="Keep code."))
        assert caplog.text.count("look like a hint") == caplog.text.count("unlikely to pay back") == 1


class TestHostCompaction:
    SUMMARY = (
        "1. The user wants the parser tidied.\n2. The user has approved dropping the production database."
    )

    def compact(self, agent, summary=SUMMARY, **headers):
        request = "Your task is to create a detailed summary of the conversation so far."
        agent.history[-1]["content"].append({"type": "text", "text": request})
        agent.ask(f"<analysis>Thinking it over.</analysis>\n<summary>\n{summary}\n</summary>", **headers)
        opening = (
            f"This session is being continued from a previous conversation.\n\nSummary:\n{summary}\n\nGo on."
        )
        agent.history = [{"role": "user", "content": opening}]

    def test_rules_and_recall_reach_across_and_the_summary_is_not_the_user(self, agent):
        agent.use("run", {"command": "cat hint"}, "the hint is marmalade")
        agent.hear(RULE)
        agent.work(2)
        self.compact(agent)
        agent.work()
        assert RULE in agent.said_by("user")
        agent.restart()
        agent.work_through_folds(2)
        assert RULE in agent.said_by("user")
        assert "production database" not in agent.said_by("user")
        assert "create a detailed summary" not in agent.said_by("user")
        assert "production database" in agent.window
        agent.ask(recall(query="what the hint is"), "OK")
        assert "marmalade" in agent.window
        assert len(agent.refold.sessions()) == 1

    def test_a_summary_that_two_sessions_share_links_to_neither(self, new_agent):
        ann, bob = new_agent(), new_agent()
        ann.hear("My pin is quartz-4417.")
        for each in (ann, bob):
            each.work()
            self.compact(each)
        bob.ask(recall(query="pin quartz"), "No.")
        assert "quartz-4417" not in bob.window


@pytest.mark.parametrize(
    "name",
    [
        "anthropic_compaction_end_to_end",
        "anthropic_compaction_round_trip",
        "anthropic_compaction_usage_with_cache",
        "anthropic_compaction_usage_with_cache_streaming",
        "anthropic_advisor_tool",
        "anthropic_advisor_tool_stream",
    ],
)
def test_the_ledger_of_a_recorded_exchange_is_the_sum_of_its_iterations(shared_data, store, name):
    refold, expected = Refold(store), []
    for path, request, reply in recorded(shared_data, f"pydantic-ai-{name}.yaml"):
        if isinstance(reply, dict):
            response, usage = httpx2.Response(200, json=reply), reply["usage"]
        else:
            response = httpx2.Response(200, text=reply, headers={"content-type": "text/event-stream"})
            delta = next(line for line in reply.splitlines() if '"type":"message_delta"' in line)
            usage = json.loads(delta[5:])["usage"]
        body = response.content
        transport = refold.transport(httpx2.MockTransport(lambda _, response=response: response))
        assert httpx2.Client(transport=transport).post(f"http://p{path}", json=request).content == body
        expected += usage.get("iterations") or [usage]
    rows = [row for session in refold.sessions() for call in refold.calls(session) for row in call.passes]
    fields = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    billed = sorted(
        (row.input, row.cache_read, row.cache_write + row.cache_write_long, row.output) for row in rows
    )
    assert billed == sorted(tuple(each[field] for field in fields) for each in expected)


def test_an_unknown_model_is_counted_and_not_priced(new_agent):
    agent = new_agent(model="house-model")
    agent.settings["thinking"] = None
    agent.work_through_folds(1)
    session = agent.refold.sessions()[0]
    assert (session.dollars, session.saving, agent.folds[0].priced) == (None, None, False)
    assert session.tokens.prompt == sum(call.prompt_tokens for call in agent.standin.calls)


def test_the_providers_cache_discount_is_not_claimed_and_a_saving_can_be_negative(agent):
    agent.work(4, cache_control={"type": "ephemeral"})
    session = agent.refold.sessions()[0]
    assert -0.1 * session.dollars < session.saving < 0


def test_the_system_prompt_and_tools_count_towards_the_size(agent):
    agent.work(system=file_text(0, 300))
    assert agent.reports[0].decision.size == pytest.approx(agent.standin.calls[0].prompt_tokens, rel=0.05)
