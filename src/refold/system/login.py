"""Running a command each time that the user logs in."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

_SYSTEMD = Path("/run/systemd/system")
_UNIT = """\
[Unit]
Description=refold's background proxy

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={command}

[Install]
WantedBy=default.target
"""


def login_files() -> list[Path]:
    """The file that says what to run, then any links to it. None where nothing would read them."""
    if sys.platform == "darwin":
        return [Path.home() / "Library/LaunchAgents/refold.plist"]
    if sys.platform == "win32":
        return [Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/Startup/refold.cmd")]
    units = platformdirs.user_config_path("systemd") / "user"
    return [units / "refold.service", units / "default.target.wants/refold.service"] * _SYSTEMD.is_dir()


def run_at_login(command: Sequence[str], files: Sequence[Path]) -> None:
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if path == files[0]:
            path.write_bytes(_content(command, path.suffix))
        else:
            path.symlink_to(files[0])


def remove_from_login(files: Sequence[Path]) -> None:
    for path in reversed(files):
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()


def _content(command: Sequence[str], kind: str) -> bytes:
    if kind == ".plist":
        job = {"Label": "refold", "ProgramArguments": list(command)}
        return plistlib.dumps(job | {"RunAtLoad": True, "AbandonProcessGroup": True})
    if kind == ".cmd":
        return f"@chcp 65001 >nul\r\n@{subprocess.list2cmdline(command).replace('%', '%%')}\r\n".encode()
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"})
    return os.fsencode(_UNIT.format(command=" ".join(f'"{word.translate(escapes)}"' for word in command)))
