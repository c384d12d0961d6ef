"""A small agent that reads files, run through refold against the stand-in provider."""

import httpx2

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call

RULE = "Never touch the billing folder."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
SYSTEM = "You edit code. " * 1_500
DIALECTS = {
    "anthropic": (
        "/v1/messages",
        "messages",
        {
            "model": "claude-sonnet-5",
            "max_tokens": 1_000,
            "system": SYSTEM,
            "cache_control": {"type": "ephemeral"},
            "tools": [{"name": "read", "input_schema": SCHEMA}],
        },
    ),
    "chat": (
        "/v1/chat/completions",
        "messages",
        {
            "model": "gpt-5",
            "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
        },
    ),
    "responses": (
        "/v1/responses",
        "input",
        {
            "model": "gpt-5",
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "instructions": SYSTEM,
            "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
        },
    ),
}


def file_text(number):
    return "\n".join(f"line {line} of file {number} holds value v{number}x{line}" for line in range(100))


def reading(number):
    return tool_call("read", {"path": f"src/file{number}.py"})


class Agent:
    def __init__(self, store, dialect="anthropic", *, opening=RULE, scope=None, policy=None, **settings):
        self.now = 1_800_000_000.0
        self.dialect = dialect
        self.path, self.field, defaults = DIALECTS[dialect]
        self.settings = defaults | settings
        self.history = [{"role": "user", "content": opening}]
        self.answers = []
        self.last_passes = []
        self.standin = StandIn(lambda _: self.answers.pop(0), clock=lambda: self.now)
        self.refold = Refold(store, scope, policy or Policy(ceiling=20_000), clock=lambda: self.now)
        self.database = self.refold.engine.database
        self.client = httpx2.Client(
            transport=self.refold.transport(self.standin), base_url="http://x.invalid"
        )

    def step(self, *answers, result=None, fold=None):
        """One call, which the model answers with `answers`: by default, a read of the next file."""
        self.now += 10
        number = len(self.last_passes)
        self.answers = list(answers) or [reading(number)]
        headers = {"anthropic-version": "2026-10-21"} | ({"x-refold-fold": fold} if fold else {})
        response = self.client.post(
            self.path, json=self.settings | {self.field: self.history}, headers=headers
        )
        self.last_passes.append(self.standin.calls[-1])
        if response.status_code == 200:
            self.history += self._echo(response.json(), result or file_text(number))
        return response

    def run(self, steps, **options):
        for _ in range(steps):
            assert self.step(**options).status_code == 200
        return self

    def _echo(self, reply, text):
        if self.dialect == "chat":
            message = reply["choices"][0]["message"]
            calls = message["tool_calls"]
            return [message, *({"role": "tool", "tool_call_id": c["id"], "content": text} for c in calls)]
        if self.dialect == "responses":
            calls = [item["call_id"] for item in reply["output"] if item["type"] == "function_call"]
            outputs = [{"type": "function_call_output", "call_id": call, "output": text} for call in calls]
            return reply["output"] + outputs
        calls = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call, "content": text} for call in calls]
        return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
