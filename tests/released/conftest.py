import functools
import json
import lzma
import sys
from pathlib import Path

import psycopg
import pytest

from refold.cli.app import main

RELEASE = Path(__file__).parent / "0.1.0"


@functools.cache
def unpacked(name):
    return lzma.decompress((RELEASE / f"{name}.xz").read_bytes())


@pytest.fixture
def refold(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["refold", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        assert not exit_.value.code

    return run


@pytest.fixture
def old_export(tmp_path):
    path = tmp_path / "old.jsonl"
    path.write_bytes(unpacked("export.jsonl"))
    return path


@pytest.fixture(params=["store", "export"])
def expected(request, location, refold):
    """Fills `location` with what the release left, and gives what the release itself found there."""
    if request.param == "export":
        refold("import", request.getfixturevalue("old_export"), "--store", location)
    elif isinstance(location, Path):
        location.write_bytes(unpacked("sqlite.db"))
    else:
        with psycopg.connect(location) as connection:
            connection.execute(unpacked("postgresql.sql"))
        return json.loads(unpacked("postgresql.json"))
    return json.loads(unpacked("sqlite.json"))
