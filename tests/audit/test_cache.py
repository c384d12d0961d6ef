"""A later audit reads only what has changed, and gives what a first one would."""

import pytest

from refold.replay import transcripts
from refold.reports.audit import files
from tests.audit.logs import Claude, audited, forgetful


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are opened."""
    names, reading = [], transcripts._reading
    monkeypatch.setattr(files, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(
        transcripts, "_reading", lambda path, how: names.append(path.name) or reading(path, how)
    )
    return names


def test_only_changed_files_are_read_again(tmp_path, read):
    forgetful().save(tmp_path)
    growing = Claude("b").replies(2)
    growing.save(tmp_path)
    first = audited(tmp_path)
    read.clear()
    assert (audited(tmp_path), read) == (first, [])
    growing.replies(1).save(tmp_path)
    later = audited(tmp_path, "--by", "day")
    assert (read, later["total"]["calls"]) == (["b.jsonl"], first["total"]["calls"] + 1)
    assert later == audited(tmp_path, "--by", "day", "--no-cache")


def test_the_cache_is_private_drops_deleted_logs_and_may_be_damaged(tmp_path, read, scratch_home):
    def kept():
        return [path for path in scratch_home.rglob("*") if path.is_file()]

    gone = forgetful().save(tmp_path)
    Claude("b").replies(2).save(tmp_path)
    audited(tmp_path, "--no-cache")
    assert not kept()
    audited(tmp_path)
    assert {path.stat().st_mode & 0o777 for path in kept()} == {0o600}
    gone.unlink()
    expected = audited(tmp_path, "--totals")
    assert not any(b"billing tables" in path.read_bytes() for path in kept())
    for path in kept():
        path.write_bytes(path.read_bytes()[:-20])
    assert audited(tmp_path, "--totals") == expected
