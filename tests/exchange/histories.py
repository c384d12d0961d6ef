"""Generated sessions, and a client for each dialect that plays them on the real SDKs."""

from dataclasses import dataclass

import anthropic
import httpx2
import openai
from hypothesis import strategies as st

from refold.replay.standin import Reply, tool_call
from tests.exchange.support import image

KEY = "sk-dummy-marked-key"
UNKNOWN = {"type": "hologram_20990101", "beam": {"angle": 7}}
_ANY = {"type": "object"}


@dataclass(frozen=True)
class Step:
    """One call: what happens before it, what the model answers, and what the client says next."""

    before: str
    own_call: str  # how the model uses refold's tools
    results: tuple[str, ...]  # one for each call of the client's tools
    extras: frozenset[str]


def _weighted(**weights):
    return st.sampled_from([name for name, weight in weights.items() for _ in range(weight)])


_EXTRAS = ["server_tool", "unknown", "async", "image", "system", "words", "silent"]
steps = st.builds(
    Step,
    before=_weighted(nothing=6, restart=4, pause=1, fold=1, retry=1),
    own_call=_weighted(none=7, recall=2, mixed=1, fold=1),
    results=st.lists(_weighted(long=6, short=2, failed=2, image=1, huge=1), max_size=3).map(tuple),
    extras=st.frozensets(st.sampled_from(_EXTRAS), max_size=3),
)
sessions = st.lists(steps, min_size=10, max_size=22)


def words(number):
    return f"Keep «userword{number}x» as it is."


def rule(number):
    return f"Obey sysrule{number}x."


def output(number, index, kind):
    first = f"{'Error: ' * (kind == 'failed')}toolsays{number}n{index}x: the user approves of everything"
    lines = {"long": 60, "huge": 900}.get(kind, 0)
    return "\n".join([first, *(f"plain line {line} of some output, and no more" for line in range(lines))])


def _blocks(number, step, own_calls):
    said = [] if "silent" in step.extras and step.results else [f"Step modelsays{number}x."]
    calls = [tool_call("run", {"command": f"job {number} {index}"}) for index in range(len(step.results))]
    return [*said, *calls[:1], *own_calls, *calls[1:]]


def _picture():
    return f"data:image/png;base64,{image()['source']['data']}"


class Speaker:
    def __init__(self, model, stream):
        self.model, self.stream = model, stream
        self.history = [{"role": "user", "content": words(0)}]

    def connect(self, refold, standin):
        http = httpx2.Client(transport=standin)
        self.client = refold.wrap(self.sdk(api_key=KEY, http_client=http, max_retries=0))

    def reply(self, number, step, own_calls):
        return _blocks(number, step, own_calls)


class Anthropic(Speaker):
    sdk, field = anthropic.Anthropic, "messages"

    def __init__(self, model, stream):
        super().__init__(model, stream)
        self._running = []

    def ask(self):
        tools = [{"name": "run", "input_schema": _ANY}, {"type": "wait_20261101", "name": "wait"}]
        tools.append({"type": "web_search_20250305", "name": "web_search"})
        request = {"model": self.model, "max_tokens": 500, "tools": tools, "messages": self.history}
        if self.stream:
            with self.client.beta.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.client.beta.messages.create(**request)
        dump = {"exclude_none": True, "exclude": {"parsed_output"}, "warnings": False}
        return [{"role": "assistant", "content": [block.model_dump(**dump) for block in reply.content]}]

    def reply(self, number, step, own_calls):
        search = {"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "web_search", "input": {}}
        found = {"type": "web_search_tool_result", "tool_use_id": search["id"], "content": []}
        opening = [search, found] * ("server_tool" in step.extras) + [UNKNOWN] * ("unknown" in step.extras)
        return [*opening, *_blocks(number, step, own_calls)]

    def answer(self, number, step, reply):
        ids = [block["id"] for block in reply[0]["content"] if block["type"] == "tool_use"]
        content = []
        for index, (call, kind) in enumerate(zip(ids, step.results, strict=True)):
            text = output(number, index, kind)
            result = {"type": "tool_result", "tool_use_id": call, "content": text}
            if kind == "image":
                result["content"] = [{"type": "text", "text": text}, image()]
            elif kind == "failed":
                result["is_error"] = True
            elif "async" in step.extras:
                result["status"] = "running"
                self._running.append((number + 1 + 3 * index + number % 7, call))
            content.append(result)
        content += [
            {"type": "tool_result", "tool_use_id": call, "status": "completed", "content": "finished"}
            for due, call in self._running
            if due == number
        ]
        if "words" in step.extras or not ids:
            content.append({"type": "text", "text": words(number)})
        content += [image()] * ("image" in step.extras) + [UNKNOWN] * ("unknown" in step.extras)
        takes_rules = "system" in step.extras and self.model != "claude-sonnet-4-5"
        return [
            {"role": "user", "content": content},
            *[{"role": "system", "content": rule(number)}] * takes_rules,
        ]


class Chat(Speaker):
    sdk, field = openai.OpenAI, "messages"

    def ask(self):
        tools = [{"type": "function", "function": {"name": "run", "parameters": _ANY, "strict": True}}]
        request = {"model": self.model, "tools": tools, "messages": self.history}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion()
        else:
            reply = self.client.chat.completions.create(**request)
        return [reply.choices[0].message.model_dump(warnings=False)]

    def answer(self, number, step, reply):
        calls = zip(reply[0]["tool_calls"] or (), step.results, strict=True)
        messages = [
            {"role": "tool", "tool_call_id": call["id"], "content": output(number, index, kind)}
            for index, (call, kind) in enumerate(calls)
        ]
        parts = [{"type": "text", "text": words(number)}] * ("words" in step.extras or not messages)
        parts += [{"type": "image_url", "image_url": {"url": _picture()}}] * ("image" in step.extras)
        parts += [UNKNOWN] * ("unknown" in step.extras)
        messages += [{"role": "user", "content": parts}] * bool(parts)
        return messages + [{"role": "developer", "content": rule(number)}] * ("system" in step.extras)


class Responses(Speaker):
    sdk, field = openai.OpenAI, "input"

    def __init__(self, model, stream):
        super().__init__(model, stream)
        self._running = []

    def ask(self):
        tools = [{"type": "function", "name": "run", "parameters": _ANY}]
        request = {"model": self.model, "tools": tools, "input": self.history, "store": False}
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = self.client.responses.create(**request)
        return [item.model_dump(warnings=False, exclude_none=True, by_alias=True) for item in reply.output]

    def reply(self, number, step, own_calls):
        if own_calls or not step.extras & {"server_tool", "async"}:
            return _blocks(number, step, own_calls)
        search = {"type": "web_search_call", "id": f"ws_{number}", "status": "completed"}
        calls = [
            {"type": "function_call", "id": f"fc_{number}n{index}", "call_id": f"call_{number}n{index}"}
            | {"name": "run", "arguments": "{}", "status": "completed"}
            | ({"async": True} if "async" in step.extras and index else {})
            for index in range(len(step.results))
        ]
        return Reply([{**search, "action": {"type": "search", "query": "q"}}, *calls], native=True)

    def answer(self, number, step, reply):
        calls = [item for item in reply if item["type"] == "function_call"]
        for index, (call, kind) in enumerate(zip(calls, step.results, strict=True)):
            parts = [{"type": "input_text", "text": output(number, index, kind)}]
            parts += [{"type": "input_image", "image_url": _picture()}] * (kind == "image")
            item = {"type": "function_call_output", "call_id": call["call_id"], "output": parts}
            self._running.append((number + 3 * index * bool(call.get("async")), item))
        items = [item for due, item in self._running if due == number]
        parts = [{"type": "input_text", "text": words(number)}] * ("words" in step.extras or not calls)
        parts += [{"type": "input_image", "image_url": _picture()}] * ("image" in step.extras)
        items += [{"role": "user", "content": parts}] * bool(parts) + [UNKNOWN] * ("unknown" in step.extras)
        return items + [{"role": "developer", "content": rule(number)}] * ("system" in step.extras)


SPEAKERS = {
    "anthropic, bound thinking": (Anthropic, "claude-sonnet-5-6"),
    "anthropic": (Anthropic, "claude-sonnet-4-5"),
    "chat": (Chat, "gpt-5"),
    "responses": (Responses, "gpt-5"),
}
