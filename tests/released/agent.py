"""An agent that speaks each dialect as plain JSON, so that another process can take over its history.

`write.py` runs this on a release's source, so it uses only what the user docs show.
"""

import hashlib
import json
from dataclasses import dataclass, field

import httpx2

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call

CEILING = 16_000

_SYSTEM = "You maintain a parser. " * 160
_READ = {"name": "read", "parameters": {"type": "object"}}
_NOTE = "closed: yes\nsummarisable: yes\nprogress: yes\nstuck: no\nThe lexer is finished."
_PATHS = {"anthropic": "messages", "chat": "chat/completions", "responses": "responses"}
_SETTINGS = {
    "anthropic": {
        "model": "claude-sonnet-5-6",  # which checks that thinking follows the prefix it was written on
        "max_tokens": 2_000,
        "thinking": {"type": "adaptive"},
        "system": _SYSTEM,
        "tools": [{"name": "read", "input_schema": {"type": "object"}}],
    },
    "chat": {"model": "gpt-5", "tools": [{"type": "function", "function": _READ}]},
    "responses": {"model": "gpt-5", "instructions": _SYSTEM, "tools": [{"type": "function", **_READ}]},
}


@dataclass
class Conversation:
    """All that the client keeps."""

    name: str
    dialect: str
    scope: str | None
    way: str = "verbatim"
    history: list = field(default_factory=list)
    now: float = 0.0
    files_read: int = 0

    @property
    def task(self):
        return f"Tidy up the {self.name} parser and keep the public names as they are."

    @property
    def rule(self):
        return f"From now on, never touch the {self.name} lexer."

    @property
    def hint(self):
        return f"the {self.name} hint is marmalade"


class Agent:
    """Each method says what the model is to answer. `windows` has the last request sent for each call."""

    def __init__(self, store, conversation):
        self.conversation, self.windows, self._answers = conversation, [], []
        self.standin = StandIn(self._answer, clock=self._clock, summary_tokens=600)
        policy = Policy(ceiling=CEILING, checkpoint=conversation.way)
        self.rf = Refold(store, conversation.scope, policy, self._clock)
        self._http = httpx2.Client(transport=self.rf.transport(self.standin), base_url="http://127.0.0.1/v1/")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rf.close()

    def _clock(self):
        return self.conversation.now

    def _answer(self, call):
        is_probe = "from the context manager" in json.dumps(messages_of(call.body)[-2:])
        if is_probe and self.conversation.way == "model":
            return _NOTE
        return self._answers.pop(0) if self._answers else "OK"

    def ask(self, *answers):
        """Returns the reply's messages."""
        talk, self._answers = self.conversation, list(answers)
        talk.now += 5
        body = {
            **_SETTINGS[talk.dialect],
            "input" if talk.dialect == "responses" else "messages": talk.history,
        }
        headers = {"x-api-key": "dummy", "anthropic-version": "2023-06-01"}
        response = self._http.post(_PATHS[talk.dialect], json=body, headers=headers)
        assert response.status_code == 200, response.text
        assert not self.standin.refused, self.standin.refused[0].error
        self.windows.append(self.standin.calls[-1].body)
        reply = response.json()
        if talk.dialect == "anthropic":
            said = [{"role": "assistant", "content": reply["content"]}]
        else:
            said = reply["output"] if talk.dialect == "responses" else [reply["choices"][0]["message"]]
        talk.history += said
        return said

    def hear(self, text):
        if self.conversation.history:
            self.ask("Done so far.")
        self.conversation.history.append({"role": "user", "content": text})

    def read(self, *hidden, ending=""):
        """One call of the client's tool, after any `hidden` calls of refold's."""
        talk = self.conversation
        talk.files_read += 1
        text = "\n".join(
            f"plain line {n} of file {talk.files_read}, with nothing else in it" for n in range(70)
        )
        text += f"\n{ending}"
        last = self.ask(*hidden, tool_call("read", {"path": f"part{talk.files_read}.txt"}))[-1]
        if talk.dialect == "anthropic":
            block = {"type": "tool_result", "tool_use_id": last["content"][-1]["id"], "content": text}
            result = {"role": "user", "content": [block]}
        elif talk.dialect == "chat":
            result = {"role": "tool", "tool_call_id": last["tool_calls"][0]["id"], "content": text}
        else:
            result = {"type": "function_call_output", "call_id": last["call_id"], "output": text}
        talk.history.append(result)

    def read_until_a_fold(self):
        before = self._folds()
        for _ in range(60):
            self.read()
            if self._folds() > before:
                return
        raise AssertionError("no fold came")

    def _folds(self):
        return sum(session.folds for session in self.rf.sessions())


def recall(**arguments):
    return tool_call("refold_recall", arguments)


def messages_of(body):
    return bare(body.get("messages") or body["input"])


def bare(value):
    """Without cache markers and empty fields, and with a string for content spelt out as a block."""
    if isinstance(value, list):
        return [bare(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = {**value, "content": [{"type": "text", "text": value["content"]}]}
    return {
        key: bare(item) for key, item in value.items() if key != "cache_control" and item not in (None, [])
    }


def digest(value):
    return hashlib.sha256(json.dumps(bare(value), sort_keys=True).encode()).hexdigest()[:16]
