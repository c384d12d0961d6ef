"""A store whose index a release built is searched with today's terms."""

import pytest

from refold import Refold
from refold.store import index_writes
from tests.released.write import SCOPE


def indexed(rf):
    rf.engine.memory.index.catch_up(SCOPE)
    rf.recall("deploys")
    with rf.engine.database.read() as connection:
        shelves = [index_writes.find_shelf(connection, SCOPE, name) for name in ("log", "records")]
        rows = connection.exec_driver_sql("SELECT terms FROM indexed_records").scalars().all()
    return [(shelf.size, shelf.languages, shelf.stale) for shelf in shelves], sorted(rows)


@pytest.mark.parametrize("expected", ["store"], indirect=True)
def test_the_index_is_rebuilt_as_a_new_store_would_build_it(location, expected, refold, tmp_path):
    refold("export", tmp_path / "all.jsonl", "--verbatim", "--store", location)
    refold("import", tmp_path / "all.jsonl", "--store", tmp_path / "new.db")
    with Refold(location, SCOPE) as upgraded, Refold(tmp_path / "new.db", SCOPE) as new:
        for rf in (upgraded, new):  # a write may come before the first search
            rf.remember("Die Rechnungen gehen an Ann.")
        assert indexed(upgraded) == indexed(new)
        for query in ("Rechnung", "marmalade", "Zürich", "approvals"):
            found = [[hit.text for hit in rf.recall(query)] for rf in (upgraded, new)]
            assert found[0] == found[1] != []
        upgraded.forget_scope(SCOPE)
        assert upgraded.recall("marmalade Zürich approvals") == []
