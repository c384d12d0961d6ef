import asyncio

import pytest

from tests.hosts import errand
from tests.hosts.examples import run_example

agents = pytest.importorskip("agents", reason="scripts/test-frameworks installs it")
agents.set_tracing_disabled(True)


def test_the_documented_example(rf, standin, reports):
    result = run_example("OpenAI Agents SDK", rf=rf, read=errand.read, task=errand.RULE)["result"]

    assert result.final_output == errand.ANSWER
    assert "refold_recall" not in str(result.to_input_list())
    assert {report.scope for report in reports} == {"acme/ann"}
    errand.check_folded_and_recalled(standin)


@pytest.mark.parametrize("model_type", ["OpenAIChatCompletionsModel", "OpenAIResponsesModel"])
def test_a_streamed_run_goes_on_from_a_session(rf, standin, reports, model_type):
    from openai import AsyncOpenAI

    async def converse():
        model = getattr(agents, model_type)("gpt-5", rf.wrap(AsyncOpenAI()))
        agent = agents.Agent("assistant", model=model, tools=[agents.function_tool(errand.read)])
        session = agents.SQLiteSession("errand")
        await agents.Runner.run(agent, errand.RULE, session=session)
        result = agents.Runner.run_streamed(agent, "Yes.", session=session)
        async for _ in result.stream_events():
            pass
        return result.final_output

    standin.script = [*errand.script(range(7), recall=False), "Shall I go on?", *errand.script(range(7, 14))]

    assert asyncio.run(converse()) == errand.ANSWER
    assert len({report.session for report in reports}) == 1
    errand.check_folded_and_recalled(standin)
