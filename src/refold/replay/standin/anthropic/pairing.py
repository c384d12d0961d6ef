"""Calls and their results: the client's tools, async tools and the server's own."""

from refold.replay.standin.anthropic.blocks import SentBlock
from refold.replay.standin.anthropic.request import Tools
from refold.replay.standin.errors import BrokenRule

SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def is_server_result(kind: str) -> bool:
    return kind.endswith("_tool_result")


def check_pairing(turns: list[tuple[str, tuple[SentBlock, ...]]], tools: Tools) -> None:
    seen: set[str] = set()
    waiting: set[str] = set()
    running: set[str] = set()
    on_server: dict[str, SentBlock] = {}
    for index, (role, blocks) in enumerate(turns):
        if role == "assistant":
            for block in blocks:
                kind = block.kind
                if kind == "thinking" or kind == "text":
                    continue
                if kind == "tool_use" or kind in SERVER_CALLS:
                    if block.call_id in seen:
                        raise BrokenRule(f"messages.{index}: `tool_use` ids must be unique: {block.call_id}")
                    seen.add(block.call_id)
                    if kind == "tool_use":
                        waiting.add(block.call_id)
                    else:
                        on_server[block.call_id] = block
                elif is_server_result(kind) and not on_server.pop(block.call_id, None):
                    raise _orphan(index, block, "server_tool_use")
            continue
        only_results = True
        for block in blocks:
            if block.kind != "tool_result":
                only_results = False
                continue
            if not only_results:
                raise _unanswered(index - 1, waiting) if waiting else _misplaced(index)
            if block.call_id in waiting:
                waiting.remove(block.call_id)
            elif block.call_id in running:
                running.remove(block.call_id)
            else:
                raise _orphan(index, block, "tool_use")
            if block.status == "running":
                if not tools.can_wait:
                    raise BrokenRule(f"messages.{index}: a `running` result requires the `wait` tool")
                running.add(block.call_id)
        if waiting:
            raise _unanswered(index - 1, waiting)
        if on_server and not only_results:
            call = next(iter(on_server.values()))
            raise BrokenRule(
                f"messages.{index - 1}: `{call.name}` tool use with id `{call.call_id}` was found"
                " without a corresponding result block"
            )
    if waiting:
        raise _unanswered(len(turns) - 1, waiting)
    for call in on_server.values():
        if call.kind == "server_tool_use" and not any(name in call.name for name in tools.names):
            raise BrokenRule(f"tools: `{call.name}` has a pending call, so it must stay declared")


def _unanswered(index: int, ids: set[str]) -> BrokenRule:
    return BrokenRule(
        f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after:"
        f" {', '.join(sorted(ids))}."
    )


def _misplaced(index: int) -> BrokenRule:
    return BrokenRule(f"messages.{index}: `tool_result` blocks must come before any other content")


def _orphan(index: int, block: SentBlock, call_kind: str) -> BrokenRule:
    return BrokenRule(
        f"messages.{index}: unexpected `tool_use_id` found in `{block.kind}` blocks: {block.call_id}."
        f" Each must answer a `{call_kind}` block that is still waiting for its result."
    )
