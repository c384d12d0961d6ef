"""Reading an export as checked rows. Whatever is wrong is named with its line."""

import re
from collections.abc import Iterable, Iterator
from typing import get_args

import msgspec

from refold.errors import InvalidInput
from refold.memory import inputs
from refold.memory.files import check_path
from refold.memory.fingerprints import FINGERPRINT
from refold.memory.scopes import check_scope
from refold.store import records, transfer
from refold.store.records import Author, Source
from refold.store.transfer import Row
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import DIALECTS

_ROWS_PER_BATCH = 200
_BYTES_PER_BATCH = 4_000_000
_CONCEALED = re.compile("(/[0-9a-f]{16})+")
_ENTRY_ID, _RECORD_ID = re.compile("[0-9a-f]{32}"), re.compile("[0-9a-f]{12}")


class _ExportHeader(msgspec.Struct):
    refold: int


class _ExportLine(msgspec.Struct, forbid_unknown_fields=True):
    table: str = ""
    row: Row = {}
    rows: int | None = None


def format_of(first_line: bytes) -> int | None:
    """None if the line does not begin an export."""
    try:
        return msgspec.json.decode(first_line, type=_ExportHeader).refold
    except MALFORMED:
        return None


def batches(lines: Iterable[bytes], name: str) -> Iterator[tuple[str, list[Row]]]:
    """Runs of rows of one table. A file that was cut short raises only after its last run."""
    current, size = "", 0
    batch: list[Row] = []
    for table, row, length in _rows(iter(lines), name):
        if batch and (table != current or len(batch) == _ROWS_PER_BATCH or size > _BYTES_PER_BATCH):
            yield current, batch
            batch, size = [], 0
        batch.append(row)
        current, size = table, size + length
    if batch:
        yield current, batch


def _rows(lines: Iterator[bytes], name: str) -> Iterator[tuple[str, Row, int]]:
    version = format_of(next(lines, b""))
    if version is None:
        raise InvalidInput(f"{name} is not a refold export")
    if not 1 <= version <= transfer.FORMAT:
        raise InvalidInput(f"{name} was written by a newer refold (format {version}); upgrade refold")
    count, expected = 0, None
    for number, text in enumerate(lines, 2):
        if not text.strip():
            continue
        try:
            line = msgspec.json.decode(text, type=_ExportLine)
            if line.rows is not None:
                expected = line.rows
                continue
            row = transfer.from_json(line.table, line.row, version)
            _check(line.table, row)
        except MALFORMED as error:
            raise InvalidInput(f"{name}, line {number}: {str(error)[:200]}") from error
        count += 1
        yield line.table, row, len(text)
    if expected is None:
        raise InvalidInput(f"{name} is cut short: its last line is missing")
    if count != expected:
        raise InvalidInput(f"{name} has {count:,} rows, but its last line says {expected:,}")


def _check(table: str, row: Row) -> None:
    """What the rest of refold takes for granted about a stored row."""
    outlasts_its_scope = table == "tombstones" or (table == "entries" and row["body"] is None)
    if (row["scope"] or table == "records") and not (
        outlasts_its_scope and _CONCEALED.fullmatch(row["scope"])
    ):
        check_scope(row["scope"])
    if "dialect" in row and row["dialect"] not in DIALECTS:
        raise ValueError(f"unknown dialect {row['dialect']!a}")
    if table == "entries":
        if not _ENTRY_ID.fullmatch(row["id"]) or row["id"] == row["parent"]:
            raise ValueError("an entry's id is 32 hex digits, and not its parent's")
        if row["body"] is not None:
            DIALECTS[row["dialect"]].shape(row["body"])
    elif table == "records":
        if not (_RECORD_ID.fullmatch(row["id"]) and _RECORD_ID.fullmatch(row["lineage"])):
            raise ValueError("a record's id is 12 hex digits")
        if row["author"] not in get_args(Author) or row["source"] not in get_args(Source):
            raise ValueError("unknown author or source")
        if row["entry"] is not None and not _ENTRY_ID.fullmatch(row["entry"]):
            raise ValueError("an entry's id is 32 hex digits")
        if row["pinned"] and (row["source"] == "tool" or row["kind"] == inputs.FILE):
            raise ValueError("a record from tool output, or a file, cannot be pinned")
        row["kind"] = inputs.check_kind(row["kind"], (*inputs.KINDS, inputs.FILE))
        row["key"] = inputs.check_key(row["key"])
        inputs.check_tags(records.from_row(row).tags)
        if row["kind"] == inputs.FILE or row["path"] is not None:
            check_path(row["path"])
    elif table == "calls":
        for column in ("view", "decision"):
            msgspec.json.decode(row[column], type=msgspec.Raw)
    elif table == "tombstones":
        of_a_record = row["kind"] == "record" and _RECORD_ID.fullmatch(row["id"])
        of_a_prompt = row["kind"] == "prompt" and FINGERPRINT.fullmatch(row["id"])
        if not (of_a_record or of_a_prompt) and row["kind"] not in ("session", "scope", "text"):
            raise ValueError("a tombstone is that of a record, a session, a scope or a text")
