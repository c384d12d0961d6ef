"""What a script sees and what it answers with. Nothing here knows a provider's rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import httpx2
import msgspec
from xxhash import xxh3_64_hexdigest

Json = dict[str, Any]
Dialect = Literal["anthropic", "chat", "responses"]


@dataclass(eq=False)
class Call:
    """One request. `status`, `error`, `usage` and `reply` are filled in once it is answered."""

    dialect: Dialect
    path: str
    headers: httpx2.Headers = field(repr=False)
    content: bytes = field(repr=False)
    at: float
    number: int = 0
    status: int = 0
    error: str | None = None
    usage: Json = field(default_factory=dict)
    prompt_tokens: int = 0
    reply: Json | None = field(default=None, repr=False)

    @cached_property
    def body(self) -> Json:
        if not self.content:
            raise ValueError("this call has no body: it was empty, or dropped by keep_bodies=False")
        return msgspec.json.decode(self.content, type=Json)

    def drop_body(self) -> None:
        self.content = b""
        self.__dict__.pop("body", None)

    def make_id(self, prefix: str, index: int = 0) -> str:
        """An id that repeats from run to run, but not when a new stand-in takes over a conversation."""
        return f"{prefix}_{self._fingerprint}{self.number:06x}{index:02x}"

    @cached_property
    def _fingerprint(self) -> str:
        return xxh3_64_hexdigest(self.content)


@dataclass(frozen=True)
class Reply:
    """Anthropic blocks, translated for the dialect that asked; with `native`, that dialect's own content."""

    content: str | Json | Sequence[str | Json]
    stop_reason: str | None = None
    native: bool = False
    output_tokens: int | None = None

    def blocks(self, call: Call, id_prefix: str) -> list[Json]:
        parts = [self.content] if isinstance(self.content, str | dict) else self.content
        blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
        return [
            {**block, "id": call.make_id(id_prefix, index)}
            if block.get("type") == "tool_use" and not block.get("id")
            else block
            for index, block in enumerate(blocks)
        ]


Answer = Reply | str | Json | Sequence[str | Json] | httpx2.Response
Script = Callable[[Call], Answer] | Iterable[Answer]
Summarizer = Callable[[Call], str | httpx2.Response | None]


def tool_call(name: str, input: Any, id: str | None = None) -> Json:
    """A `tool_use` block. Without an id it gets a new one each time it is sent."""
    return {"type": "tool_use", **({"id": id} if id else {}), "name": name, "input": input}
