"""Logs of API responses in any dialect: whole or as stream events, bare or wrapped by what logged them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from refold.errors import InvalidInput
from refold.hosts.logs.lines import Lines, seconds, value_of
from refold.hosts.logs.transcript import Json
from refold.hosts.logs.usage import Boundary, RecordedUsage, UsageLog, recorded_passes

_WRAPPERS = ("response", "body", "result", "message", "extra", "messages", "responses")
_TIMES = ("timestamp", "created", "created_at", "time")
_DEEPEST = 6


def recognises(line: Json) -> bool:
    return line.get("type") == "response.created" or any(_replies(line, {}))


def stream_events(lines: Lines) -> Iterator[object]:
    """The data of server-sent events."""
    return (value_of(line[5:]) for line in lines if line.startswith(b"data:"))


def read_usage(path: Path, values: Iterable[object]) -> UsageLog:
    log = UsageLog(path, "responses", has_history=False)
    found: dict[object, list[RecordedUsage | Boundary]] = {}
    key: object = None
    last: Json = {}
    for value in values:
        for reply in _replies(value, {}):
            if reply.get("type") == "message_delta":  # it updates the counts that the stream opened with
                counts = {name: count for name, count in reply["usage"].items() if count is not None}
                last = {**last, "usage": {**last.get("usage", {}), **counts}}
            else:
                key = _text(reply, "id") or len(found)
                last = {"model": last.get("model")} | reply  # a compaction's reply names no model
            try:
                found[key] = _events(last)
            except InvalidInput:
                log.broken_lines += 1
    log.events = [event for events in found.values() for event in events]
    log.in_order = not any(map(_shrinks, pairwise(log.events)))
    return log


def _replies(value: object, around: Json, depth: int = 0) -> Iterator[Json]:
    """The objects that report a usage, each with the model and the time that stood around it."""
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for inner in value:
            yield from _replies(inner, around, depth + 1)
    elif isinstance(value, dict):
        request = value.get("request")
        request = request.get("body", request) if isinstance(request, dict) else None
        own = {
            "model": _text(value, "model") or (isinstance(request, dict) and _text(request, "model")),
            "time": next(filter(None, map(seconds, map(value.get, _TIMES))), None),
        }
        around = around | {name: known for name, known in own.items() if known}
        if isinstance(value.get("usage"), dict) and any("token" in name for name in value["usage"]):
            yield value | around
        else:
            for name in _WRAPPERS:
                inner = value.get(name)
                if name in ("body", "response") and isinstance(inner, str):
                    inner = value_of(inner.encode())
                yield from _replies(inner, around, depth + 1)


def _events(reply: Json) -> list[RecordedUsage | Boundary]:
    response_id, time = _text(reply, "id"), seconds(reply.get("time"))
    events: list[RecordedUsage | Boundary] = []
    for usage in recorded_passes(reply["usage"], response_id, _text(reply, "model"), time):
        usage.service_tier = usage.service_tier or _text(reply, "service_tier")
        if reply.get("object") == "response.compaction":
            usage.kind = "compaction"
        events.append(usage)
        if usage.kind == "compaction" or _compacted_within(reply):
            events.append(Boundary(usage.id, time, usage.prompt, trigger="provider", prompt="logged"))
    return events


def _compacted_within(reply: Json) -> bool:
    """OpenAI can compact during a response, and then reports one usage for both."""
    output = reply.get("output")
    items = output if isinstance(output, list) else ()
    return any(isinstance(item, dict) and item.get("type") == "compaction" for item in items)


def _shrinks(pair: tuple[RecordedUsage | Boundary, RecordedUsage | Boundary]) -> bool:
    """One conversation only grows, until it is compacted."""
    before, after = pair
    if isinstance(before, Boundary) or isinstance(after, Boundary):
        return False
    return before.kind == after.kind == "message" and after.prompt <= before.prompt


def _text(fields: Json, name: str) -> str | None:
    value = fields.get(name)
    return value if isinstance(value, str) else None
