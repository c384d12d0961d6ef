"""Readers for recorded sessions. The format is told from the content, never from the name."""

import codecs
import io
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from refold.errors import InvalidInput
from refold.replay.transcripts import chat, claude_code, codex, mini_swe_agent, pi
from refold.replay.transcripts.lines import decode_lines
from refold.replay.transcripts.model import (
    Compaction,
    Failure,
    ModelCall,
    RecordedUsage,
    Transcript,
    TypedText,
)

__all__ = [
    "Compaction",
    "Failure",
    "ModelCall",
    "RecordedUsage",
    "Transcript",
    "TypedText",
    "find_transcripts",
    "read_transcript",
]


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """Read a session. Raises `InvalidInput`, naming the file and the cause, if it holds no model call."""
    path = Path(path)
    try:
        transcript = _read(path, path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from error
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path}: not a list of messages ({error})") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path}: {error}") from error
    if not transcript.calls:
        broken = f" (broken lines: {transcript.broken_lines})" if transcript.broken_lines else ""
        raise InvalidInput(f"{path}: holds no reply from a model{broken}")
    return transcript


def find_transcripts(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the `.json` and `.jsonl` files under the given folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        inside = (file for file in path.rglob("*") if file.suffix in (".json", ".jsonl") and file.is_file())
        for file in sorted(inside) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _read(path: Path, data: bytes) -> Transcript:
    if not data or data.isspace():
        raise ValueError("the file is empty")
    try:
        document = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return _read_lines(path, data, f"not valid UTF-8 JSON, nor the lines of a known transcript ({error})")
    if isinstance(document, list):
        document = {"messages": document}
    if isinstance(document, dict) and "messages" in document:
        if mini_swe_agent.recognises(document):
            return mini_swe_agent.read(path, document)
        return chat.read(path, msgspec.convert(document, chat.Log, strict=False))
    return _read_lines(path, data, "JSON, but neither a known transcript nor a list of messages")


def _read_lines(path: Path, data: bytes, otherwise: str) -> Transcript:
    for raw in io.BytesIO(data):
        # Indented objects are parts of one larger document, which failed to parse.
        for line in decode_lines(raw, dict)[0] if raw.startswith(b"{") else ():
            for reader in (claude_code, codex, pi):
                if reader.recognises(line):
                    transcript: Transcript = reader.read(path, data)
                    return transcript
            if "role" in line and not data.lstrip().startswith(b"["):
                messages, broken = decode_lines(data, chat.Message)
                transcript = chat.read(path, chat.Log(messages=messages))
                transcript.broken_lines = broken
                return transcript
    raise ValueError(otherwise)
