"""The Chat Completions stream: assembling a reply from it while relaying it."""

from collections.abc import Collection

from refold.wire.dialect import ModelReply, Relay
from refold.wire.message import Json
from refold.wire.openai.chat_reply import PARAGRAPH, all_merged, name_of, to_reply, whole_thinking
from refold.wire.openai.errors import read_error
from refold.wire.sse import Event, encode_event


class _ChatPass:
    """One upstream stream. Only its first choice is assembled."""

    def __init__(self) -> None:
        self.body: Json = {}
        self.deltas: list[Json] = [{"role": "assistant", "content": None}]
        self.texts: list[str] = []
        self.calls: list[Json] = []
        self.client_index: dict[int, int | None] = {}  # by place in `calls`; None for a hidden one
        self.finish_reason: str | None = None
        self.done = False
        self.failed = False
        self.held: list[Event] = []
        self._places: dict[int | None, int] = {}
        self._rest: dict[int, list[Json]] = {}  # of each call, once nothing more need be known of it

    @property
    def hides(self) -> bool:
        return None in self.client_index.values()

    def add(self, choice: Json) -> None:
        delta = {key: value for key, value in (choice.get("delta") or {}).items() if key != "tool_calls"}
        if isinstance(delta.get("content"), str):
            self.texts.append(delta.pop("content"))
        self.deltas += [delta] if delta else []
        self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def add_call(self, fragment: Json, *, shows_all: bool) -> int:
        """Some servers give every call the same index, or none, so a new id also starts a new call."""
        place = self._places.get(fragment.get("index"))
        if place is None or (
            fragment.get("id") and self.calls[place].get("id") not in (None, "", fragment["id"])
        ):
            place = self._places[fragment.get("index")] = len(self.calls)
            self.calls.append({"type": "function"})
        if name_of(fragment) and name_of(fragment) == name_of(self.calls[place]):
            fragment = {**fragment, "function": {**fragment["function"], "name": None}}
        if fragment.get("custom"):
            self.calls[place]["type"] = "custom"
        fragment = {k: v for k, v in fragment.items() if k != "index"}
        names_it = name_of(fragment) or (fragment.get("id") and not self.calls[place].get("id"))
        if (shows_all or place in self.client_index) and not names_it:
            self._rest.setdefault(place, []).append(fragment)
        else:
            self.calls[place] = all_merged([self.calls[place], *self._rest.pop(place, ()), fragment])
        return place

    def reply(self) -> ModelReply:
        message = all_merged(self.deltas)
        message = {**message, "content": "".join(self.texts) or message["content"]}
        if message.get("thinking_blocks"):
            message["thinking_blocks"] = whole_thinking(message["thinking_blocks"])
        calls = [all_merged([call, *self._rest.get(place, ())]) for place, call in enumerate(self.calls)]
        if named := [call for call in calls if name_of(call) or call.get("custom")]:
            message["tool_calls"] = [{"id": "", **call} for call in named]
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return to_reply({**self.body, "object": "chat.completion", "choices": [choice]})


class ChatRelay(Relay):
    def __init__(self, hidden: Collection[str], *, wants_usage: bool) -> None:
        self._hidden = hidden
        self._wants_usage = wants_usage
        self._pass = _ChatPass()
        self._ending: list[Event] = []
        self._identity: Json = {}  # what every chunk of one completion has in common
        self._continues = False
        self._calls_sent = 0
        self._text_sent = False
        self._owes_paragraph = False

    def opens(self, event: Event) -> bool:
        return not event.data.get("error")

    def feed(self, event: Event) -> bytes:
        data, current = event.data, self._pass
        if data.get("error"):
            current.failed = True
            return event.raw
        if not data:
            if event.raw.strip().removeprefix(b"data:").strip() != b"[DONE]":
                return event.raw
            current.done = True
            return self._hold(event)
        current.body |= {key: value for key, value in data.items() if value and key != "obfuscation"}
        if data.get("id") and not self._identity:
            self._identity = {name: data[name] for name in ("id", "created") if name in data}
        choices = data.get("choices") or []
        if not choices and data.get("usage"):
            return self._hold(event) if self._wants_usage else b""
        if not choices or choices[0].get("index"):
            return b"" if self._continues else event.raw
        return self._choice_event(event, choices[0])

    def _choice_event(self, event: Event, choice: Json) -> bytes:
        current, original = self._pass, choice.get("delta") or {}
        current.add(choice)
        delta = self._visible(original)
        says_more = any(value for key, value in delta.items() if key != "role")
        if current.finish_reason and not says_more and len(event.data["choices"]) == 1:
            return self._hold(
                self._with_choice(event, choice | ({} if delta == original else {"delta": delta}))
            )
        if choice.get("finish_reason") and current.hides:  # another pass may follow, so only the end waits
            self._hold(self._with_choice(event, {**choice, "delta": {}, "logprobs": None}))
            return self._with_choice(event, {**choice, "delta": delta, "finish_reason": None}).raw
        if delta == original:
            return self._with_choice(event, choice).raw
        if says_more or delta.get("role"):
            return self._with_choice(event, {**choice, "delta": delta}).raw
        return b""

    def _visible(self, original: Json) -> Json:
        delta = dict(original)
        if self._continues:
            delta.pop("role", None)  # clients would append it to the first one
        if delta.get("content") and isinstance(delta["content"], str):
            if self._owes_paragraph:
                delta["content"] = PARAGRAPH + delta["content"]
            self._text_sent, self._owes_paragraph = True, False
        if fragments := self._visible_calls(original.get("tool_calls") or []):
            delta["tool_calls"] = fragments
        elif original.get("tool_calls"):
            del delta["tool_calls"]
        return delta

    def _visible_calls(self, fragments: list[Json]) -> list[Json]:
        current = self._pass
        places = [current.add_call(fragment, shows_all=not self._hidden) for fragment in fragments]
        if not self._hidden:
            return fragments
        visible = [
            {**fragment, "index": index}
            for fragment, place in zip(fragments, places, strict=True)
            if (index := current.client_index.get(place)) is not None
        ]
        for place in range(len(current.client_index), len(current.calls)):
            call = current.calls[place]
            if not (current.finish_reason or self._is_named(call)):
                break
            if name_of(call) in self._hidden:
                current.client_index[place] = None
            else:
                current.client_index[place] = self._calls_sent
                visible.append({"index": self._calls_sent, **call})
                self._calls_sent += 1
        return visible

    def _is_named(self, call: Json) -> bool:
        """Whether enough of the name has arrived to tell whose call it is."""
        name = name_of(call)
        if call.get("custom") or name in self._hidden or (name and call["function"].get("arguments")):
            return True
        return not any(hidden.startswith(name) for hidden in self._hidden)

    def _with_choice(self, event: Event, choice: Json) -> Event:
        return self._changed(event, choices=[choice, *event.data["choices"][1:]])

    def _changed(self, event: Event, **changes: object) -> Event:
        data = {**event.data, **(self._identity if self._continues else {}), **changes}
        return event if data == event.data else Event(encode_event(data), data)

    def _hold(self, event: Event) -> bytes:
        self._pass.held.append(self._changed(event) if event.data else event)
        return b""

    def end_pass(self) -> tuple[ModelReply, bool]:
        ended, self._pass = self._pass, _ChatPass()
        self._ending = ended.held
        self._continues, self._owes_paragraph = bool(self._identity or ended.body), self._text_sent
        return ended.reply(), bool(ended.finish_reason or ended.done) and not ended.failed

    def finish(self, shown: ModelReply | None) -> bytes:
        return b"".join((self._agreeing(event, shown) if shown else event).raw for event in self._ending)

    def _agreeing(self, event: Event, shown: ModelReply) -> Event:
        if event.data.get("usage"):
            event = self._changed(event, usage=shown.usage)
        for choice in (event.data.get("choices") or ())[:1]:
            if choice.get("finish_reason"):
                reason = shown.body["choices"][0]["finish_reason"]
                event = self._with_choice(event, {**choice, "finish_reason": reason})
        return event

    def fail(self, error_body: bytes) -> bytes:
        return encode_event({"error": read_error(error_body)})
