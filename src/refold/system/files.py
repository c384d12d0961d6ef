"""refold's own small files, which other processes read while they are being replaced."""

import os
import sys
import threading
from pathlib import Path


def write_privately(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f"{path.name}.{os.getpid()}.{threading.get_ident()}")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)


def is_private(path: Path) -> bool:
    """Windows has no modes, and keeps a user's folders from others by itself."""
    return sys.platform == "win32" or not path.stat().st_mode & 0o077


def state_folder() -> Path:
    import platformdirs

    return platformdirs.user_state_path("refold")
