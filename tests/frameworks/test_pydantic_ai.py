import asyncio

import pytest

from tests.hosts import errand
from tests.hosts.examples import run_example

pydantic_ai = pytest.importorskip("pydantic_ai", reason="scripts/test-frameworks installs it")


def test_the_documented_example(rf, standin, reports):
    result = run_example("Pydantic AI", rf=rf, read=errand.read, task=errand.RULE)["result"]

    assert result.output == errand.ANSWER
    assert len(result.all_messages()) == 2 * errand.FILES + 2
    assert {report.scope for report in reports} == {"acme/ann"}
    errand.check_folded_and_recalled(standin)


@pytest.mark.parametrize("model_type", ["OpenAIChatModel", "OpenAIResponsesModel"])
def test_a_streamed_openai_run_goes_on_from_saved_messages(rf, standin, reports, model_type):
    from openai import AsyncOpenAI
    from pydantic_ai.models import openai as models
    from pydantic_ai.providers.openai import OpenAIProvider

    async def converse():
        provider = OpenAIProvider(openai_client=rf.wrap(AsyncOpenAI()))
        agent = pydantic_ai.Agent(
            getattr(models, model_type)("gpt-5.4", provider=provider), tools=[errand.read]
        )
        saved = (await agent.run(errand.RULE)).all_messages_json()
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(saved)
        async with agent.run_stream("Yes.", message_history=history) as result:
            return await result.get_output()

    standin.script = [*errand.script(range(7), recall=False), "Shall I go on?", *errand.script(range(7, 14))]

    assert asyncio.run(converse()) == errand.ANSWER
    assert len({report.session for report in reports}) == 1
    errand.check_folded_and_recalled(standin)
