"""The files through which a hook and its background job talk. None of them is kept for long."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from refold.system.files import write_privately

KEPT_SECONDS = 900
_POLL_SECONDS = 0.02


class Spool:
    """One session's handover, while it is being written and until it is picked up."""

    def __init__(self, session: str) -> None:
        self._folder = _folder()
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        name = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:24]
        self._awaited = self._folder / f"{name}.awaited"
        self._handover = self._folder / f"{name}.handover"
        self._failure = self._folder / "failure"

    @property
    def has_begun(self) -> bool:
        return self._awaited.exists() or self._handover.exists()

    def begin(self) -> None:
        self.discard()
        self._awaited.touch(mode=0o600)

    def finish(self, handover: str) -> None:
        if self._awaited.exists():  # otherwise the session has ended
            _write(self._handover, handover)
            self._awaited.unlink(missing_ok=True)

    def take_handover(self, patience: float) -> str | None:
        """None if it is still not ready after that many seconds."""
        deadline = time.monotonic() + patience
        while self._awaited.exists() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        handover = _take(self._handover)
        self.discard()
        return handover

    def discard(self) -> None:
        self._awaited.unlink(missing_ok=True)
        self._handover.unlink(missing_ok=True)

    def report(self, failure: str) -> None:
        """A background job has no terminal, so the next session to start shows this."""
        _write(self._failure, failure)

    def take_failure(self) -> str | None:
        return _take(self._failure)

    def sweep(self) -> None:
        for path in self._folder.iterdir():
            with suppress(OSError):
                if path != self._failure and time.time() - path.stat().st_mtime > KEPT_SECONDS:
                    path.unlink()


def discard_all() -> None:
    """After an erasure. A job that is still writing a handover drops it, and the hook asks for another."""
    for path in sorted(_folder().glob("*"), key=lambda path: path.suffix != ".awaited"):
        with suppress(OSError):
            path.unlink()


def _folder() -> Path:
    return platformdirs.user_cache_path("refold") / "hooks"


def _write(path: Path, text: str) -> None:
    write_privately(path, text.encode(errors="replace"))


def _take(path: Path) -> str | None:
    try:
        text = path.read_bytes().decode()
    except FileNotFoundError:
        return None
    path.unlink(missing_ok=True)
    return text
