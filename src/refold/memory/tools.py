"""The model's memory tools: their definitions, which every call pays for, and their answers."""

from typing import Any

from refold.errors import Conflict, InvalidInput, NotFound
from refold.memory import framing, inputs, proposals, writing
from refold.memory.caller import Caller
from refold.memory.hits import as_text
from refold.memory.reading import read_page
from refold.memory.recall import recall
from refold.memory.service import Memory
from refold.store.records import Record
from refold.wire.message import Json, Result, ToolCall, ToolSpec

RECALL_TOKENS = 700
WORTH_REMEMBERING = (
    "Save one self-contained fact for later sessions. The test: would it hurt to lose this if the history "
    "became three sentences now? Not for what the files or memory already hold."
)

_HITS = 12
_NEIGHBOUR_TOKENS = 80
_STRING = {"type": "string"}

RECALL = ToolSpec(
    "refold_recall",
    "Search archived turns and saved memory by `query`, or read one whole by `ref`, before guessing or "
    "redoing work.",
    {"type": "object", "properties": {"query": _STRING, "ref": _STRING, "page": {"type": "integer"}}},
)
REMEMBER = ToolSpec(
    "refold_remember",
    WORTH_REMEMBERING,
    {
        "type": "object",
        "properties": {
            "text": _STRING,
            "kind": {"type": "string", "enum": list(inputs.KINDS)},
            "key": {
                **_STRING,
                "description": "For what can change, e.g. address. Saving it again replaces it",
            },
            "quote": {**_STRING, "description": "The user's or a tool's exact words"},
            "supersedes": {**_STRING, "description": "Id of the record corrected"},
            "reason": _STRING,
        },
        "required": ["text"],
    },
)


def specs(scoped: bool) -> list[ToolSpec]:
    return [RECALL, REMEMBER] if scoped else [RECALL]


def answer(memory: Memory, call: ToolCall, caller: Caller) -> Result:
    """A model's mistake is a failed result. Only the store's failures are raised."""
    try:
        if not isinstance(call.input, dict):
            raise InvalidInput("the input must be a JSON object")
        # Models fill the arguments that they do not need with null or "".
        given = {name: value for name, value in call.input.items() if value not in (None, "")}
        if call.name == RECALL.name:
            return _recall(memory, call.id, given, caller)
        if call.name == REMEMBER.name and caller.scope:
            return Result(call.id, receipt(_remember(memory, given, caller), given.get("quote")))
        raise InvalidInput(f"{call.name} is not available in this session")
    except (InvalidInput, NotFound, Conflict) as error:
        return Result(call.id, str(error), failed=True)


def records_given(result: Result) -> tuple[str, ...]:
    """The records that an answer showed. Add them to those held, so that the session hears of corrections."""
    return framing.records_shown(result.text)


def receipt(record: Record, quote: str | None = None) -> str:
    """What an agent is told of its write."""
    lines = [framing.outcome(record), framing.record_heading(record)]
    if quote and record.source == "agent" and not record.quote and not record.duplicate:
        lines.append("The quoted words do not say this, so it is saved as your own claim.")
    if record.similar:
        lines.append("It may be replacing these. If one no longer holds, supersede it with the same text:")
        lines += [framing.record_block(other, _NEIGHBOUR_TOKENS) for other in record.similar]
    return "\n".join(lines)


def _recall(memory: Memory, call_id: str, given: Json, caller: Caller) -> Result:
    number = _page_number(given.get("page") or 1)
    if "ref" in given:
        page = read_page(memory, caller, given["ref"], number)
        return Result(call_id, page.text, attachments=page.attachments)
    if "query" not in given:
        raise InvalidInput("give a `query` to search for, or a `ref` to read")
    budget = max(min(RECALL_TOKENS, caller.room) - 45, 1)
    hits = recall(
        memory, caller.scope, given["query"], limit=_HITS, page=number, budget=budget, caller=caller
    )
    return Result(call_id, as_text(hits, given["query"], number))


def _page_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 10 else value


def _remember(memory: Memory, given: Json, caller: Caller) -> Record:
    text = writing.storable_text(memory, given.get("text", ""))
    kind, key = given.get("kind"), given.get("key")
    writer = proposals.writer_for(
        memory, caller, text, kind, inputs.check_note(given.get("quote"), "the quote")
    )
    if "supersedes" in given:
        return writing.correct(memory, writer, given["supersedes"], text, kind, given.get("reason"), key=key)
    return writing.remember(memory, writer, text, kind, key=key)
