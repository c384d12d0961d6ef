"""What a model can read in a message, as the audit and the scorer see it: without `wire` or `window`."""

import re
from collections.abc import Iterable, Iterator

import msgspec

TYPED_LENGTHS = range(20, 2001)
_RUN = re.compile(rb"[A-Za-z0-9_.-]{6,}")
_LOOKS_LIKE_CODE = re.compile(rb"_|[a-z][A-Z]|[A-Za-z]\.[A-Za-z]|[A-Za-z][0-9]|[0-9][A-Za-z]")
_LONGEST_LITERAL = 80
# Fields that the model does not read as text.
_IDENTIFIERS = frozenset({"type", "role", "id", "tool_use_id", "tool_call_id", "call_id", "status", "phase"})
_UNREAD = _IDENTIFIERS | {"cache_control", "signature", "encrypted_content", "data", "image_url"}
_SHORTEST_TELLING_LINE = 12  # a shorter line, such as a brace, is in almost any window
_WRAPPER_TAG = re.compile(r"</?(tool_use_error|error|output|warning|output_head|output_tail)>")
_WRAPPER_LINE = re.compile(
    r"(Error: )?Exit code:? -?\d+$|(Process|Command) exited with code|<returncode>|Output:$|\(no output\)$"
    r"|(Chunk ID|Wall time|Original token count|Total output lines|Command): "
)


def strings(value: object) -> Iterator[str]:
    """Every string in a tool's input."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def readable_text(message: object) -> bytes:
    """What the model reads in a message of any dialect, without JSON's escapes."""
    return "".join(f"{text}\n" for text in _readable(message)).encode()


def _readable(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _readable(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key == "input":
                yield from strings(inner)
            elif key == "arguments" and isinstance(inner, str):
                yield from _arguments(inner)
            elif key not in _UNREAD:
                yield from _readable(inner)


def _arguments(text: str) -> Iterable[str]:
    try:
        return strings(msgspec.json.decode(text))
    except msgspec.DecodeError:
        return [text]


def literals(text: bytes) -> set[bytes]:
    """The runs of 6 to 80 of `A-Za-z0-9_.-` that look like code."""
    runs = set(_RUN.findall(text))
    return {run for run in runs if len(run) <= _LONGEST_LITERAL and _LOOKS_LIKE_CODE.search(run)}


def error_lines(output: str) -> list[str]:
    """The lines of a failed call's output that could say why."""
    lines = (line.strip() for line in _WRAPPER_TAG.sub("\n", output).split("\n"))
    said = list(dict.fromkeys(line for line in lines if line and not _WRAPPER_LINE.match(line)))
    return [line for line in said if len(line) >= _SHORTEST_TELLING_LINE] or said
