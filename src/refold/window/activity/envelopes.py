"""A result's output, without the header or the JSON that tools put around it."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

_LARGEST_JSON = 200_000
_EXIT_CODE = re.compile(
    r"^[\[(<]?(?:(?:The )?(?:Process|Command) (?:exited|failed|finished) with (?:exit )?(?:code|status)"
    r"|Exit (?:code|status)|exit_?code|return ?code)[:=> ]{1,4}(-?\d{1,9})",
    re.MULTILINE | re.IGNORECASE,
)
_RUNNING = re.compile(
    r"^(?:Process running with session|Command running in background with) ID:? (\w+)", re.M
)
_HEADER = re.compile(r"(?:Command|Chunk ID|Exit code|Wall time):.*?^Output:\n?", re.DOTALL | re.MULTILINE)
_CODE_KEYS = ("exit_code", "exitCode", "returncode")
_FAILED_STATUSES = ("error", "failed", "declined")


class Unwrapped(NamedTuple):
    output: str
    failed: bool | None = None  # None if the envelope does not say
    running_as: str = ""  # the id under which the command goes on in the background


def unwrap(result: str) -> Unwrapped:
    if result[:20].lstrip()[:1] in ("{", "[") and len(result) < _LARGEST_JSON:
        for whole in (result, result.rstrip("\\") + '"}'):  # a host may have cut it short within its output
            with suppress(ValueError, RecursionError):
                return _from_json(msgspec.json.decode(whole), result)
    header = _HEADER.match(result, 0, 20_000)
    front, output = (header[0], result[header.end() :]) if header else ("", result)
    last_line = output[-200:].rstrip().rpartition("\n")[2]
    status = _EXIT_CODE.search(front) or _EXIT_CODE.match(output) or _EXIT_CODE.match(last_line)
    running = _RUNNING.search(front or output[:200])
    return Unwrapped(output, int(status[1]) != 0 if status else None, running[1] if running else "")


def _from_json(value: Any, text: str) -> Unwrapped:
    fields = value if isinstance(value, dict) else {}
    blocks = fields.get("content", [value]) if fields else value
    if (
        isinstance(blocks, list)
        and blocks
        and all(isinstance(each, dict) and "type" in each for each in blocks)
    ):
        texts = [each["text"] for each in blocks if isinstance(each.get("text"), str)]
        if texts:  # MCP's content blocks
            inner = unwrap("\n".join(texts))
            return inner._replace(failed=True) if fields.get("isError") or fields.get("is_error") else inner
    settings = {**fields["metadata"], **fields} if isinstance(fields.get("metadata"), dict) else fields
    code = next((settings[key] for key in _CODE_KEYS if isinstance(settings.get(key), int)), None)
    streams = [fields[key] for key in ("output", "stdout", "stderr") if isinstance(fields.get(key), str)]
    denied = fields.get("ok") is False or fields.get("success") is False or fields.get("isError") is True
    failed = bool(code) or denied or bool(fields.get("error")) or fields.get("status") in _FAILED_STATUSES
    output = "\n".join(filter(None, streams)) if streams and (code is not None or len(fields) == 1) else text
    return Unwrapped(output or text * failed, failed or (None if code is None else False))
