"""What a file says that its session was charged for. Nothing here knows any one file format."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from refold.billing.usage import Media, passes
from refold.hosts.authorship import as_first_prompt
from refold.hosts.logs.transcript import Json

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

_PROMPT_KEPT = 600  # characters; more than is shown, so that a credential in that is whole when it is masked


class RecordedUsage(msgspec.Struct, gc=False, array_like=True, tag=0):
    """One pass of a model, as the log has it. `input` excludes both kinds of cached token."""

    id: str | None  # the same wherever this pass is logged again
    model: str | None
    time: float | None
    input: int
    cache_read: int
    cache_write: int
    output: int
    cache_write_long: int = 0  # the part of `cache_write` kept for an hour
    agent: str = ""  # the subagent whose context it ran in
    rewound: bool = False
    unlogged_output: int = 0  # an estimate, where `output` is only the count at the start of the stream
    kind: str = "message"  # or the type of an iteration, or "unlogged" if every count is an estimate
    speed: str | None = None
    service_tier: str | None = None
    web_searches: int = 0
    dollars: float | None = None  # where refold itself recorded the price
    regional: bool = False
    has_media: bool = False  # some of its tokens do not cost what text does

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Boundary(msgspec.Struct, gc=False, array_like=True, tag=1):
    """A compaction, at its place among the passes."""

    id: str | None  # that of the transcript's `HostCompaction`
    time: float | None
    tokens_before: int | None
    summary_length: int | None = None
    trigger: str | None = None
    agent: str = ""
    # An unlogged pass sends either the "same" prompt once more, or a "new" one that misses the cache.
    prompt: Literal["same", "new", "logged"] = "same"


class Delegation(msgspec.Struct, gc=False):
    """A finished subagent, of which its parent's log keeps only this much."""

    last: RecordedUsage
    tool_calls: int


class UsageLog(msgspec.Struct):
    path: Path
    format: str
    events: list[RecordedUsage | Boundary] = []
    delegations: list[Delegation] = []
    subagent: bool = False  # the whole file is a subagent's
    in_order: bool = True  # false where calls of several conversations may be mixed
    has_history: bool = True
    broken_lines: int = 0
    label: str | None = None  # the host's id for the session
    parent: str | None = None  # the label of the session whose passes it may begin by repeating
    ids_are_relative: bool = False  # a pass's id is unique only among a session and its forks
    folder: str | None = None  # where the agent worked
    project: str | None = None  # the host's own name for that, which need not be readable
    prompt: str = ""  # the start of what the user typed first

    def note_prompt(self, typed: Iterable[str]) -> None:
        self.prompt = self.prompt or as_first_prompt(" ".join(typed).strip())[:_PROMPT_KEPT]

    @property
    def usage(self) -> list[RecordedUsage]:
        return [event for event in self.events if isinstance(event, RecordedUsage)]


def _with_numbers(value: Any, name: str = "") -> Any:
    """Some loggers write every count as text."""
    if isinstance(value, dict):
        return {key: _with_numbers(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    is_count = isinstance(value, str) and name.endswith("tokens") and value.isdecimal() and len(value) < 19
    return int(value) if is_count else value


def recorded_passes(
    usage: Json, response_id: str | None, model: str | None, time: float | None
) -> list[RecordedUsage]:
    """Every pass of a provider's `usage`. Raises `InvalidInput` if it is none."""
    return [
        RecordedUsage(
            id=f"{response_id}/{number}" if number and response_id else response_id,
            model=each.model if each.model != "?" else None,
            time=time,
            input=each.tokens.input,
            cache_read=each.tokens.cache_read,
            cache_write=each.tokens.cache_write + each.tokens.cache_write_long,
            output=each.tokens.output,
            cache_write_long=each.tokens.cache_write_long,
            kind="message" if each.kind == "fallback_message" else each.kind,
            speed=each.speed,
            service_tier=each.service_tier,
            web_searches=each.web_searches,
            regional=each.regional,
            has_media=bool(each.media and each.media != Media(image_input=each.media.image_input)),
        )
        for number, each in enumerate(passes(_with_numbers(usage), model or "?"))
    ]
