"""Where transcripts are: the hosts' own folders, and the files under any other."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import xxhash

from refold.errors import InvalidInput
from refold.hosts.logs.databases import reader_of_database
from refold.hosts.registry import HOSTS, LOG_FOLDERS

COMPRESSED = ".zst"

_BLOCK_BYTES = 1 << 16
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".txt", ".log", ".sse")
_LOGS = [host.logs for host in HOSTS if host.logs]
# What tools printed can look like a response, which nobody was billed for.
_NOT_SEARCHED = frozenset({".git", "node_modules", *(logs.output_folder for logs in _LOGS)})


@dataclass
class LogFiles:
    files: dict[Path, int] = field(default_factory=dict)  # with their sizes
    passed_over: dict[Path, str] = field(default_factory=dict)  # with the reasons


def host_folders() -> list[Path]:
    """Where the hosts keep their sessions, whether or not the folders exist."""
    return [folder for folders in LOG_FOLDERS.values() for folder in folders()]


def subagent_ids(paths: Iterable[Path]) -> set[str]:
    """Those of the subagents that have a file of their own."""
    prefixes = [logs.subagent_prefix for logs in _LOGS if logs.subagent_prefix]
    return {path.stem.removeprefix(each) for path in paths for each in prefixes if path.stem.startswith(each)}


def find_files(paths: Iterable[Path], *, of_hosts: bool = False) -> LogFiles:
    """The files that may be transcripts, each once. A session's file brings those of its subagents.

    The folders `of_hosts` hold settings and notes as well, which are not worth a mention.
    """
    found = LogFiles()
    seen: set[tuple[int, int] | Path] = set()
    for path in paths:
        try:
            path.stat()
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror}") from error
        for file in _walk(path, found, of_hosts) if path.is_dir() else [path, *subagents_of(path)]:
            try:
                status = file.stat()
            except OSError as error:
                found.passed_over[file] = str(error.strerror)
                continue
            identity = (status.st_dev, status.st_ino) if status.st_ino else file
            if not file.is_file():
                found.passed_over[file] = "not a regular file; save it to one first"
            elif identity not in seen:
                seen.add(identity)
                _add(found, file, status.st_size)
    return found


def _add(found: LogFiles, file: Path, size: int) -> None:
    if reader := reader_of_database(file):
        try:
            found.files |= {file / session: size for session, size in reader.sessions_in(file).items()}
        except ValueError as error:
            found.passed_over[file] = str(error)
    else:
        found.files[file] = size


def exact_copies(sizes: Mapping[Path, int]) -> set[Path]:
    """The files that hold the same bytes as an earlier one. Not every log has ids to tell that by."""
    groups: Iterable[list[Path]] = [list(sizes)]
    for key_of in (sizes.get, partial(_digest, blocks=1), _digest):
        alike: defaultdict[object, list[Path]] = defaultdict(list)
        for number, group in enumerate(groups):
            for path in group:
                alike[number, key_of(path)].append(path)
        groups = [group for group in alike.values() if len(group) > 1]
    return {path for group in groups for path in group[1:]}


def _digest(path: Path, blocks: int | None = None) -> object:
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb", buffering=0) as file:
            for block in islice(iter(partial(file.read, _BLOCK_BYTES), b""), blocks):
                digest.update(block)
    except OSError:
        return path  # whoever reads it next will say why
    return digest.digest()


def encodable(path: str | Path) -> str:
    """A file's name need not be UTF-8, but JSON must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def subagents_of(path: Path) -> list[Path]:
    folders = [path.parent / path.stem / logs.subagents_folder for logs in _LOGS if logs.subagents_folder]
    return sorted(file for folder in folders for file in folder.rglob("*.jsonl"))


def _walk(folder: Path, found: LogFiles, of_hosts: bool) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        found.passed_over[Path(error.filename)] = str(error.strerror)

    for parent, folders, names in os.walk(folder, onerror=unlisted):
        folders[:] = sorted(set(folders) - _NOT_SEARCHED)
        for name in sorted(names):
            if reader_of_database(Path(parent, name)):
                if of_hosts:
                    folders.clear()  # beside it are the host's copies of whole projects
                yield Path(parent, name)
            elif name.lower().removesuffix(COMPRESSED).endswith(".jsonl" if of_hosts else _SUFFIXES):
                yield Path(parent, name)
            elif (".jsonl." in name or not of_hosts) and not name.endswith(".DS_Store"):
                found.passed_over[Path(parent, name)] = "not JSON, going by its name"
