"""What refold needs from an API format. Nothing outside this package knows a format's field names."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import msgspec

from refold.wire.charges import NO_CHARGES, Charges
from refold.wire.history import EncodedHistory
from refold.wire.images import is_large
from refold.wire.message import (
    Attachment,
    Json,
    Message,
    P,
    Result,
    Summary,
    Text,
    Thinking,
    ToolCall,
    ToolSpec,
)
from refold.wire.profiles import Profile
from refold.wire.shape import UNSIGNED, Shape
from refold.wire.size import message_tokens
from refold.wire.sse import Event

Endpoint = Literal["generate", "count"]
ToolChoice = Literal["auto", "any", "named", "none"]
Raw = msgspec.Raw

# What reading JSON of an unexpected shape raises. msgspec's errors are ValueErrors.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, RecursionError)

canonical = msgspec.json.Encoder(order="sorted").encode
split_object = msgspec.json.Decoder(dict[str, Raw]).decode
split_list = msgspec.json.Decoder(list[Raw]).decode


class Preamble(msgspec.Struct, frozen=True):
    """The system prompt and the client's tools: sent with every request, and no part of its identity."""

    body: bytes  # a JSON object of request fields, without cache markers
    digest: str
    tokens: int
    tool_names: frozenset[str]
    markers: tuple[str, ...] = ()
    marked: tuple[tuple[str, int], ...] = ()  # for each marker, the digest and the tokens of all up to it


class CacheMarks(msgspec.Struct, frozen=True):
    """Where a request has the provider cache it, each place with its lifetime in seconds."""

    preamble: list[tuple[str, int, int]]  # a digest and tokens, as in `Preamble.marked`, and the lifetime
    messages: dict[int, int]  # by position


class OwnCompaction(msgspec.Struct, frozen=True):
    """How a client has asked the provider to compact. Without a trigger, it asks for that now."""

    trigger: int | None = None
    instructions: str = ""


class Compaction(msgspec.Struct, frozen=True):
    """A way in which refold can have the provider compact."""

    name: str
    keeps_thinking: bool = False  # of the turns after the summary
    least_tokens: int = 0


class SideCall(msgspec.Struct, frozen=True):
    """A request of refold's own, to the client's upstream."""

    purpose: str
    content: bytes
    headers: Json  # to set
    path_suffix: str = ""


class Request(msgspec.Struct, frozen=True):
    fields: dict[str, Raw]  # everything but the history
    history: EncodedHistory
    preamble: Preamble
    model: str
    stream: bool = False
    structured: bool = False  # the reply's text must match a schema
    lead: Sequence[Raw] = ()  # instructions that the format keeps at the front of the history
    remote_history: bool = False  # the provider holds the earlier turns
    continues: str = ""  # the id of the stored response or conversation that it goes on from
    in_conversation: bool = False  # later requests go on from the same id
    is_stored: bool = False  # a later request may go on from its response's id
    compacts_itself: OwnCompaction | None = None
    can_drop_thinking: bool = False
    manual_thinking: bool = False
    long_cache: bool = False  # the client has asked for the longer cache lifetime
    tool_choice: ToolChoice = "auto"
    takes_hidden_turns: bool = True  # false if the reply cannot be continued, as with several choices

    @property
    def forces_call(self) -> bool:
        return self.tool_choice in ("any", "named")

    @property
    def may_call_added_tools(self) -> bool:
        return self.tool_choice in ("auto", "any")


class Piece(msgspec.Struct, frozen=True, gc=False):
    """One encoded message of a window."""

    raw: bytes | Raw
    shape: Shape


class Window(msgspec.Struct, frozen=True):
    pieces: list[Piece]
    tools: Sequence[ToolSpec] = ()
    checkpoint_length: int = 0  # how many of the pieces are the checkpoint
    folded_length: int = 0  # likewise, with the part that each fold rewrites
    recurs: bool = False  # the prefix has been seen before, so caching it should pay
    read_again: int | None = None  # how many of the pieces are, if a fold will come before the rest is
    pauses: bool = False  # the session outlasts the short cache between calls
    altered: bool = False  # the pieces differ from the client's history
    drop_stale_thinking: bool = False
    opens_with_summary: bool = False  # one that refold had the provider write
    question: Piece | None = None  # asked after the pieces, and never cached
    profile: Profile = Profile()
    extras: bool = True  # fields and cache markers may be added


class ModelReply(msgspec.Struct):
    messages: list[Json]  # as a client sends them back
    usage: Json
    body: Json
    awaits_results: bool = False
    finished: bool = False  # the model ended its turn of its own accord


class DecodedReply(msgspec.Struct, frozen=True):
    """A reply with its messages read, once, for all who need them."""

    reply: ModelReply
    messages: list[Message]
    pieces: list[Piece]

    def of(self, kind: type[P]) -> list[P]:
        return [part for message in self.messages for part in message.of(kind)]


class Refusal(msgspec.Struct, frozen=True):
    """An upstream error that a different window may cure."""

    kind: Literal["too_long", "too_large", "too_many_images", "stale_thinking"]
    tokens: int | None = None
    limit: int | None = None


class Relay(ABC):
    """Joins the streams of several upstream passes into one for the client, hiding refold's calls."""

    def opens(self, event: Event) -> bool:
        """Whether the event shows that the provider has accepted the request."""
        return True

    def reports_error(self, event: Event) -> bool:
        return bool(event.data.get("error")) or event.data.get("type") in ("error", "response.failed")

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """What to send on now. The events that end a pass are held back for `finish`."""

    @abstractmethod
    def end_pass(self) -> tuple[ModelReply, bool]:
        """The pass as upstream gave it, and whether it arrived whole. The next event opens a new pass."""

    @abstractmethod
    def finish(self, shown: ModelReply | None) -> bytes:
        """The held events, made to agree with the reply that the client is to end up with."""

    @abstractmethod
    def fail(self, error_body: bytes) -> bytes:
        """An error response as a stream event, for when the client already has its 200."""


class Dialect(ABC):
    name: str
    provider: str  # whose API it is, as OpenTelemetry names them
    history_field = "messages"
    has_hour_cache = False  # `Window.pauses` keeps what lasts cached for an hour
    cited_result_mark = ""  # found in the JSON of each message that has `result_stubs`
    compactions: Sequence[Compaction] = ()  # the best first

    # Requests

    @abstractmethod
    def endpoint(self, path: str) -> Endpoint | None: ...

    @abstractmethod
    def parse(self, content: bytes, path: str) -> Request:
        """Split a body without decoding its history. Raises one of `MALFORMED`."""

    def ask_for_history(self, request: Request) -> tuple[int, bytes] | None:
        """For a request without its history, the error that makes the client send all of it."""
        return None

    @abstractmethod
    def render(self, request: Request, window: Window, headers: Mapping[str, str]) -> tuple[bytes, Json]:
        """The upstream body, and the headers to set."""

    def with_history(self, request: Request, history: Sequence[bytes | Raw]) -> bytes:
        """The client's body with these messages for its own, and nothing added."""
        return msgspec.json.encode(
            {**request.fields, self.history_field: [*request.lead, *map(Raw, history)]}
        )

    def continued(self, request: Request, response_id: str, results: Sequence[Json]) -> Request:
        """Going on from another stored response, and with these results before its own input."""
        raise NotImplementedError(f"{self.name} stores no responses")

    def following(self, request: Request, reply: ModelReply) -> Request:
        """With what a further pass has to carry over from this reply."""
        return request

    def compaction_call(
        self,
        method: Compaction,
        request: Request,
        window: Window,
        headers: Mapping[str, str],
        instructions: str,
    ) -> SideCall | None:
        """A request for a summary of the whole window, by one of `compactions`."""
        return None

    def compacted(self, reply: ModelReply) -> list[Json]:
        """The messages that take the place of what a compaction call summarised."""
        summaries = [summary for message in reply.messages for summary in self.read(message).of(Summary)]
        return [self.summary_turn(summary) for summary in summaries[-1:]]

    # Messages

    @abstractmethod
    def read(self, message: Json) -> Message: ...

    @abstractmethod
    def essence(self, message: Json) -> Any:
        """What identifies a message: without thinking, cache markers, nulls and optional echoes.

        None for a message that is only thinking, which a client may leave out.
        """

    def markers(self, message: Json) -> tuple[str, ...]:
        return ()

    def unmarked(self, message: Json) -> Json:
        return message

    @abstractmethod
    def user_turn(self, parts: Sequence[Text | Attachment]) -> Json: ...

    @abstractmethod
    def appended(self, message: Json, text: str, *, to_result: bool) -> Json | None:
        """A copy of a user's turn that ends with `text`, within its last result if `to_result` allows.

        None if the message has no place for it.
        """

    @abstractmethod
    def instructions(self, originals: Sequence[Json]) -> list[Json]:
        """System messages from folded turns, to stand between a user turn and a reply."""

    @abstractmethod
    def calls(self, calls: Sequence[ToolCall]) -> list[Json]: ...

    @abstractmethod
    def results(self, results: Sequence[Result]) -> list[Json]: ...

    @abstractmethod
    def summary_turn(self, summary: Summary) -> Json:
        """A provider's compaction as the first message of a window."""

    @abstractmethod
    def without_thinking(self, message: Json) -> Json | None:
        """None if nothing is left."""

    @abstractmethod
    def rewrite(self, message: Json, change: Callable[[str], str], *, attachments: bool = True) -> Json:
        """A copy with `change` applied to its texts, results and input strings; its structure stays.

        Without `attachments`, each image or document becomes a text that names its kind.
        """

    @abstractmethod
    def with_results(self, message: Json, texts: Mapping[str, str]) -> Json:
        """A copy in which the result of each call id has this text, in place of all the text that it had."""

    def citable_stub(self, attachment: Attachment, text: str) -> Attachment | None:
        """If replies cite this document by its number, a small one to hold its place once it is folded."""
        return None

    def result_stubs(self, message: Json, text: str) -> list[Attachment]:
        """Likewise for each search result in a message. These are numbered apart from documents."""
        return []

    # Replies

    @abstractmethod
    def reply(self, content: bytes) -> ModelReply: ...

    @abstractmethod
    def shown(self, passes: Sequence[ModelReply], hidden: Collection[str]) -> ModelReply:
        """One reply with the content of all passes but the calls to `hidden`, and the last one's usage."""

    @abstractmethod
    def relay(self, request: Request, hidden: Collection[str]) -> Relay: ...

    def billed(self, reply: ModelReply) -> Json:
        """The reply's usage, with whatever else of the reply bears on its price."""
        return reply.usage

    def charges(self, request: Request, reply: ModelReply) -> Charges:
        return NO_CHARGES

    def retention(self, request: Request, reply: ModelReply) -> int:
        """How long the provider caches the whole prompt, in seconds, if either names a time; otherwise 0."""
        return 0

    def cache_marks(self, request: Request, window: Window) -> CacheMarks | None:
        """Those of the request that `render` gives. None if the dialect has no markers."""
        return None

    @abstractmethod
    def refusal(self, status: int, content: bytes) -> Refusal | None: ...

    @abstractmethod
    def error(self, status: int, message: str) -> bytes: ...

    # The same for every dialect

    def shape(self, raw: bytes | Raw) -> Shape:
        original = msgspec.json.decode(raw, type=dict)
        return self.shape_of(original, self.read(original), len(raw))

    def shape_of(self, original: Json, message: Message, size: int) -> Shape:
        results, attachments = message.of(Result), message.attachments
        thinking = message.of(Thinking)
        signatures = "".join(part.signature for part in thinking)
        essence = self.essence(original)
        return Shape(
            digest=hashlib.sha256(canonical([original if essence is None else essence])).digest(),
            incidental=essence is None,
            role=message.role,
            tokens=message_tokens(message),
            size=size,
            images=sum(not attachment.text for attachment in attachments),
            opens=tuple(call.id for call in message.of(ToolCall)),
            closes=tuple(result.call_id for result in results if not result.running),
            leaves_running=tuple(result.call_id for result in results if result.running),
            seal=hashlib.sha256(signatures.encode()).hexdigest()[:16]
            if signatures
            else UNSIGNED * bool(thinking),
            markers=self.markers(original),
            has_summary=bool(message.of(Summary)),
            has_large_image=any(map(is_large, attachments)),
            takes_marker=bool(original.get("content")) and not message.expires,
        )

    def reply_turn(self, text: str) -> Json:
        """A reply of refold's own, where the roles have to alternate."""
        return self.user_turn([Text(text)]) | {"role": "assistant"}

    def piece(self, message: Json) -> Piece:
        raw = msgspec.json.encode(message)
        return Piece(raw, self.shape_of(message, self.read(message), len(raw)))

    def decoded(self, reply: ModelReply) -> DecodedReply:
        """Raises one of `MALFORMED`."""
        decoded = DecodedReply(reply, [self.read(original) for original in reply.messages], [])
        for original, message in zip(reply.messages, decoded.messages, strict=True):
            raw = msgspec.json.encode(original)
            decoded.pieces.append(Piece(raw, self.shape_of(original, message, len(raw))))
        msgspec.convert([(call.id, call.name) for call in decoded.of(ToolCall)], list[tuple[str, str]])
        return decoded


def field(fields: Mapping[str, Raw], name: str, default: Any = None) -> Any:
    value = msgspec.json.decode(fields[name]) if name in fields else None
    return default if value is None else value


def with_fields(request: Request, **changes: Any) -> Request:
    encoded = {name: Raw(msgspec.json.encode(value)) for name, value in changes.items()}
    return msgspec.structs.replace(request, fields=request.fields | encoded)


def thinking_type(fields: Mapping[str, Raw]) -> object:
    thinking = field(fields, "thinking")
    return thinking.get("type") if isinstance(thinking, dict) else None


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return value
