"""Exports: JSON Lines that `restore` reads back, and Markdown for people."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from refold.errors import InvalidInput
from refold.memory import framing
from refold.memory.masking import holds_secrets, mask, mask_json
from refold.memory.reading import speaker
from refold.memory.service import Memory
from refold.memory.sources import message_of
from refold.store import records, transfer
from refold.store.records import Record
from refold.store.transfer import Row
from refold.wire.chain import ref_of

_NOTES = ("text", "quote", "reason", "key", "tags")
_BATCH_BYTES = 50_000
_MARKUP = re.compile(r"([\\`*_\[\]<>#|])")


def json_lines(memory: Memory, scope: str | None = None, *, verbatim: bool = False) -> Iterator[bytes]:
    """A header, a line for each row, and a count that shows the file to be whole."""
    count = 0
    with memory.database.read() as connection:
        yield _line({"refold": transfer.FORMAT, "verbatim": verbatim})
        rows = transfer.rows(connection, scope)
        for table, row in rows if verbatim else _masked_rows(rows):
            yield _line({"table": table, "row": transfer.to_json(row)})
            count += 1
    yield _line({"rows": count})


def markdown(memory: Memory, scope: str | None = None, *, verbatim: bool = False) -> Iterator[bytes]:
    """Each record with its versions, then each session. Every text is fenced, so none can act as markup."""

    def shown(text: str) -> str:
        return framing.fenced(text if verbatim else mask(text)) + "\n\n"

    with memory.database.read() as connection:
        versions = sorted(records.all_within(connection, scope), key=lambda record: record.scope)
        for home, group in groupby(versions, key=lambda record: record.scope):
            yield f"# Records of {_plain(home)}\n\n".encode()
            for record in _by_lineage(group):
                level = "##" if record.current else "###"
                yield f"{level} {_plain(framing.record_heading(record))}\n\n".encode()
                notes = (
                    ("", record.text),
                    ("Its source says:\n\n", record.quote),
                    ("Why:\n\n", record.reason),
                )
                yield "".join(label + shown(text) for label, text in notes if text).encode()
        rows = transfer.entries_by_session(connection, scope)
        for (home, session), turns in groupby(rows, key=lambda entry: (entry.scope, entry.session)):
            yield f"# Session {_plain(session)}{f' of {_plain(home)}' if home else ''}\n\n".encode()
            for entry in turns:
                if (message := message_of(entry)) and message.text:
                    heading = f"## {ref_of(entry.id)} {speaker(message)}, {framing.minute(entry.at)}"
                    yield f"{heading}\n\n{shown(message.text)}".encode()


WRITERS = {"jsonl": json_lines, "markdown": markdown}


def format_for(path: Path | None, asked: str | None) -> str:
    if asked is not None and asked not in WRITERS:
        raise InvalidInput(f"an export's format is {' or '.join(WRITERS)}")
    return asked or ("markdown" if path and path.suffix.lower() == ".md" else "jsonl")


def save(memory: Memory, lines: Iterable[bytes], path: Path) -> None:
    """Owner-only, and in place only once it is complete."""
    store = memory.database.path
    try:
        path = path.resolve()
        if store and path in (Path(f"{store.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")):
            raise InvalidInput(f"{path} is the store itself; name another file")
        if path.exists() and not path.is_file():
            raise InvalidInput(
                f"{path} is not a regular file; leave the name out to write to standard output"
            )
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(lines)
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from error


def _line(value: Row) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def _masked_rows(rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
    """Most rows hold no secret, and many are cleared in one scan faster than each in its own."""
    for batch in _batches(rows):
        is_clean = not holds_secrets([_texts(row) for _, row in batch])
        yield from batch if is_clean else ((table, _masked(row)) for table, row in batch)


def _batches(rows: Iterable[tuple[str, Row]]) -> Iterator[list[tuple[str, Row]]]:
    batch, size = [], 0
    for table, row in rows:
        batch.append((table, row))
        size += len(row.get("body") or row.get("text") or "") + 100
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _texts(row: Row) -> list[object]:
    notes = [row.get(name) for name in _NOTES]
    try:
        return [*notes, msgspec.json.decode(row.get("body") or b"null")]
    except msgspec.DecodeError:
        return [*notes, row["body"].decode(errors="replace")]


def _masked(row: Row) -> Row:
    masked = {name: mask(row[name]) for name in _NOTES if row.get(name)}
    if row.get("tags"):  # value by value, so that it stays JSON
        masked["tags"] = msgspec.json.encode(mask_json(msgspec.json.decode(row["tags"]))).decode()
    if body := row.get("body"):
        try:
            original = msgspec.json.decode(body)
        except msgspec.DecodeError:
            masked["body"] = mask(body.decode(errors="replace"))
        else:
            if (changed := mask_json(original)) is not original:
                masked["body"] = msgspec.json.encode(changed).decode()
    return row | masked


def _by_lineage(versions: Iterable[Record]) -> Iterator[Record]:
    """The latest version of each record leads."""
    lineages: dict[str, list[Record]] = {}
    for record in versions:
        lineages.setdefault(record.lineage, []).append(record)
    for history in lineages.values():
        yield from sorted(history, key=lambda record: -record.version)


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))
