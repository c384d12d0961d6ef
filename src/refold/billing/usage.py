"""A reply's `usage`, in any dialect, as token counts per pass. Knows nothing of prices."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import msgspec

from refold.errors import InvalidInput
from refold.wire.charges import NO_CHARGES, Charges

_Fields = Mapping[str, Any]

ANSWER_KINDS = ("message", "fallback_message")
UNPRICED_TOOL = "hosted_tool"  # the kind of a pass that has no tokens and no known price
_COUNT_NAMES = frozenset(
    {
        "input_tokens",
        "output_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "prompt_tokens",
        "completion_tokens",
        "iterations",
    }
)


class Tokens(msgspec.Struct, frozen=True):
    """Token counts that do not overlap: `input` is only what was neither read from nor written to a cache."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0  # Anthropic's 1 hour, OpenAI's 12 hours
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_long

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.cache_write_long + other.cache_write_long,
            self.output + other.output,
        )


class Media(msgspec.Struct, frozen=True):
    """The part of a pass's tokens that is not text."""

    audio_input: int = 0
    audio_output: int = 0
    image_input: int = 0
    image_output: int = 0


class Pass(msgspec.Struct, frozen=True):
    """One run of a model. A single reply can bill several: a compaction, an advisor, a server tool loop."""

    kind: str
    model: str
    tokens: Tokens
    web_searches: int = 0
    speed: str | None = None
    service_tier: str | None = None
    regional: bool = False
    file_searches: int = 0
    media: Media | None = None
    is_sum: bool = False  # of a server's tool loop, whose prompts are not reported one by one
    is_free: bool = False  # the model declined before it wrote anything


def passes(usage: object, model: str, charges: Charges = NO_CHARGES) -> list[Pass]:
    """Every billed pass of a reply, in order. `model` serves for those that name none of their own."""
    if not isinstance(model, str) or not model:
        raise InvalidInput(f"model must be a model id such as 'claude-sonnet-5', not {model!r}")
    fields = _usage_fields(usage)
    speed, service_tier = _text(fields, "speed"), _text(fields, "service_tier")
    regional = charges.regional or is_regional(_text(fields, "inference_geo"))
    searches = _count(_nested(fields, "server_tool_use"), "web_search_requests") or charges.web_searches
    iterations, found = _iterations(fields), []
    is_sum = bool(searches or charges.is_loop) and not iterations
    # The top level leaves out compaction and advisors, and repeats the rest: iterations replace it.
    for entry in iterations or [fields]:
        kind = _kind(entry)
        # An advisor is a separate model, which the request's fast mode does not cover.
        pass_speed = None if kind == "advisor_message" else speed
        name, tokens = _text(entry, "model") or model, _tokens(entry)
        found.append(
            Pass(kind, name, tokens, 0, pass_speed, service_tier, regional, 0, _media(entry), is_sum)
        )
    if searches or charges.file_searches:
        # Searches are reported for the whole reply, so they go on the pass that answered.
        answer = max((i for i, each in enumerate(found) if each.kind in ANSWER_KINDS), default=-1)
        found[answer] = msgspec.structs.replace(
            found[answer], web_searches=searches, file_searches=charges.file_searches
        )
    if charges.free_declines:
        _waive(found, charges.free_declines)
    return [*found, Pass(UNPRICED_TOOL, model, Tokens())] if charges.unpriced_tool else found


def is_regional(inference_geo: str | None) -> bool:
    return inference_geo == "us"


def _waive(found: list[Pass], free_declines: Sequence[bool]) -> None:
    """An attempt is a run of passes by one model. A refusal's own token is no output."""
    answers = (index for index, each in enumerate(found) if each.kind in ANSWER_KINDS)
    attempts = [list(run) for _, run in groupby(answers, lambda index: found[index].model)]
    for (first, *later), is_free in zip(attempts, free_declines, strict=False):
        if is_free and not later and found[first].tokens.output <= 1:
            found[first] = msgspec.structs.replace(found[first], is_free=True)


def _media(fields: _Fields) -> Media | None:
    if "prompt_tokens_details" not in fields and "completion_tokens_details" not in fields:
        return None
    sides = _nested(fields, "prompt_tokens_details"), _nested(fields, "completion_tokens_details")
    counts = [_count(side, name) for name in ("audio_tokens", "image_tokens") for side in sides]
    return Media(*counts) if any(counts) else None


def context_size(usage: object) -> int:
    """The size of the prompt that the model last saw. Neither a compaction nor an advisor shows it."""
    fields = _usage_fields(usage)
    for entry in reversed(_iterations(fields)):
        if _kind(entry) in ANSWER_KINDS:
            return _tokens(entry).prompt
    return _tokens(fields).prompt


def _tokens(fields: _Fields) -> Tokens:
    if fields.get("prompt_tokens") is not None or fields.get("completion_tokens") is not None:
        return _chat_tokens(fields)
    if fields.get("input_tokens_details") is not None:
        return _openai_tokens(fields, "input_tokens", "input_tokens_details", "output_tokens")
    return _anthropic_tokens(fields)


def _anthropic_tokens(fields: _Fields) -> Tokens:
    by_lifetime = _nested(fields, "cache_creation")
    long = _count(by_lifetime, "ephemeral_1h_input_tokens")
    if fields.get("cache_creation_input_tokens") is None:
        written = long + _count(by_lifetime, "ephemeral_5m_input_tokens")
    else:
        # A stream updates the total but not its split, so the total wins.
        written = _count(fields, "cache_creation_input_tokens")
        long = min(long, written)
    return Tokens(
        _count(fields, "input_tokens"),
        _count(fields, "cache_read_input_tokens"),
        written - long,
        long,
        _count(fields, "output_tokens"),
    )


def _chat_tokens(fields: _Fields) -> Tokens:
    tokens = _openai_tokens(fields, "prompt_tokens", "prompt_tokens_details", "completion_tokens")
    if not tokens.cache_write + tokens.cache_write_long:  # LiteLLM gives Claude's writes Anthropic's name
        written = min(_count(fields, "cache_creation_input_tokens"), tokens.input)
        tokens = msgspec.structs.replace(tokens, input=tokens.input - written, cache_write=written)
    # Gemini and Grok bill thinking as output, but count it only in the total.
    output = max(tokens.output, _count(fields, "total_tokens") - tokens.prompt if tokens.prompt else 0)
    return msgspec.structs.replace(tokens, output=output)


def _openai_tokens(fields: _Fields, prompt_name: str, details_name: str, output_name: str) -> Tokens:
    details = _nested(fields, details_name)
    by_lifetime = _nested(details, "cache_write_tokens_details")
    read = _count(details, "cached_tokens")
    long = _count(by_lifetime, "ttl_12h_tokens")
    written = max(_count(details, "cache_write_tokens"), long + _count(by_lifetime, "ttl_30m_tokens"))
    fresh = max(0, _count(fields, prompt_name) - read - written)
    return Tokens(fresh, read, written - long, long, _count(fields, output_name))


def _usage_fields(usage: object) -> _Fields:
    fields = _fields(usage, "usage")
    if _COUNT_NAMES.isdisjoint(fields):
        advice = "pass the reply's usage, not the reply" if "usage" in fields else "it has no token counts"
        raise InvalidInput(f"this is not an Anthropic or OpenAI usage: {advice}")
    return fields


def _iterations(fields: _Fields) -> list[_Fields]:
    entries = fields.get("iterations")
    if entries is None:
        return []
    if not isinstance(entries, list | tuple):
        raise InvalidInput(f"usage field iterations must be a list, not {type(entries).__name__}")
    return [_fields(entry, "an entry of iterations") for entry in entries]


def _kind(entry: _Fields) -> str:
    return _text(entry, "type") or "message"


def _fields(value: object, what: str) -> _Fields:
    if type(value) is dict:
        return value
    declared = getattr(value, "__dict__", None)
    # An SDK object keeps the fields that its version does not know apart from the others.
    if extra := getattr(value, "__pydantic_extra__", None):
        return {**(declared or {}), **extra}
    if isinstance(value, Mapping):
        return value
    if isinstance(declared, dict):
        return declared
    raise InvalidInput(f"{what} must be a dict or an SDK object, not {type(value).__name__}")


def _nested(fields: _Fields, name: str) -> _Fields:
    value = fields.get(name)
    return {} if value is None else _fields(value, name)


def _count(fields: _Fields, name: str) -> int:
    value = fields.get(name)
    if value is None:
        return 0
    if type(value) is float and value.is_integer():  # some gateways write 12.0
        value = int(value)
    if type(value) is not int or not 0 <= value < 2**63:
        raise InvalidInput(f"usage field {name} must be a whole number, zero or more, not {value!r}")
    return value


def _text(fields: _Fields, name: str) -> str | None:
    value = fields.get(name)
    if value is None or isinstance(value, str):
        return value
    raise InvalidInput(f"usage field {name} must be a string, not {value!r}")
