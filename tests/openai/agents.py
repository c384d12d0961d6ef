"""Small agents on the real SDK, each echoing replies in its own way."""

import asyncio

import openai

from tests.openai.support import PICTURE, user

MODEL = "gpt-5"
RULE = "Never touch the billing folder."
READ = {"name": "read", "parameters": {"type": "object", "properties": {"path": {"type": "string"}}}}


def file_text(number):
    return "\n".join(f"line {line} of file {number} holds value v{number}x{line}" for line in range(100))


class Agent:
    """Keeps its whole history, and echoes each reply as the SDK dumps it."""

    def __init__(self, client, stream):
        self.client, self.stream = client, stream
        self.history = [{"role": "developer", "content": "You edit code."}, user(RULE)]
        self.files_read = 0

    def step(self):
        return self.take(self.call(**self.request()))

    def call(self, **request):
        api = self.api()
        if isinstance(self.client, openai.AsyncOpenAI):
            return asyncio.run(self._call_async(api, request))
        if not self.stream:
            return api.create(**request)
        with api.stream(**request) as stream:
            return self.final(stream)

    async def _call_async(self, api, request):
        if not self.stream:
            return await api.create(**request)
        async with api.stream(**request) as stream:
            return await self.final(stream)

    def next_file(self):
        self.files_read += 1
        return file_text(self.files_read)


class ChatAgent(Agent):
    field = "messages"
    picture = user(
        [{"type": "text", "text": "The zebra mockup."}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    )

    def api(self):
        return self.client.chat.completions

    def final(self, stream):
        return stream.get_final_completion()

    def request(self):
        tools = [{"type": "function", "function": {**READ, "strict": True}}]
        return {"model": MODEL, "messages": self.history, "tools": tools}

    def take(self, completion):
        message = completion.choices[0].message
        self.history.append(message.model_dump(warnings=False))
        for call in message.tool_calls or ():
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": self.next_file()})
        return message.content


class ResponsesAgent(Agent):
    field = "input"
    picture = user(
        [{"type": "input_text", "text": "The zebra mockup."}, {"type": "input_image", "image_url": PICTURE}]
    )

    def api(self):
        return self.client.responses

    def final(self, stream):
        return stream.get_final_response()

    def request(self):
        return {
            "model": MODEL,
            "input": self.history,
            "tools": [{"type": "function", **READ, "strict": True}],
        }

    def take(self, response):
        self.history += [self.echo(item) for item in response.output if self.echo(item)]
        for call in response.output:
            if call.type == "function_call":
                self.history.append(
                    {"type": "function_call_output", "call_id": call.call_id, "output": self.next_file()}
                )
        return response.output_text

    def echo(self, item):
        return item.model_dump(warnings=False)


class ForgetfulAgent(ResponsesAgent):
    """Sends back neither reasoning nor ids."""

    def echo(self, item):
        if item.type == "message":
            return {"role": "assistant", "content": item.content[0].text}
        return item.type != "reasoning" and item.model_dump(include={"type", "call_id", "name", "arguments"})


class CodexLikeAgent(ResponsesAgent):
    def request(self):
        tools = {"type": "additional_tools", "role": "developer", "tools": super().request()["tools"]}
        return {"model": MODEL, "input": [tools, *self.history], "store": False}
