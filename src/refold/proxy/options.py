"""What a command tells a proxy's engine. It loads quickly, for a command that only starts the proxy."""

import msgspec


class EngineOptions(msgspec.Struct, frozen=True):
    relay: bool = False
    store: str | None = None
    scope: str | None = None
    window: int | None = None
    prices: str | None = None
    embeddings: bool = False
    auto_recall: bool = False
