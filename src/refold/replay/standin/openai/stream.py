"""A finished response as the events that would have streamed it."""

from collections.abc import Iterator

from refold.replay.standin.script import Json
from refold.replay.standin.simulation import in_pieces

_STREAMED_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}


def response_events(response: Json) -> Iterator[Json]:
    return ({**event, "sequence_number": number} for number, event in enumerate(_events(response)))


def _events(response: Json) -> Iterator[Json]:
    unfinished = dict.fromkeys(("usage", "completed_at", "incomplete_details"))
    opening = {**response, "status": "in_progress", "output": [], **unfinished}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": _begun(item)}
        place = {"item_id": item.get("id") or f"item_{index}", "output_index": index}
        yield from ({**event, **place} for event in _progress(item))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _begun(item: Json) -> Json:
    kind = item.get("type", "")
    begun = {**item, "status": "in_progress"} if "status" in item else dict(item)
    if kind == "message":
        begun["content"] = []
    elif kind in _STREAMED_FIELDS:
        begun[_STREAMED_FIELDS[kind]] = ""
    elif item.get("encrypted_content"):  # only the finished item's copy may be sent back
        begun["encrypted_content"] = item["encrypted_content"][:8]
    return begun


def _progress(item: Json) -> Iterator[Json]:
    kind = item.get("type", "")
    if kind == "message":
        for index, part in enumerate(item["content"]):
            yield from ({**event, "content_index": index} for event in _part_events(part))
    elif field := _STREAMED_FIELDS.get(kind):
        name = f"response.{kind}_{field}"
        yield from ({"type": f"{name}.delta", "delta": piece} for piece in in_pieces(item[field]))
        yield {"type": f"{name}.done", field: item[field]}
    elif kind == "compaction":
        yield {"type": "response.compaction.compacting"}


def _part_events(part: Json) -> Iterator[Json]:
    is_text = part.get("type") == "output_text"
    yield {"type": "response.content_part.added", "part": {**part, "text": ""} if is_text else part}
    if is_text:
        for piece in in_pieces(part["text"]):
            yield {"type": "response.output_text.delta", "delta": piece, "logprobs": []}
        yield {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
    yield {"type": "response.content_part.done", "part": part}
