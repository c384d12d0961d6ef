"""The errand through a real SDK of any version: sync or async, streamed or not."""

import asyncio

from tests.hosts import errand
from tests.hosts.errand import drained, settled

TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]
STRICT = {
    "type": "object",
    "properties": {"path": {"type": "string"}},
    "required": ["path"],
    "additionalProperties": False,
}
CHAT_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": STRICT, "strict": True}}]
RESPONSES_TOOLS = [{"type": "function", "name": "read", "parameters": {"type": "object"}, "strict": False}]


async def _final(manager, getter):
    if hasattr(manager, "__aenter__"):
        async with manager as events:
            return await getattr(events, getter)()
    with manager as events:
        return getattr(events, getter)()


def messages(client, stream, model="claude-sonnet-5-6"):
    async def ask(history):
        request = {"model": model, "max_tokens": 999, "tools": TOOLS, "messages": history}
        reply = await (
            _final(client.messages.stream(**request), "get_final_message")
            if stream
            else settled(client.messages.create(**request))
        )
        return [block.model_dump(exclude_none=True) for block in reply.content]

    return asyncio.run(errand.run_messages(ask))


def chat(client, stream, model="gpt-5"):
    async def ask(history):
        request = {"model": model, "tools": CHAT_TOOLS, "messages": history}
        reply = await (
            _final(client.chat.completions.stream(**request), "get_final_completion")
            if stream
            else settled(client.chat.completions.create(**request))
        )
        return reply.choices[0].message.model_dump(exclude_none=True)

    return asyncio.run(errand.run_chat(ask))


def responses(client, stream, model="gpt-5"):
    async def ask(history):
        request = {"model": model, "tools": RESPONSES_TOOLS, "input": history, "store": False}
        reply = await settled(client.responses.create(**request, stream=stream))
        reply = (await drained(reply))[-1].response if stream else reply
        return [item.model_dump(exclude_none=True) for item in reply.output]

    return asyncio.run(errand.run_responses(ask))
