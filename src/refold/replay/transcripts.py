"""Readers for recorded sessions. The format is told from the content, never from the name."""

import io
import os
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, TypeVar, cast

import msgspec

from refold.errors import InvalidInput
from refold.hosts.logs import chat, foreign, responses
from refold.hosts.logs.databases import reader_of_database
from refold.hosts.logs.folders import COMPRESSED
from refold.hosts.logs.lines import Lines, decode, value_of
from refold.hosts.logs.transcript import NoReply, Transcript
from refold.hosts.logs.usage import RecordedUsage, UsageLog
from refold.hosts.registry import HOSTS
from refold.wire.size import BYTES_PER_TOKEN, encoded_tokens

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Result = TypeVar("Result")

_OF_LINES = [host.module("logs") for host in HOSTS if host.logs and not host.logs.is_one_document]
_OF_DOCUMENTS = [host.module("logs") for host in HOSTS if host.logs and host.logs.is_one_document]
_LINES_TO_TELL = 2_000
_ZSTD = b"\x28\xb5\x2f\xfd"
_SUFFIXES = (".json", ".jsonl", f".jsonl{COMPRESSED}")
_FOREIGN = "JSON, but neither a known transcript nor a list of messages"


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """Read a session. Raises `InvalidInput`, naming the file and the cause, if it holds no model call."""
    return _reading(Path(path), _transcript)


def read_usage(path: str | os.PathLike[str]) -> UsageLog:
    """What a session or a log of responses was charged for. Much faster than `read_transcript`."""
    return _reading(Path(path), _usage)


def find_transcripts(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the JSON files under the given folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        inside = (file for file in path.rglob("*") if file.name.endswith(_SUFFIXES) and file.is_file())
        for file in sorted(inside) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _reading(path: Path, read: Callable[[Path, Lines], Result]) -> Result:
    try:
        if reader := reader_of_database(path.parent):
            return read(path, Lines(io.BytesIO(reader.document(path.parent, path.name))))
        with path.open("rb") as file:
            if not file.seekable():
                raise ValueError("a pipe cannot be read twice; save it to a file first")
            opening = file.peek()[:100]
            foreign.refuse_by_opening(opening)
            if not opening.startswith(_ZSTD):
                return read(path, _one_to_a_line(Lines(file)))
            with zstd.open(file) as unpacked:
                return read(path, _one_to_a_line(Lines(cast(BinaryIO, unpacked))))
    except NoReply:
        raise
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from error
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path}: not a list of messages ({error})") from error
    except (ValueError, RecursionError, EOFError, zstd.ZstdError) as error:
        raise InvalidInput(f"{path}: {error}") from error


def _one_to_a_line(lines: Lines) -> Lines:
    """A host's lines as it wrote them, if a tool such as jq has indented them or put them in an array."""
    if not _spans_lines(next(iter(lines), b"")):
        return lines
    try:
        values = msgspec.json.Decoder(msgspec.Raw).decode_lines(lines.whole())
        if len(values) == 1:
            values = msgspec.json.decode(values[0], type=list[msgspec.Raw])
    except msgspec.DecodeError:
        return lines
    joined = Lines(io.BytesIO(b"\n".join(msgspec.json.format(bytes(value), indent=-1) for value in values)))
    return joined if _reader_of(joined) in (*_OF_LINES, responses) else lines


def _spans_lines(first: bytes) -> bool:
    opening = first[:200].strip()
    return opening.startswith(b"[") or opening == b"{"


def _transcript(path: Path, lines: Lines) -> Transcript:
    reader = _reader_of(lines)
    transcript: Transcript
    if reader and reader in _OF_LINES:
        transcript = reader.read(path, lines)
    elif reader is chat:
        foreign.refuse_by_fields(list(lines.decoded(dict)))
        transcript = chat.read(path, chat.Log(messages=list(lines.decoded(chat.LoggedMessage))))
    elif reader is responses and _has_several(lines):
        raise ValueError("a log of responses, which does not hold their conversation")
    else:
        transcript = _from_document(path, _document(lines))
    transcript.broken_lines = lines.broken
    if not transcript.calls:
        broken = f" (broken lines: {lines.broken})" if lines.broken else ""
        raise (InvalidInput if broken else NoReply)(f"{path}: holds no reply from a model{broken}")
    return transcript


def _from_document(path: Path, document: object) -> Transcript:
    if reader := _recognising(_OF_DOCUMENTS, document):
        return cast(Transcript, reader.read(path, document))
    foreign.refuse_by_fields(document)
    if isinstance(document, list):
        document = {"messages": document}
    if not isinstance(document, dict) or "messages" not in document:
        raise ValueError(_FOREIGN)
    return chat.read(path, msgspec.convert(document, chat.Log, strict=False))


def _usage(path: Path, lines: Lines) -> UsageLog:
    reader = _reader_of(lines)
    log: UsageLog
    if reader and reader in _OF_LINES:
        log = reader.read_usage(path, lines)
    elif next(iter(lines), b"").startswith((b"event:", b"data:")):
        log = responses.read_usage(path, responses.stream_events(lines))
    elif reader:
        log = responses.read_usage(path, lines.decoded(dict))
        log.has_history = reader is chat
    elif reader := _recognising(_OF_DOCUMENTS, document := _document(lines)):
        log = reader.read_usage(path, document)
    else:
        log = responses.read_usage(path, [document])
    log.broken_lines += lines.broken
    if not log.events:
        broken, log = log.broken_lines, _estimated(_transcript(path, lines))
        log.broken_lines = broken
    return log


def _estimated(transcript: Transcript) -> UsageLog:
    """The usage of a conversation that records none, from its length, as if it had been cached."""
    log = UsageLog(transcript.path, transcript.format, folder=transcript.folder)
    log.note_prompt(typed.text for typed in transcript.typed[:1])
    cached, fresh = 0, len(transcript.system or "") // BYTES_PER_TOKEN
    for message in transcript.messages:
        size = encoded_tokens(msgspec.json.encode(message["content"]))
        if message["role"] == "assistant":
            usage = RecordedUsage(None, transcript.model, None, 0, cached, fresh, size, kind="unlogged")
            log.events.append(usage)
            cached, fresh = cached + fresh, 0
        fresh += size
    return log


def _reader_of(lines: Lines) -> ModuleType | None:
    """The reader of a file with one object a line. None for any other file."""
    for number, raw in enumerate(islice(lines, _LINES_TO_TELL)):
        if number == 0 and _spans_lines(raw):
            break
        line = raw[:200].lstrip().startswith(b"{") and value_of(raw)
        if reader := _recognising([*_OF_LINES, *_OF_DOCUMENTS, responses, chat], line):
            return None if reader in _OF_DOCUMENTS else reader
    return None


def _recognising(readers: list[ModuleType], value: object) -> ModuleType | None:
    return next((reader for reader in readers if isinstance(value, dict) and reader.recognises(value)), None)


def _has_several(lines: Lines) -> bool:
    return len(list(islice(lines, 2))) > 1


def _document(lines: Lines) -> object:
    first = next(iter(lines), b"").lstrip()
    if not first:
        raise ValueError("the file is empty")
    if not first.startswith((b"{", b"[")):
        raise ValueError("not valid UTF-8 JSON")
    if _has_several(lines) and isinstance(value_of(first), dict):
        foreign.refuse_by_fields(list(islice(lines.decoded(dict), _LINES_TO_TELL)))
        is_export = b'"refold"' in first[:20]
        raise ValueError(
            "an export of a store, which `refold import` takes on its own" if is_export else _FOREIGN
        )
    try:
        return decode(lines.whole())
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"not valid UTF-8 JSON, nor the lines of a known transcript ({error})") from error
