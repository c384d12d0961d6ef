"""Passes of the ledger, added up by their kind and model."""

from collections.abc import Sequence
from dataclasses import dataclass

from refold.billing.usage import Tokens
from refold.store.ledger import PassRow


@dataclass
class BillLine:
    kind: str
    model: str
    passes: int = 0
    tokens: Tokens = Tokens()  # noqa: RUF009 - it is frozen
    dollars: float | None = 0.0


def bill_of(passes: Sequence[PassRow]) -> list[BillLine]:
    lines: dict[tuple[str, str], BillLine] = {}
    for row in passes:
        line = lines.setdefault((row.kind, row.model), BillLine(row.kind, row.model))
        line.passes += 1
        line.tokens += Tokens(row.input, row.cache_read, row.cache_write, row.cache_write_long, row.output)
        line.dollars = None if line.dollars is None or row.dollars is None else line.dollars + row.dollars
    return list(lines.values())
