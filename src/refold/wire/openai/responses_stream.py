"""The Responses stream: collecting a reply from it while relaying it."""

from collections.abc import Collection

from refold.wire.dialect import ModelReply, Relay
from refold.wire.message import Json
from refold.wire.openai.errors import read_error
from refold.wire.openai.responses_reply import is_hidden, to_reply
from refold.wire.sse import Event, encode_event

_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_WHOLE = ("response.completed", "response.incomplete")
_FAILURES = ("error", "response.failed")
_ITEM_DONE = "response.output_item.done"

ItemKey = int | str


class _ResponsesPass:
    """One upstream stream."""

    def __init__(self) -> None:
        self.response: Json = {}
        self.done: dict[ItemKey, Json] = {}
        self.client_index: dict[ItemKey, int | None] = {}  # None for a hidden item
        self.undecided: list[tuple[ItemKey, Event]] = []  # of reasoning that may lead only to a hidden call
        self.held: list[Event] = []
        self._seen: dict[ItemKey, None] = {}

    def key_of(self, data: Json) -> ItemKey | None:
        """Which item an event is about. Local servers may leave out the index."""
        item = data.get("item") or {}
        key: ItemKey | None = data.get("output_index")
        if key is None:
            key = item.get("id") or data.get("item_id") or item.get("call_id")
        if key is None and item:
            key = f"unnamed {len(self.done)}"
        if key is not None:
            self._seen[key] = None
        return key

    def reply(self) -> ModelReply:
        # Some servers leave the final response's output empty, and others send no items before it.
        output = [self.done[key] for key in self._seen if key in self.done]
        final = self.response.get("output") or []
        return to_reply({**self.response, "output": final if len(final) > len(output) else output})


class ResponsesRelay(Relay):
    def __init__(self, hidden: Collection[str]) -> None:
        self._hidden = hidden
        self._pass = _ResponsesPass()
        self._ended = _ResponsesPass()
        self._opening: Json = {}  # the response as the client first saw it
        self._continues = False
        self._renumbers = False
        self._items_sent = 0
        self._sequence = 0

    def opens(self, event: Event) -> bool:
        return event.data.get("type") not in (*_OPENINGS, *_FAILURES)

    def feed(self, event: Event) -> bytes:
        data, current = event.data, self._pass
        kind = data.get("type")
        if kind in _OPENINGS:
            current.response = dict(data["response"])
            self._opening = self._opening or current.response
            self._renumbers |= self._continues
            return b"" if self._continues else self._send(event)
        if kind in _WHOLE or kind == "response.failed":
            current.response = dict(data["response"])
            current.held.append(event)
            return b""
        if (key := current.key_of(data)) is not None:
            return self._item_event(key, event)
        if current.held:
            current.held.append(event)
            return b""
        self._renumbers |= bool(current.undecided)  # a ping overtakes them
        return self._send(event)

    def _item_event(self, key: ItemKey, event: Event) -> bytes:
        current, item = self._pass, event.data.get("item") or {}
        if event.data["type"] == _ITEM_DONE:
            current.done[key] = item
        if key in current.client_index:
            return self._send_item(current, key, event)
        if is_hidden(item, self._hidden):
            current.client_index[key], self._renumbers = None, True
            return b""
        current.undecided.append((key, event))
        # Only the bare start and end of a reasoning item wait. Its first text lets it go.
        return b"" if self._hidden and item.get("type") == "reasoning" else self._release(current)

    def _release(self, source: _ResponsesPass) -> bytes:
        events, source.undecided = source.undecided, []
        for key, _ in events:
            if key not in source.client_index:
                source.client_index[key] = self._items_sent
                self._items_sent += 1
        return b"".join(self._send_item(source, key, event) for key, event in events)

    def _send_item(self, source: _ResponsesPass, key: ItemKey, event: Event) -> bytes:
        index = source.client_index[key]
        return b"" if index is None else self._send(event, output_index=index)

    def _send(self, event: Event, **changes: object) -> bytes:
        data = event.data
        if self._renumbers:
            changes |= {"sequence_number": self._sequence, "response_id": self._opening.get("id")}
            data = data | {name: value for name, value in changes.items() if name in data}
        if isinstance(data.get("sequence_number"), int):
            self._sequence = data["sequence_number"] + 1
        return event.raw if data == event.data else encode_event(data, data.get("type"))

    def end_pass(self) -> tuple[ModelReply, bool]:
        self._ended, self._pass = self._pass, _ResponsesPass()
        self._continues = bool(self._opening)
        if None in self._ended.client_index.values():
            self._ended.undecided.clear()
        return self._ended.reply(), any(event.data.get("type") in _WHOLE for event in self._ended.held)

    def finish(self, shown: ModelReply | None) -> bytes:
        self._renumbers |= shown is not None
        sent = [self._release(self._ended)]
        identity: Json = {name: self._opening[name] for name in ("id", "created_at") if name in self._opening}
        for event in self._ended.held:
            response: Json = shown.body if shown else event.data.get("response", {})
            sent.append(self._send(event, response={**response, **identity}))
        return b"".join(sent)

    def fail(self, error_body: bytes) -> bytes:
        """As the API does it: the SDKs raise on the first event, and Codex reads only the second."""
        error = read_error(error_body)
        brief = {"code": str(error.get("code") or "server_error"), "message": error["message"]}
        response = {**self._opening, "status": "failed", "error": brief}
        events: list[Json] = [
            {"type": "error", **brief, "param": error.get("param"), "error": error},
            {"type": "response.failed", "response": response},
        ]
        return b"".join(
            encode_event({**data, "sequence_number": number}, data["type"])
            for number, data in enumerate(events, self._sequence)
        )
