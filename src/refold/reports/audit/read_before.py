"""What was read from each log, kept so that a later audit reads only the files that have changed."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from refold.errors import InvalidInput
from refold.hosts.logs.databases import reader_of_database
from refold.reports.audit.workers import Workers

Result = TypeVar("Result")

_PACKAGE = Path(__file__).parents[2]
_Stamp = tuple[int, int, int]


class _Kept(msgspec.Struct):
    code: int
    files: dict[bytes, tuple[_Stamp, bytes]] = {}  # by absolute path


class ReadBefore(Generic[Result]):
    """A `file` of None keeps nothing. The cache only saves work, so one that fails is done without."""

    def __init__(self, file: Path | None, read: Callable[[Path], Result], shape: Any) -> None:
        self._file, self._read = file, read
        self._decode = msgspec.msgpack.Decoder(shape, dec_hook=lambda _, name: Path(os.fsdecode(name))).decode
        self._kept = _Kept(_code_version() if file else 0)
        with suppress(OSError, msgspec.DecodeError):
            kept = msgspec.msgpack.decode(file.read_bytes() if file else b"", type=_Kept)
            self._kept = kept if kept.code == self._kept.code else self._kept

    def map(
        self, sizes: Mapping[Path, int], jobs: int | None
    ) -> Iterator[tuple[Path, Result | InvalidInput]]:
        """Each file's result or refusal, in order."""
        files = self._kept.files
        # Taken before the reading, so that a file which grows meanwhile is read again next time.
        stamps = {path: (name := os.fsencode(path.absolute()), _stamp(name)) for path in sizes}
        changed = {
            path: sizes[path] for path, (name, now) in stamps.items() if files.get(name, (None,))[0] != now
        }
        before = dict(files)
        with Workers(sum(changed.values()), jobs if changed else 1) as workers:
            fresh = workers.map(partial(_encoded, self._read), changed)
            for path, (name, stamp) in stamps.items():
                result = next(fresh)[1] if path in changed else files[name][1]
                if self._file and isinstance(result, bytes):
                    files[name] = stamp, result
                yield path, self._decode(result) if isinstance(result, bytes) else result
        self._kept.files = {name: entry for name, entry in files.items() if _stamp(name) == entry[0]}
        if self._file and self._kept.files != before:
            self._save(self._file)

    def _save(self, file: Path) -> None:
        """Owner-only, since it quotes what the user typed."""
        with suppress(OSError):
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                written = Path(folder, file.name)
                written.touch(mode=0o600)
                written.write_bytes(msgspec.msgpack.encode(self._kept))
                written.replace(file)


def _encoded(read: Callable[[Path], object], path: Path) -> bytes:
    return msgspec.msgpack.encode(read(path), enc_hook=os.fsencode)


def _stamp(name: bytes) -> _Stamp:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        database = Path(os.fsdecode(name)).parent
        if not reader_of_database(database):
            return -1, 0, 0
        # A session in a database may have changed whenever that or its write-ahead log has.
        main, log = (_stamp(os.fsencode(f"{database}{ending}")) for ending in ("", "-wal"))
        return main[0] + max(log[0], 0), main[1], log[1] if log[0] > 0 else 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _code_version() -> int:
    """Any other install of refold may read a log differently."""
    return max(file.stat().st_mtime_ns for file in _PACKAGE.rglob("*.py"))
