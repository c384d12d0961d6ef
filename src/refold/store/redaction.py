"""The user's function that changes text before it is stored. A store has one, and nothing else calls it."""

import importlib.util
import json
import logging
import os
import pkgutil
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from refold.errors import InvalidInput, StoreError
from refold.wire import texts

Redact = Callable[[str], str]

WITHHELD = "[withheld: it could not be redacted]"

_active: "weakref.WeakSet[Redactor]" = weakref.WeakSet()


class RedactionFailed(StoreError):
    """Its message names no text."""


class Redactor:
    """Without a function it changes nothing. If the function fails, so does the write that needed it."""

    def __init__(self, function: Redact | None = None) -> None:
        if function is not None and not callable(function):
            raise InvalidInput(f"redact is a function from text to text, not a {type(function).__name__}")
        self._function = function
        if function is not None:
            _active.add(self)
            for name in ("refold", "refold.proxy"):
                logging.getLogger(name).addFilter(_redact_log_record)

    def __bool__(self) -> bool:
        return self._function is not None

    def text(self, text: str, *, withhold: bool = False) -> str:
        """With `withhold`, a text on which the function fails gives way to a placeholder."""
        if self._function is None or not text or text == WITHHELD:
            return text
        try:
            redacted: object = self._function(text)
        except Exception as error:
            fault = f"raised {type(error).__name__}"  # its message may quote the text
        else:
            if isinstance(redacted, str):
                return redacted
            fault = f"returned a {type(redacted).__name__}, not text"
        if withhold:
            return WITHHELD
        raise RedactionFailed(f"the redact function {fault}, so nothing was stored")

    def value(self, value: Any, *, withhold: bool = False) -> Any:
        """Of a message, or anything else that is made of JSON."""
        if not self:
            return value

        def change(text: str, _: str) -> str:
            text = self.text(text, withhold=withhold)
            # An escape in nested JSON would hide a match from a pattern that was written for plain text.
            return ("\\" in text and texts.changed_inside(text, change)) or text

        return texts.changed(value, change)

    def body(self, body: bytes) -> bytes:
        """The same bytes, unless some text in them changes."""
        if not self:
            return body
        try:
            value = json.loads(body)
        except ValueError:
            return self.text(body.decode(errors="replace")).encode(errors="replace")
        if (new := self.value(value)) == value:
            return body
        return json.dumps(new, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")

    def row(self, row: dict[str, Any]) -> dict[str, Any]:
        """Of any table. A label that fails is withheld, since a call is retried until it is stored."""
        if not self:
            return row
        worded = (name for name in ("text", "quote", "reason", "path") if isinstance(row.get(name), str))
        new = {name: self.text(row[name]) for name in worded}  # an entry's `path` is a number
        if row.get("label"):
            new["label"] = self.text(row["label"], withhold=True)
        return row | new | ({"body": self.body(row["body"])} if row.get("body") else {})


def configured() -> Redact | None:
    """The function that the environment names, so that no command or hook can miss it."""
    return load(name) if (name := os.environ.get("REFOLD_REDACT")) else None


def load(name: str) -> Redact:
    """From `package.module:function` or `/path/to/file.py:function`."""
    source, _, attribute = name.rpartition(":")
    try:
        spec = importlib.util.spec_from_file_location("refold_redact", Path(source).expanduser())
        if source.endswith(".py") and spec and spec.loader:
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            function: Redact = getattr(module, attribute)
        else:
            function = pkgutil.resolve_name(name)
    except Exception as error:
        raise StoreError(f"cannot load the redact function {name!r}: {error}") from error
    if not callable(function):
        raise StoreError(f"{name!r} is no function; name one as module:function or /path/file.py:function")
    return function


def _redact_log_record(record: logging.LogRecord) -> bool:
    """refold logs no conversation, but an error's message may quote one."""
    for redactor in list(_active):
        if record.exc_info:
            record.exc_text, record.exc_info = logging.Formatter().formatException(record.exc_info), None
        # refold's report of a function that always fails must itself get through.
        if not (isinstance(record.args, tuple) and any(isinstance(a, RedactionFailed) for a in record.args)):
            record.msg, record.args = redactor.text(record.getMessage(), withhold=True), None
        record.exc_text = record.exc_text and redactor.text(record.exc_text, withhold=True)
    return True
