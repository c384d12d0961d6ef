"""Compaction blocks in a history, and the pass that writes one on demand."""

from refold.replay.standin.anthropic.blocks import FAILED_COMPACTION, SentMessage
from refold.replay.standin.anthropic.caching import bill_input
from refold.replay.standin.anthropic.edits import Compact, Edit
from refold.replay.standin.anthropic.request import MessagesRequest
from refold.replay.standin.anthropic.seals import SummarySeal, fingerprint, sign
from refold.replay.standin.anthropic.thinking import Binding
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.script import Call, Json
from refold.replay.standin.simulation import Simulation
from refold.replay.standin.tokens import count_tokens

ON_DEMAND_BETA = "compact-2026-09-04"
MAX_INSTRUCTIONS = 16_384


def start_at_summary(request: MessagesRequest, edits: list[Edit]) -> int:
    """Leave out what the last compaction block replaces, and give the number of messages that went."""
    found = [
        (index, block)
        for index, message in enumerate(request.messages)
        for block in message.blocks
        if block.kind in ("compaction", FAILED_COMPACTION)
    ]
    if not found:
        return 0
    summaries = [(index, block) for index, block in found if block.kind == "compaction"]
    if any(block.seal for _, block in summaries):
        _check_signed_block(request, edits, len(summaries))
    index, last = summaries[-1] if summaries else (0, None)
    messages = request.messages[index:]
    if last:
        messages[0] = SentMessage(messages[0].role, messages[0].blocks[messages[0].blocks.index(last) :])
    request.messages = messages if len(found) == len(summaries) else _without_failures(messages)
    return index


def check_on_demand(request: MessagesRequest) -> None:
    body = request.body
    if body.compaction is None:
        return
    request.require_beta(ON_DEMAND_BETA, "compaction")
    if body.compaction.get("type") != "summarize":
        raise BrokenRule("compaction.type: Input should be 'summarize'")
    if not request.model.compacts:
        raise BrokenRule("compaction: not supported on this model")
    if len(str(body.compaction.get("instructions") or "")) > MAX_INSTRUCTIONS:
        raise BrokenRule(f"compaction.instructions: at most {MAX_INSTRUCTIONS} characters are allowed")
    conflicts = {
        "context_management": body.context_management is not None,
        "stop_sequences": body.stop_sequences,
        "output_config.format": (body.output_config or {}).get("format"),
        "a forced tool_choice": (body.tool_choice or {}).get("type") in ("any", "tool"),
        "task_budget.remaining": _has_remaining_budget(request),
    }
    if conflict := next((name for name, present in conflicts.items() if present), None):
        raise BrokenRule(f"compaction: cannot be used with {conflict}")
    if all(block.kind == "compaction" for message in request.messages for block in message.blocks):
        raise BrokenRule("compaction: there is nothing to summarize", code="compaction_nothing_to_summarize")
    if any(block.kind == "tool_use" for block in request.messages[-1].blocks):
        raise BrokenRule(
            "compaction: the last turn has an unanswered tool call", code="compaction_incomplete_turn"
        )


def summarize_on_demand(
    simulation: Simulation, call: Call, request: MessagesRequest, binding: Binding
) -> Json:
    """The summary as a message's content and stop reason, with the one pass that it took."""
    summary, usage = run_summary_pass(simulation, call, request)
    limit = request.body.max_tokens or 0
    if not summary or usage["output_tokens"] > limit:
        usage["output_tokens"] = min(limit, usage["output_tokens"])
        return {"content": [], "stop_reason": "max_tokens" if summary else "end_turn", "passes": [usage]}
    prefix = binding.prefix if request.model.binds_thinking else 0
    seal = SummarySeal(fingerprint(summary), binding.head, prefix, request.messages[-1].role)
    block = {"type": "compaction", "content": summary, "signature": sign(seal)}
    return {"content": [block], "stop_reason": "compaction", "passes": [usage]}


def run_summary_pass(simulation: Simulation, call: Call, request: MessagesRequest) -> tuple[str | None, Json]:
    summary = simulation.summary(call) or None
    usage = bill_input(request, simulation.cache, call.at)
    return summary, {"type": "compaction", **usage, "output_tokens": count_tokens(summary)}


def _check_signed_block(request: MessagesRequest, edits: list[Edit], summaries: int) -> None:
    request.require_beta(ON_DEMAND_BETA, "a signed `compaction` block")
    if summaries > 1:
        raise BrokenRule(
            "messages: only one `compaction` block is allowed", code="compaction_block_ambiguous"
        )
    if not any(block.kind == "compaction" for block in request.messages[0].blocks[:1]):
        raise BrokenRule(
            "messages: the `compaction` block must come first", code="compaction_block_misplaced"
        )
    if any(isinstance(edit, Compact) for edit in edits) or _has_remaining_budget(request):
        raise BrokenRule(
            "`compact_20260112` and `task_budget.remaining` cannot follow a signed `compaction` block"
        )


def _has_remaining_budget(request: MessagesRequest) -> bool:
    budget = (request.body.output_config or {}).get("task_budget")
    return isinstance(budget, dict) and budget.get("remaining") is not None


def _without_failures(messages: list[SentMessage]) -> list[SentMessage]:
    kept = []
    for message in messages:
        blocks = tuple(block for block in message.blocks if block.kind != FAILED_COMPACTION)
        if blocks or not message.blocks:
            kept.append(SentMessage(message.role, blocks))
    return kept
