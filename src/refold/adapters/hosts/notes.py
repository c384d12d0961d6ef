"""Small files about hosts' sessions, for readers that cannot wait for the store. They hold no text of one."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from refold.system.files import state_folder, write_privately

# By a host's session id: where it "began" (its folder, its own upstream) and its "status" (its figures).
# By a checkout's path: its "latest" main session.
Kind = Literal["began", "status", "latest"]

_KEPT_SECONDS = 30 * 86_400


class Notes:
    def __init__(self, state: Path | None = None) -> None:
        self._folder = (state or state_folder()) / "notes"

    def read(self, kind: Kind, key: str) -> dict[str, Any]:
        try:
            note = json.loads(self._path(kind, key).read_bytes())
        except (OSError, ValueError):
            return {}
        return note if isinstance(note, dict) else {}

    def write(self, kind: Kind, key: str, **note: Any) -> None:
        with suppress(OSError):  # a full disk must not stop a call
            write_privately(self._path(kind, key), json.dumps(note).encode())

    def worked_in(self, checkout: Path, session: str, at: float) -> None:
        """`session` is refold's id for a main session, or the ref at which it ends."""
        if at >= self.read("latest", str(checkout)).get("at", 0):
            self.write("latest", str(checkout), session=session, at=at)

    def sweep(self) -> None:
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if path.suffix != ".latest" and time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                    path.unlink()

    def _path(self, kind: Kind, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}.{kind}"
