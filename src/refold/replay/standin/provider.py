"""The stand-in as an HTTP transport: routing, the record of calls and the framing of replies."""

import itertools
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, get_args

import httpx2
import msgspec

from refold.replay.standin.anthropic import endpoints as anthropic
from refold.replay.standin.errors import BrokenRule, ScriptedResponse
from refold.replay.standin.openai import chat, responses
from refold.replay.standin.script import Call, Dialect, Json, Script, Summarizer
from refold.replay.standin.server import serve
from refold.replay.standin.simulation import Likeness, SimulatedResponse, Simulation


class _Route(NamedTuple):
    path: str
    dialect: Dialect
    endpoint: Callable[[Simulation, Call], SimulatedResponse]
    only_counts: bool = False


_ROUTES = (
    _Route(r"/messages$", "anthropic", anthropic.create),
    _Route(
        r"/messages/count_tokens$|/count-tokens:rawPredict$", "anthropic", anthropic.count, only_counts=True
    ),
    _Route(r"/model/.+/invoke$|/models/[^/]+:(rawPredict|streamRawPredict)$", "anthropic", anthropic.create),
    _Route(r"/chat/completions$", "chat", chat.create),
    _Route(r"/responses$", "responses", responses.create),
    _Route(r"/responses/compact$", "responses", responses.compact),
    _Route(r"/responses/input_tokens$", "responses", responses.count, only_counts=True),
)


class StandIn(Simulation, httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """A provider for tests: it applies the real APIs' rules and answers from `script`.

    `calls` lists the model calls, `counts` the token-counting ones, and `refused` those that broke a rule.

    Settings:

    - `clock` drives the expiry of caches and threads.
    - `window` and `max_images` default to the model's. A body over `max_body` gets a 413.
    - `thinking` opens replies with a signed thinking block, or in Responses a reasoning item.
    - `keep_bodies=False` keeps only the latest request's body, for long runs.
    - A compaction's summary is `summary_tokens` of filler, or what `summarize` makes of the `Call`: a text,
      None for a failure, or an `httpx2.Response`.
    - `like` adds another server's rules to Chat Completions: gemini, deepseek, mistral, cerebras, groq, or
      gateway for Claude behind one. chatgpt streams without a content type.

    For Anthropic, Bedrock and Vertex it simulates the rules of validity, thinking that is bound to its
    prefix, the cache at markers with a look-back of 20 positions, compaction, clearing and threads. For
    OpenAI it simulates the pairing of calls and reasoning, the prefix cache and breakpoints, compaction,
    truncation and stored conversations. Unknown blocks and fields are accepted. Signatures verify without
    state, so one stand-in can continue another's conversation.

    Where it differs from a real provider:

    - Where a provider may either refuse or allow a request, it refuses: a history that opens with an
      assistant message, and thinking under a changed prefix on every Claude model from 5.1.
    - A signature that no stand-in made counts as bound to another conversation.
    - A scripted reply is never cut to `max_tokens`. A summary that is too long for it fails.
    - Adding an image does not invalidate the cache, and a message hidden by `clear_at` is still counted.
    - Clearing keeps no state: above its trigger, each request clears all but the newest tool uses.
    - An OpenAI overflow is always a 400, never an event. A threshold compaction's summary is billed as
      output.
    - Batches, files, WebSockets (426), Bedrock's binary stream and a summary's `tool_changes` are not
      implemented.
    """

    def __init__(
        self,
        script: Script | None = None,
        *,
        clock: Callable[[], float] = time.time,
        window: int | None = None,
        max_body: int = 32 * 1024 * 1024,
        max_images: int | None = None,
        thinking: bool = True,
        keep_bodies: bool = True,
        summary_tokens: int = 3500,
        summarize: Summarizer | None = None,
        like: Likeness | None = None,
    ):
        if like not in (None, *get_args(Likeness)):
            raise ValueError(f"`like` is one of {', '.join(get_args(Likeness))}, not {like!r}")
        super().__init__(clock, window, max_images, thinking, summary_tokens, summarize, like)
        self.script = script
        self.max_body = max_body
        self.keep_bodies = keep_bodies
        self.calls: list[Call] = []
        self.counts: list[Call] = []
        self.refused: list[Call] = []
        self._numbers = itertools.count()
        self._last_answered: Call | None = None
        self._lock = threading.Lock()

    def serve(self) -> AbstractContextManager[str]:
        """Listen on a free loopback port, and give its URL (without `/v1`)."""
        return serve(self)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        return self.handle_request(request)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        path = request.url.path
        if request.headers.get("upgrade", "").lower() == "websocket":
            return httpx2.Response(426)
        if path.endswith("/api/hello"):
            return httpx2.Response(200)
        route = next((route for route in _ROUTES if re.search(route.path, path)), None)
        if route is None or request.method != "POST":
            error = {"type": "not_found_error", "message": f"The stand-in has no {request.method} {path}"}
            return httpx2.Response(404, json={"type": "error", "error": error})
        call = Call(route.dialect, path, request.headers, request.read(), self.clock(), next(self._numbers))
        (self.counts if route.only_counts else self.calls).append(call)
        response = self._respond(route, call)
        call.status = response.status_code
        if not self.keep_bodies:
            self._drop_body_before(call)
        return response

    def _respond(self, route: _Route, call: Call) -> httpx2.Response:
        headers = {"request-id" if call.dialect == "anthropic" else "x-request-id": call.make_id("req")}
        try:
            if len(call.content) > self.max_body:
                raise BrokenRule("Request exceeds the maximum allowed number of bytes.", status=413)
            outcome = route.endpoint(self, call)
        except ScriptedResponse as scripted:
            return scripted.response
        except BrokenRule as refusal:
            call.error = str(refusal)
            self.refused.append(call)
            return httpx2.Response(refusal.status, headers=headers, json=refusal.body(call))
        call.reply, call.usage = outcome.body, outcome.body.get("usage", {})
        if outcome.events is None:
            headers["content-type"] = "application/json"
            return httpx2.Response(200, headers=headers, content=msgspec.json.encode(outcome.body))
        if self.like != "chatgpt":
            headers["content-type"] = "text/event-stream; charset=utf-8"
        return httpx2.Response(200, headers=headers, stream=_EventStream(outcome.events, call.dialect))

    def _drop_body_before(self, call: Call) -> None:
        with self._lock:
            earlier, self._last_answered = self._last_answered, call
        if earlier:
            earlier.drop_body()


class _EventStream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, events: Iterable[Json], dialect: Dialect):
        self._events, self._named = events, dialect != "chat"

    def __iter__(self) -> Iterator[bytes]:
        for event in self._events:
            name = f"event: {event['type']}\n".encode() if self._named else b""
            yield name + b"data: " + msgspec.json.encode(event) + b"\n\n"
        if not self._named:
            yield b"data: [DONE]\n\n"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk
