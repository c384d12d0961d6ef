"""A stand-in model provider that validates, caches, bills and streams, and answers from a script.

It shares no code with `refold.wire`, or it could not catch that package's mistakes.
"""

from refold.replay.standin.provider import StandIn
from refold.replay.standin.script import Call, Reply, tool_call
from refold.replay.standin.tokens import count_tokens

__all__ = ["Call", "Reply", "StandIn", "count_tokens", "tool_call"]
