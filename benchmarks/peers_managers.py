"""Other packages' context managers, each as a transport that `refold.replay.player.replay` can score.

The package decides what is sent. The code here only carries Anthropic messages to its types and back.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import httpx2
import msgspec

from refold.billing.usage import context_size
from refold.hosts.logs.history import text_of
from refold.hosts.logs.transcript import Json
from refold.replay.baselines import Clock


class _Peer(httpx2.BaseTransport, ABC):
    def __init__(self, inner: httpx2.BaseTransport) -> None:
        self._inner = inner

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        content = msgspec.json.encode(self._manage(msgspec.json.decode(request.read())))
        headers = {key: value for key, value in request.headers.items() if key != "content-length"}
        return self._inner.handle_request(
            httpx2.Request(request.method, request.url, headers=headers, content=content)
        )

    @abstractmethod
    def _manage(self, body: Json) -> Json:
        """The request that the package would send in place of this one."""


class Cliff(_Peer):
    """cliffcompaction's engine, called as its proxy calls it."""

    def __init__(self, inner: httpx2.BaseTransport, clock: Clock, **config: Any) -> None:
        from cliffcompaction.config import Config
        from cliffcompaction.dialects import detect
        from cliffcompaction.engine import Engine

        super().__init__(inner)
        self._engine, self._dialect = Engine(Config(**config)), detect("/v1/messages")

    def _manage(self, body: Json) -> Json:
        return dict(self._engine.prepare(body, self._dialect).outgoing_body())


class LangChain(_Peer):
    """`ClearToolUsesEdit`s, applied as `ContextEditingMiddleware` does: to a fresh copy at every call."""

    def __init__(self, inner: httpx2.BaseTransport, clock: Clock, edits: Sequence[Json] = ({},)) -> None:
        from langchain.agents.middleware import ClearToolUsesEdit

        super().__init__(inner)
        self._edits = [ClearToolUsesEdit(**edit) for edit in edits]
        self._history: list[Any] = []
        self._read = 0
        self._tokens: dict[int, int] = {}  # by a message's identity

    def _manage(self, body: Json) -> Json:
        from langchain_core.messages.utils import count_tokens_approximately

        for message in body["messages"][self._read :]:
            for converted in self._converted(message):
                self._history.append(converted)
                self._tokens[id(converted)] = count_tokens_approximately([converted])
        self._read = len(body["messages"])

        # LangChain's count is a sum over messages, and it recounts all of them after each one it clears.
        tokens, copies = dict(self._tokens), []

        def count_tokens(messages: Sequence[Any]) -> int:
            try:
                return sum(map(tokens.__getitem__, map(id, messages)))
            except KeyError:
                new = [message for message in messages if id(message) not in tokens]
                copies.extend(new)  # an identity is unique only while its object lives
                tokens.update((id(message), count_tokens_approximately([message])) for message in new)
                return count_tokens(messages)

        edited = list(self._history)
        for edit in self._edits:
            edit.apply(edited, count_tokens=count_tokens)
        changed = (after for before, after in zip(self._history, edited, strict=True) if after is not before)
        return _with_results(body, {message.tool_call_id: message.content for message in changed})

    @staticmethod
    def _converted(message: Json) -> Iterator[Any]:
        from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

        if message["role"] == "assistant":
            calls = [
                {"id": call["id"], "name": call["name"], "args": call["input"]}
                for call in _blocks(message, "tool_use")
            ]
            yield AIMessage(message["content"], tool_calls=calls)
            return
        for result in _blocks(message, "tool_result"):
            yield ToolMessage(result["content"], tool_call_id=result["tool_use_id"])
        if said := _blocks(message, "text", "image"):
            yield HumanMessage(said)


class PydanticAI(_Peer):
    """An agent with `CompactionThreshold` and `ClearToolResults`, run for one model request at each call."""

    def __init__(self, inner: httpx2.BaseTransport, clock: Clock, tokens: int, **clearing: Any) -> None:
        from pydantic_ai import Agent
        from pydantic_ai.capabilities import CompactionThreshold
        from pydantic_ai.messages import ModelResponse, TextPart
        from pydantic_ai.models.function import FunctionModel
        from pydantic_ai.usage import RequestUsage
        from pydantic_ai_harness.compaction import ClearToolResults

        async def model(messages: object, info: object) -> ModelResponse:
            return ModelResponse(
                [TextPart("The recorded reply takes this one's place.")], usage=RequestUsage(input_tokens=1)
            )

        super().__init__(inner)
        clear = ClearToolResults(**clearing)
        self._placeholder = clear.placeholder
        self._agent = Agent(
            FunctionModel(model, profile={"context_window": 1_000_000}),
            capabilities=[CompactionThreshold(tokens=tokens), clear],
        )
        self._loop = asyncio.Runner()
        self._history: list[Any] = []
        self._read = 0
        self._tools: dict[str, str] = {}
        self._usage: Json = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        response = super().handle_request(request)
        response.read()
        self._usage = response.json().get("usage", {})  # the threshold goes by the provider's count
        return response

    def close(self) -> None:
        self._loop.close()

    def _manage(self, body: Json) -> Json:
        from pydantic_ai.messages import CompactionPart, ToolReturnPart

        self._history += map(self._converted, body["messages"][self._read :])
        self._read = len(body["messages"])
        self._history = self._loop.run(self._agent.run(message_history=self._history)).all_messages()[:-1]
        parts = [part for message in self._history for part in message.parts]
        notes = [{"type": "text", "text": part.content} for part in parts if isinstance(part, CompactionPart)]
        body["messages"][0]["content"][:0] = notes
        results = (part for part in parts if isinstance(part, ToolReturnPart))
        return _with_results(
            body, {part.tool_call_id: part.content for part in results if part.content == self._placeholder}
        )

    def _converted(self, message: Json) -> Any:
        from pydantic_ai import messages as parts
        from pydantic_ai.usage import RequestUsage

        texts = [block["text"] for block in _blocks(message, "text")]
        if message["role"] == "user":
            results = [
                parts.ToolReturnPart(self._tools[id_], text_of(result["content"]), id_)
                for result in _blocks(message, "tool_result")
                for id_ in [result["tool_use_id"]]
            ]
            said = texts or ([] if results else ["(an image)"])
            return parts.ModelRequest([*results, *map(parts.UserPromptPart, said)])
        calls = _blocks(message, "tool_use")
        self._tools.update((call["id"], call["name"]) for call in calls)
        return parts.ModelResponse(
            [
                *map(parts.TextPart, texts),
                *(parts.ToolCallPart(call["name"], call["input"], call["id"]) for call in calls),
            ],
            usage=RequestUsage(
                input_tokens=context_size(self._usage), output_tokens=self._usage["output_tokens"]
            ),
        )


def _blocks(message: Json, *kinds: str) -> list[Json]:
    return [block for block in message["content"] if block["type"] in kinds]


def _with_results(body: Json, contents: Mapping[str, object]) -> Json:
    for message in body["messages"] if contents else ():
        for result in _blocks(message, "tool_result"):
            result["content"] = contents.get(result["tool_use_id"], result["content"])
    return body
