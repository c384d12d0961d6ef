"""What refold knows of a host stays in its folder, and the registry stays cheap to load."""

import subprocess
import sys
from pathlib import Path

import refold
from refold.hosts.registry import HOSTS

SOURCE = Path(refold.__file__).parent


def test_few_files_outside_hosts_name_codex():
    files = [path for path in SOURCE.rglob("*.py") if not path.is_relative_to(SOURCE / "hosts")]
    naming = [path for path in files if b"codex" in path.read_bytes().lower()]
    assert len(naming) <= 5, naming


def test_each_host_has_the_parts_that_it_declares():
    for host in HOSTS:
        if host.logs:
            assert {"recognises", "read", "read_usage"} <= set(dir(host.module("logs")))
        if host.hooks:
            assert callable(host.module("settings").edited)
        if host.program:
            assert callable(host.module("run").WIRING.launch)
            assert callable(host.module("on").connect)


def test_the_registry_loads_only_the_declarations():
    program = "import sys, refold.hosts.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    expected = {
        "refold.hosts",
        "refold.hosts.host",
        "refold.hosts.registry",
        *(host.package for host in HOSTS),
    }
    assert {name for name in loaded if name.startswith(("refold.", "msgspec"))} == expected
