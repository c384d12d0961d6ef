import asyncio

import pytest

from refold import Refold
from refold.adapters.langchain import http_clients
from refold.replay.standin import tool_call
from tests.hosts import errand
from tests.hosts.examples import run_example

WHY = "scripts/test-frameworks installs it"
create_agent = pytest.importorskip("langchain.agents", reason=WHY).create_agent
ChatAnthropic = pytest.importorskip("langchain_anthropic", reason=WHY).ChatAnthropic
ChatOpenAI = pytest.importorskip("langchain_openai", reason=WHY).ChatOpenAI
SqliteSaver = pytest.importorskip("langgraph.checkpoint.sqlite", reason=WHY).SqliteSaver

MODELS = {
    "anthropic": lambda **options: ChatAnthropic(model="claude-sonnet-5-6", **options),
    "chat": lambda **options: ChatOpenAI(model="gpt-5", use_responses_api=False, **options),
    "responses": lambda **options: ChatOpenAI(model="gpt-5", use_responses_api=True, **options),
}
TASK = {"messages": [errand.RULE]}


def as_user(name):
    return {"configurable": {"thread_id": name, "user_id": name}}


def agent_of(rf, dialect, checkpointer=None):
    model = MODELS[dialect](**http_clients(rf, scope_key="user_id"))
    return create_agent(model, [errand.read], checkpointer=checkpointer)


def test_the_documented_example(rf, standin, reports):
    example = run_example(
        "LangChain and LangGraph", rf=rf, read=errand.read, task=errand.RULE, checkpointer=None
    )

    messages = example["result"]["messages"]
    assert messages[-1].text == errand.ANSWER
    assert len(messages) == 2 * errand.FILES + 2
    assert {report.scope for report in reports} == {"acme/ann"}
    errand.check_folded_and_recalled(standin)


@pytest.mark.parametrize("dialect", MODELS)
def test_an_async_stream_folds_and_recalls(rf, standin, reports, dialect):
    async def streamed():
        chunks = agent_of(rf, dialect).astream(TASK, as_user("zoë"), stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in chunks if chunk.type != "tool"])

    assert asyncio.run(streamed()) == errand.ANSWER
    assert {(call.dialect, call.body["stream"]) for call in standin.calls} == {(dialect, True)}
    assert {report.scope for report in reports} == {"zoë"}
    errand.check_folded_and_recalled(standin)


@pytest.mark.parametrize("dialect", MODELS)
def test_a_checkpointer_resumes_with_the_same_window(tmp_path, standin, dialect):
    def run_afresh(task):
        with (
            Refold(tmp_path / "store.db", policy=errand.POLICY) as rf,
            SqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as checkpointer,
        ):
            rf.engine.listeners.append(reports.append)
            return agent_of(rf, dialect, checkpointer).invoke(task, as_user("ann"))["messages"][-1].text

    reports = []
    standin.script = [*errand.script(range(7), recall=False), "Shall I go on?", "Seven. Go on?"]
    assert run_afresh(TASK) == "Shall I go on?"
    assert any(report.decision.fold for report in reports)

    assert run_afresh({"messages": ["How many so far?"]}) == "Seven. Go on?"
    usage = standin.calls[-1].usage
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    cached = usage.get("cache_read_input_tokens") or details["cached_tokens"]
    assert cached > 0.9 * standin.calls[-2].prompt_tokens

    standin.script = errand.script(range(7, 14))
    assert run_afresh({"messages": ["Yes."]}) == errand.ANSWER
    assert len({report.session for report in reports}) == 1
    errand.check_folded_and_recalled(standin)


def test_users_who_share_a_model_at_once_do_not_share_memory(rf, standin):
    def script(call):
        if len(call.body["messages"]) > 1:
            return str(call.body["messages"][-1]["content"])
        if "Remember" in call.content.decode():
            return tool_call("refold_remember", {"text": "The locker code is 5150."})
        return tool_call("refold_recall", {"query": "locker code"})

    standin.script = script
    agent = agent_of(rf, "anthropic")
    agent.invoke({"messages": ["Remember this."]}, as_user("ann"))
    ann, bob = agent.batch([{"messages": ["Look it up."]}] * 2, [as_user("ann"), as_user("bob")])

    assert "5150" in ann["messages"][-1].text
    assert "5150" not in bob["messages"][-1].text


@pytest.mark.parametrize("dialect", MODELS)
def test_a_run_without_the_scope_is_refused(rf, standin, dialect):
    with pytest.raises(Exception, match=r"400.*user_id"):
        agent_of(rf, dialect).invoke(TASK)
    with pytest.raises(Exception, match="inside a graph or a chain"):
        MODELS[dialect](**http_clients(rf, scope_key="user_id")).invoke("Hi", as_user("ann"))
    assert not standin.calls


def test_without_a_key_the_scope_is_refolds_own(rf, standin, reports):
    create_agent(MODELS["chat"](**http_clients(rf)), [errand.read]).invoke(TASK, as_user("ann"))

    assert {report.scope for report in reports} == {""}
    errand.check_folded_and_recalled(standin)
