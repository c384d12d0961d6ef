"""Anthropic's own context management: asking for a compaction, and living with a client that does."""

from collections.abc import Mapping, Sequence

import msgspec

from refold.wire.dialect import Compaction, OwnCompaction, Raw, Window, field
from refold.wire.message import Json

ON_DEMAND = Compaction("on-demand", keeps_thinking=True)
THRESHOLD = Compaction("threshold", least_tokens=55_000)

_ON_DEMAND_BETA, _THRESHOLD_BETA = "compact-2026-09-04", "compact-2026-01-12"
_DEFAULT_TRIGGER, _LOWEST_TRIGGER, _OUT_OF_REACH = 150_000, 50_000, 900_000
_NOT_WITH_COMPACTION = ("context_management", "stop_sequences", "output_format", "stream", "resumption")
_SUMMARY_ROOM = 16_000  # tokens, thinking included


def clients_compaction(fields: Mapping[str, Raw]) -> OwnCompaction | None:
    if (asked := field(fields, "compaction")) is not None:
        return OwnCompaction(None, asked.get("instructions") or "")
    for edit in field(fields, "context_management", {}).get("edits") or ():
        if edit["type"].startswith("compact"):
            trigger = (edit.get("trigger") or {}).get("value") or _DEFAULT_TRIGGER
            return OwnCompaction(int(trigger), edit.get("instructions") or "")
    return None


def compaction_fields(
    method: Compaction, fields: Mapping[str, Raw], instructions: str
) -> tuple[dict[str, Raw], str]:
    """The request's fields, changed to ask for a summary and nothing else; and the beta that this needs."""
    changes: Json = {"max_tokens": max(field(fields, "max_tokens", 0), _SUMMARY_ROOM)}
    if field(fields, "tool_choice", {}).get("type") in ("any", "tool"):
        changes["tool_choice"] = {"type": "auto"}
    if config := field(fields, "output_config"):
        changes["output_config"] = {key: config[key] for key in config.keys() - {"format", "task_budget"}}
    prompt = {"instructions": instructions} if instructions else {}
    if method is ON_DEMAND:
        changes["compaction"] = {"type": "summarize", **prompt}
    else:
        changes["context_management"] = {
            "edits": [_edit(_LOWEST_TRIGGER) | {"pause_after_compaction": True, **prompt}]
        }
    kept = {name: value for name, value in fields.items() if name not in _NOT_WITH_COMPACTION}
    kept |= {name: Raw(msgspec.json.encode(value)) for name, value in changes.items()}
    return kept, _ON_DEMAND_BETA if method is ON_DEMAND else _THRESHOLD_BETA


def adapt(body: Json, fields: Mapping[str, Raw], window: Window) -> list[str]:
    """Make the request's own context management agree with the window. Gives the betas that it then needs."""
    management = field(fields, "context_management", {})
    edits = original = management.get("edits") or []
    if window.tools and window.extras:
        edits = [_sparing(edit, [tool.name for tool in window.tools]) for edit in edits]
    betas = []
    if window.opens_with_summary:
        signed = "signature" in msgspec.json.decode(window.pieces[0].raw)["content"][0]
        betas.append(_ON_DEMAND_BETA if signed else _THRESHOLD_BETA)
        if not signed and clients_compaction(fields) is None:
            edits = [*edits, _edit(_OUT_OF_REACH)]  # so that the block is understood, but never written again
    if edits != original:
        body["context_management"] = {**management, "edits": edits}
    return betas


def _edit(trigger: int) -> Json:
    return {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": trigger}}


def _sparing(edit: Json, tools: Sequence[str]) -> Json:
    """The checkpoint is a tool result, and the provider must not clear it."""
    if not edit["type"].startswith("clear_tool_uses"):
        return edit
    return {**edit, "exclude_tools": [*(edit.get("exclude_tools") or ()), *tools]}
