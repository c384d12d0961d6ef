"""An agent loop on the OpenAI SDK, and a gate that refuses what the stand-in behind it would take."""

import json

import httpx2
import openai

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call
from tests.exchange.support import SYSTEM, TASK, Clock, file_text

PINNED = "Prices are in euros."
READ = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}


def refusal(message="Nee, zo niet.", status=400):
    return httpx2.Response(status, json={"error": {"message": message}})


class Gate(httpx2.BaseTransport):
    """`rule` takes a body, and gives a response to refuse it with, True for the usual one, or nothing."""

    def __init__(self, standin, rule=lambda body: None):
        self.standin, self.rule = standin, rule
        self.sent, self.refused = [], []

    def handle_request(self, request):
        self.sent.append(body := json.loads(request.read()))
        if not (refused := self.rule(body)):
            return self.standin.handle_request(request)
        self.refused.append(body)
        return refusal() if refused is True else refused


def has_made_up_calls(body):
    return '_id": "refold_' in json.dumps(body)


def has_own_tools(body):
    return "refold_" in json.dumps(body.get("tools"))


def is_folded(body):
    return not str(body["messages"][1]["content"]).startswith(TASK)


def longer_than(tokens):
    return lambda body: len(json.dumps(body)) > 3 * tokens


class Loop:
    """Reads a file at each call, and hears from its user at every seventh."""

    def __init__(self, store, rule=lambda body: None, *, model="local", like=None, pinned=False, **options):
        self.clock, self.answers, self.reports = Clock(), [], []
        self.standin = StandIn(self._answer, clock=self.clock, like=like)
        self.gate = Gate(self.standin, rule)
        self.settings = {"model": model, "tools": [READ]}
        self.stream, self._host = options.pop("stream", False), options.pop("host", "server.invalid")
        self._options = {"store": store, "clock": self.clock, "policy": Policy(ceiling=12_000), **options}
        self._options["scope"] = "shop" if pinned else None
        self.restart()
        self.begin()
        if pinned:
            self.refold.remember(PINNED, pin=True)

    def restart(self):
        self.refold = Refold(**self._options)
        self.refold.engine.listeners.append(self.reports.append)
        http, url = httpx2.Client(transport=self.gate), f"http://{self._host}/v1"
        sdk = openai.OpenAI(api_key="dummy", base_url=url, max_retries=0, http_client=http)
        self.client = self.refold.wrap(sdk)

    def begin(self):
        self.history = [{"role": "system", "content": SYSTEM}]
        self.history.append({"role": "user", "content": f"{TASK} ({len(self.reports)})"})

    def _answer(self, call):
        if self.answers:
            return self.answers.pop(0)
        return [tool_call("read", {"part": len(self.reports)})] if (len(self.reports) + 1) % 7 else "Done."

    def work(self, calls=1, **changes):
        for _ in range(calls):
            self.clock.now += 5
            request = {**self.settings, "messages": self.history, **changes}
            if self.stream:
                with self.client.chat.completions.stream(**request) as stream:
                    reply = stream.get_final_completion().choices[0].message
            else:
                reply = self.client.chat.completions.create(**request).choices[0].message
            self.history.append(reply.model_dump(exclude_none=True, warnings=False))
            for call in reply.tool_calls or ():
                self.history.append({"role": "tool", "tool_call_id": call.id, "content": file_text(call.id)})
            if not reply.tool_calls:
                self.history.append({"role": "user", "content": f"Go on from {len(self.history)}."})

    def forget(self, word):
        self.refold.forget(self.refold.recall(word)[0].ref)

    @property
    def folds(self):
        return sum(report.decision.fold for report in self.reports)

    @property
    def ledger(self):
        calls = (call for session in self.refold.sessions() for call in self.refold.calls(session.id))
        return [row for call in calls for row in call.passes]
