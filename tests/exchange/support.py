"""An agent on the real Anthropic SDK, wrapped by refold, in front of the stand-in provider."""

import base64
import json
import re
import struct
import zlib

import anthropic
import httpx2

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call
from refold.wire.message import input_text

CHECKS_THINKING = "claude-sonnet-5-6"
IGNORES_THINKING = "claude-sonnet-5"
SMALL = Policy(ceiling=16_000)
TASK = "Tidy up the parser and keep the public names as they are."
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "run", "edit")]
SYSTEM = "You maintain a parser. " * 160
OWN = re.compile(r"refold_(recall|remember|fold)")


def file_text(number, lines=60):
    return "\n".join(
        f"plain line {n} of the file numbered {number}, with nothing else in it" for n in range(lines)
    )


def image(padding=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 56, 56, 8, 0, 0, 0, 0))
    png += chunk(b"tEXt", b"x" * padding) + chunk(b"IEND", b"")
    data = base64.b64encode(png).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def recall(**arguments):
    return tool_call("refold_recall", arguments)


def blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def bare(value):
    """Without cache markers and nulls, and with a string for content spelt out as a block."""
    if isinstance(value, list):
        return [bare(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = {**value, "content": blocks(value)}
    return {key: bare(item) for key, item in value.items() if key != "cache_control" and item is not None}


def section(window, title):
    """The lines under the checkpoint's heading that begins so."""
    found = re.search(rf"^## {title}.*\n((?s:.*?))(?=^## |\}}\]|\Z)", window, re.MULTILINE)
    return found[1] if found else ""


def extends(later, earlier):
    before = bare(earlier["messages"])
    same_tools = bare(later.get("tools")) == bare(earlier.get("tools"))
    return same_tools and bare(later["messages"])[: len(before)] == before


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


class Agent:
    """Keeps its whole history. Each method says what the model is to answer, and makes one call."""

    def __init__(self, store, policy=SMALL, *, model=CHECKS_THINKING, stream=False, provider=(), **options):
        self.clock, self.answers, self.reports = Clock(), [], []
        self.standin = StandIn(self._answer, clock=self.clock, **dict(provider))
        self.settings = {"model": model, "max_tokens": 2_000, "system": SYSTEM, "tools": TOOLS}
        self.settings["thinking"] = {"type": "adaptive"}
        self.history = [{"role": "user", "content": TASK}]
        self.stream, self.files_read, self.side_answer = stream, 0, None
        self._options = {"store": store, "policy": policy, "clock": self.clock, **options}
        self.restart()

    def restart(self, **changes):
        self._options |= changes
        self.refold = Refold(**self._options)
        self.refold.engine.listeners.append(self.reports.append)
        http = httpx2.Client(transport=self.standin)
        self.client = self.refold.wrap(anthropic.Anthropic(api_key="dummy", http_client=http, max_retries=0))

    def _answer(self, call):
        if self.side_answer and "from the context manager" in json.dumps(call.body["messages"][-2:]):
            return self.side_answer(call)
        answer = self.answers.pop(0) if self.answers else "OK"
        return answer(call) if callable(answer) else answer

    def ask(self, *answers, **changes):
        self.answers = list(answers)
        self.clock.now += 5
        request = {key: value for key, value in {**self.settings, **changes}.items() if value is not None}
        if self.stream:
            with self.client.beta.messages.stream(messages=self.history, **request) as stream:
                self.events = list(stream)
                reply = stream.get_final_message()
        else:
            reply = self.client.beta.messages.create(messages=self.history, **request)
        content = [block.model_dump(exclude_none=True, exclude={"parsed_output"}) for block in reply.content]
        self.history.append({"role": "assistant", "content": content})
        return reply

    def give(self, *results, failed=False):
        calls = [block for block in self.history[-1]["content"] if block["type"] == "tool_use"]
        content = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": result, "is_error": failed}
            for call, result in zip(calls, results, strict=True)
        ]
        self.history.append({"role": "user", "content": content})

    def use(self, name, arguments, result, *, failed=False, says=None, **changes):
        self.ask([*filter(None, [says]), tool_call(name, arguments)], **changes)
        self.give(result, failed=failed)

    def hear(self, text, *, after="Done so far."):
        self.ask(after)
        self.history.append({"role": "user", "content": text})

    def work(self, calls=1, **changes):
        for _ in range(calls):
            self.files_read += 1
            self.use("read", {"query": f"part {self.files_read}"}, file_text(self.files_read), **changes)

    def work_through_folds(self, count):
        target = len(self.folds) + count
        for _ in range(70 * count):
            self.work()
            if len(self.folds) == target:
                return
        raise AssertionError(f"no fold came: {self.reports[-1].decision}")

    @property
    def folds(self):
        return [report.decision for report in self.reports if report.decision.fold]

    @property
    def sent(self):
        return self.standin.calls[-1].body

    @property
    def window(self):
        return input_text(self.sent["messages"])

    def said_by(self, role):
        """The plain text that the last request has in one role, tool results aside."""
        messages = (message for message in self.sent["messages"] if message["role"] == role)
        return "\n".join(
            block["text"] for message in messages for block in blocks(message) if "text" in block
        )

    def ref_of(self, text):
        """The ref nearest to where this text first stands in the window."""
        at = self.window.index(text)
        return min(re.finditer(r"\b[0-9a-f]{12}\b", self.window), key=lambda ref: abs(ref.end() - at))[0]
