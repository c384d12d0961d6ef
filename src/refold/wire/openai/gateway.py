"""Claude behind a Chat Completions gateway, which passes on the cache markers of messages and their parts."""

import msgspec

from refold.wire.anthropic import caching
from refold.wire.anthropic.blocks import blocks_of, unmarked
from refold.wire.dialect import Raw, Request, Window
from refold.wire.message import Json


def lifetimes(message: Json) -> tuple[str, ...]:
    content = message.get("content")
    return caching.lifetimes([*(content if isinstance(content, list) else ()), message])


def without_markers(message: Json) -> Json:
    return unmarked(caching.without_markers(message))


def plan_markers(request: Request, window: Window) -> caching.Plan:
    """The client's own markers stay as they are."""
    plan = caching.plan_markers(request, window)
    return caching.Plan() if plan.remove or plan.lengthen_preamble else plan


def marked_messages(request: Request, window: Window) -> list[Raw | Json]:
    """The leading instructions and the window."""
    plan, lead = plan_markers(request, window), list[Raw | Json](request.lead)
    if plan.preamble and request.lead:
        last = msgspec.json.decode(request.lead[-1])
        lead[-1] = {**last, "content": caching.with_marker(blocks_of(last.get("content")), plan.preamble)}
    return [*lead, *caching.marked_messages(window.pieces, plan)]
