"""Importing Markdown files, or an export's records, into one scope."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from refold.errors import InvalidInput
from refold.hosts.logs.folders import encodable, host_folders
from refold.memory.export_reader import batches
from refold.memory.scopes import checkout_of, readable_scopes
from refold.memory.service import Memory
from refold.memory.sharing import notes_file, records_file
from refold.memory.sharing.merging import FILE_TAG, Merged, SharedRecord, merge, retire_others, shared_records
from refold.store import records

_MOST_BYTES = 2_000_000


def import_markdown(memory: Memory, scope: str, files: Mapping[str, Path]) -> Merged:
    """`files` are by the name that the user gave. All are read first, so a bad one changes nothing."""
    read = [_read(path, name) for name, path in files.items()]
    merged = Merged(scope)
    for notes_name, shared in read:
        merge(memory, merged, shared)
        if notes_name:
            retire_others(memory, merged, notes_name, shared)
    return merged


def records_from_elsewhere(
    lines: Iterable[bytes], name: str, scope: str
) -> tuple[list[SharedRecord], int] | None:
    """An export's current records, and how many messages it has. None if it lies within `scope` as it is."""
    scopes: set[str] = set()
    stored: list[records.Record] = []
    entries = 0
    for table, rows in batches(lines, name):
        scopes |= {row["scope"] for row in rows}
        stored += map(records.from_row, rows) if table == "records" else ()
        entries += len(rows) * (table == "entries")
    if all(scope in readable_scopes(each) for each in scopes):
        return None
    if len(homes := sorted({record.scope for record in stored})) > 1:
        raise InvalidInput(
            f"{name} has records of {len(homes)} scopes, such as {homes[0]} and {homes[1]}, which "
            "--scope would mix. Export one of them, or import without --scope."
        )
    return shared_records(stored), entries


def _read(path: Path, name: str) -> tuple[str | None, list[SharedRecord]]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InvalidInput(f"{name} is larger than {_MOST_BYTES:,} bytes")
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{name} is not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise InvalidInput(f"{name} is not UTF-8 text; save it as UTF-8")
    if text.lstrip().startswith(records_file.MARK):
        return None, records_file.read(text.lstrip(), name)
    if text.startswith(("# Records of ", "# Session ")):
        raise InvalidInput(f"{name} was exported for reading; `refold export --records` writes one to import")
    path = path.absolute()
    by_agent = any(path.is_relative_to(folder) for folder in host_folders())
    roots = ((checkout_of(Path.cwd()), ""), (Path.home(), "~/"))
    short = next(
        (sign + path.relative_to(root).as_posix() for root, sign in roots if path.is_relative_to(root)), path
    )
    shared = notes_file.read(text, encodable(short), by_agent=by_agent)
    return shared[0].tags[FILE_TAG] if shared else encodable(short), shared
