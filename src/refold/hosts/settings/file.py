"""A settings file of another program: read once, edited in memory, and replaced in one step."""

import codecs
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from refold.errors import Conflict, InvalidInput


@dataclass(frozen=True)
class SettingChange:
    file: str
    action: Literal["add", "remove"]
    setting: str
    value: Any


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.changes: list[SettingChange] = []
        self._original = self._read()
        try:
            self.text = self._original.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise self.unusable("it is not UTF-8 text") from error

    def note(self, action: Literal["add", "remove"], setting: str, value: Any) -> None:
        self.changes.append(SettingChange(str(self.path), action, setting, value))

    def unusable(self, cause: str) -> InvalidInput:
        return InvalidInput(f"cannot edit {self.path}: {cause}. No file was changed.")

    def check_writable(self) -> None:
        target = self.path.resolve()
        folder = next(parent for parent in target.parents if parent.exists())
        if not os.access(folder, os.W_OK) or (target.exists() and not target.stat().st_mode & stat.S_IWUSR):
            raise self.unusable("it is read-only")

    @property
    def mode(self) -> int | None:
        """None if there is no such file."""
        return stat.S_IMODE(self.path.stat().st_mode) if self.path.exists() else None

    def save(self, mode: int | None = None) -> None:
        target = self.path.resolve()  # a link into a folder of dotfiles stays a link
        mark = codecs.BOM_UTF8 if self._original.startswith(codecs.BOM_UTF8) else b""
        try:
            target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".refold-") as folder:
                draft = Path(folder) / target.name
                with draft.open("wb") as file:
                    file.write(mark + self.text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                draft.chmod(mode or self.mode or 0o600)
                if self._read() != self._original:
                    raise Conflict(f"{self.path} changed while refold was editing it; run the command again")
                draft.replace(target)
        except OSError as error:
            raise InvalidInput(f"cannot write {self.path}: {error.strerror}") from error

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise self.unusable(str(error.strerror)) from error
