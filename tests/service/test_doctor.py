"""Each fault is planted in an installation that was sound."""

import json
import shutil
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from refold import Refold, config
from refold.hosts.registry import PROGRAMS
from refold.proxy.service import doctor, switch
from refold.proxy.service.state import ServiceFolder
from refold.store.database import default_location


def write(path, text, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)


def in_service(user, **changes):
    user.folder.write(replace(user.folder.read(), **changes))


def old_host(user, patch):
    write(user.home / "bin/claude", "#!/bin/sh\necho '1.0.3 (Claude Code)'", 0o700)
    patch.setenv("PATH", str(user.home / "bin"), prepend=":")


def other_refold(user, _):
    write(user.home / "refold", "#!/bin/sh\necho refold 0.0.9", 0o700)
    in_service(user, program=str(user.home / "refold"))


def newer_store(*_):
    with closing(sqlite3.connect(default_location())) as connection, connection:
        connection.execute("UPDATE refold_version SET version_num = '9999'")


def stopped(_, patch):
    patch.setattr(ServiceFolder, "is_running", False)


def port_taken(user, patch):
    stopped(user, patch)
    return socket.create_server(("127.0.0.1", user.folder.read().port))


def project_with_a_url(user, _):
    write(
        user.project / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://x.test"}})
    )


FAULTS = {
    "is not running": stopped,
    "another program has the proxy's port": port_taken,
    "which is gone": lambda user, _: in_service(user, program="/nowhere/refold"),
    "run refold 0.0.9": other_refold,
    "is older than": old_host,
    "has lost refold's mcpServers.refold": lambda user, _: write(user.home / ".claude.json", "{}"),
    "not valid TOML": lambda user, _: write(user.home / ".codex/config.toml", "[oops"),
    "others can read the proxy's token": lambda user, _: user.settings.chmod(0o644),
    "another base URL": project_with_a_url,
    "a refold proxy that is gone": lambda user, _: shutil.rmtree(user.folder.path),
    "service.json is damaged": lambda user, _: write(user.folder.file, "{"),
    "nothing listens": lambda user, _: in_service(
        user, routes={"codex": f"http://127.0.0.1:{user.folder.read().port}"}
    ),
    "CLAUDE_CODE_USE_BEDROCK": lambda _, patch: patch.setenv("CLAUDE_CODE_USE_BEDROCK", "1"),
    "an HTTP proxy": lambda _, patch: patch.setenv("HTTPS_PROXY", "http://gateway.test"),
    "another store": lambda user, patch: patch.setenv("REFOLD_STORE", str(user.home / "other.db")),
    "line 1: fidelity": lambda *_: write(config.user_file(), "fidelity = 2"),
    "a project cannot set store": lambda user, _: write(user.project / "refold.toml", 'store = "x"'),
    "not a database": lambda *_: write(Path(default_location()), "garbage " * 1000),
    "newer": newer_store,
    "others can read the store": lambda *_: Path(default_location()).chmod(0o644),
    "MB free": lambda _, patch: patch.setattr(doctor, "LEAST_FREE_BYTES", 10**18),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_named_with_its_cure(user, monkeypatch, words):
    # The processes are left out here, for speed.
    monkeypatch.setattr(switch, "_start", lambda folder, service, _: folder.write(service))
    monkeypatch.setattr(switch, "health", lambda *_: {"mode": "fold"})
    monkeypatch.setattr(ServiceFolder, "is_running", True)
    switch.switch_on(user.folder, [PROGRAMS["claude"], PROGRAMS["codex"]])
    with Refold(scope="any") as refold:
        refold.remember("A fact.")
    assert {finding.level for finding in doctor.examine(user.project)} == {"ok"}

    planted = FAULTS[words](user, monkeypatch)

    faults = [finding for finding in doctor.examine(user.project) if finding.level == "fault"]
    if isinstance(planted, socket.socket):
        planted.close()
    assert any(words in fault.text and fault.cure for fault in faults), faults
