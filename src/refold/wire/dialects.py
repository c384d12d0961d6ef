"""The dialects that refold speaks."""

from collections.abc import Sequence

from refold.wire.anthropic.messages import AnthropicMessages
from refold.wire.dialect import Dialect, Endpoint
from refold.wire.message import Json

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (AnthropicMessages(),)}


def route(path: str) -> tuple[Dialect, Endpoint] | None:
    for dialect in DIALECTS.values():
        if endpoint := dialect.endpoint(path):
            return dialect, endpoint
    return None


def dialect_of(messages: Sequence[Json]) -> Dialect:
    """The dialect of messages that came without a request. Plain text reads the same in all of them."""
    return DIALECTS["anthropic"]
