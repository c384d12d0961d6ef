"""The managers that refold is measured against. Each is a transport around another, for one session."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import httpx2
import msgspec

from refold.hosts.logs.transcript import Json
from refold.replay.clients import MARKER
from refold.wire.size import encoded_tokens

Clock = Callable[[], float]
Manager = Callable[[httpx2.BaseTransport, Clock], httpx2.BaseTransport]

CHARACTERS_PER_TOKEN = 3
COMPACTION_TRIGGER = 150_000
SUMMARY_TOKENS = 3_500
SUMMARY_REQUEST = "[compaction] Summarise the conversation so far."
CLEARING_TRIGGER = 100_000
CLEARED = "[cleared]"
_RESULTS_KEPT = 3
_SMALLEST_BATCH = 20_000  # tokens; each batch breaks the cache


def filler(tokens: int) -> str:
    """Text of this size that holds nothing a score looks for."""
    return ("and so on " * tokens)[: tokens * CHARACTERS_PER_TOKEN]


def unmanaged(inner: httpx2.BaseTransport, clock: Clock) -> httpx2.BaseTransport:
    return inner


def compaction(trigger: int = COMPACTION_TRIGGER) -> Manager:
    """At the trigger, replace the whole history by a summary that is written on the warm cache."""
    return partial(_Compaction, trigger)


def clearing(trigger: int = CLEARING_TRIGGER) -> Manager:
    """Past the trigger, clear all but the last three tool results, whenever that frees 20,000 tokens."""
    return partial(_Clearing, trigger)


class _Rewriter(httpx2.BaseTransport, ABC):
    """Sends `self._head` in place of the history's first `self._replaced` entries."""

    def __init__(self, trigger: int, inner: httpx2.BaseTransport, clock: Clock) -> None:
        self._trigger = trigger
        self._inner = inner
        self._head: list[msgspec.Raw] = []
        self._replaced = 0
        self._last_tokens = self._last_estimate = 0

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        fields = msgspec.json.decode(request.read(), type=dict[str, msgspec.Raw])
        name = "input" if "input" in fields else "messages"
        history = msgspec.json.decode(fields[name], type=list[msgspec.Raw])

        def body(entries: list[msgspec.Raw]) -> bytes:
            return msgspec.json.encode({**fields, name: entries})

        def send(content: bytes) -> httpx2.Response:
            headers = {key: value for key, value in request.headers.items() if key != "content-length"}
            response = self._inner.handle_request(
                httpx2.Request(request.method, request.url, headers=headers, content=content)
            )
            response.read()
            return response

        window = self._head + history[self._replaced :]
        content = body(window)
        estimate = encoded_tokens(content)
        if self._last_tokens + estimate - self._last_estimate > self._trigger:
            shrunk = self._shrink(window, lambda entries: send(body(entries)))
            if shrunk is not None:
                self._head, self._replaced = [_raw(_unmarked(entry)) for entry in shrunk], len(history)
                content = body([_raw(entry) for entry in shrunk])
                estimate = encoded_tokens(content)
        response = send(content)
        if response.status_code == 200:
            self._last_tokens, self._last_estimate = _prompt_tokens(response.json()["usage"]), estimate
        return response

    @abstractmethod
    def _shrink(
        self, window: list[msgspec.Raw], send: Callable[[list[msgspec.Raw]], httpx2.Response]
    ) -> list[Json] | None:
        """A smaller window, or None to leave it as it is."""


class _Compaction(_Rewriter):
    def _shrink(
        self, window: list[msgspec.Raw], send: Callable[[list[msgspec.Raw]], httpx2.Response]
    ) -> list[Json] | None:
        first, last = msgspec.json.decode(window[0]), msgspec.json.decode(window[-1])
        response = send([*window, _raw({"role": "user", "content": SUMMARY_REQUEST})])
        if response.status_code != 200:
            return None
        summary = _reply_text(response.json())
        if last != _unmarked(last):
            return [{"role": "user", "content": [{"type": "text", "text": summary, "cache_control": MARKER}]}]
        return [*([first] if first.get("role") == "system" else []), {"role": "user", "content": summary}]


class _Clearing(_Rewriter):
    def _shrink(
        self, window: list[msgspec.Raw], send: Callable[[list[msgspec.Raw]], httpx2.Response]
    ) -> list[Json] | None:
        entries: list[Json] = [msgspec.json.decode(entry) for entry in window]
        results = [result for entry in entries for result in _results(entry)][:-_RESULTS_KEPT]
        uncleared = [holder[key] for holder, key in results if holder[key] != CLEARED]
        if encoded_tokens(msgspec.json.encode(uncleared)) < _SMALLEST_BATCH:
            return None
        for holder, key in results:
            holder[key] = CLEARED
        # Some models bind thinking to the prefix that has just changed.
        for entry in entries:
            if entry.get("role") == "assistant" and isinstance(entry.get("content"), list):
                entry["content"] = [block for block in entry["content"] if block["type"] != "thinking"]
        return entries


def _results(entry: Json) -> list[tuple[Json, str]]:
    """Each tool result in an entry, as the object that holds it and its key there."""
    if entry.get("role") == "tool":
        return [(entry, "content")]
    if str(entry.get("type")).endswith("_call_output"):
        return [(entry, "output")]
    blocks = entry["content"] if isinstance(entry.get("content"), list) else []
    return [(block, "content") for block in blocks if block["type"] == "tool_result"]


def _raw(entry: Json) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(entry))


def _unmarked(entry: Json) -> Json:
    if not isinstance(entry.get("content"), list):
        return entry
    blocks = [{key: block[key] for key in block if key != "cache_control"} for block in entry["content"]]
    return {**entry, "content": blocks}


def _prompt_tokens(usage: Json) -> int:
    parts = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return sum(usage.get(part) or 0 for part in parts)


def _reply_text(response: Json) -> str:
    if "choices" in response:
        return str(response["choices"][0]["message"]["content"])
    last = (response.get("content") or response["output"][-1]["content"])[-1]
    return str(last["text"])
