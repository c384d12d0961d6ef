from refold.memory.search import records
from refold.store.records import Record, RecordFilter
from refold.store.records import add as add_row


def add(database, index, scope, **texts):
    with database.write() as connection:
        for record_id, text in texts.items():
            index.add_record(connection, record_id, scope, text)


def test_only_the_named_scopes_are_searched(database, index):
    add(database, index, "acme", parent="Deploy on Tuesdays", wordless="...")
    add(database, index, "acme/ann", own="Deploy to staging first")
    add(database, index, "acme/bob", sibling="Deploy to staging never")
    with database.write() as connection:
        add_row(connection, Record("parent", "parent", 1, "acme", "fact", "", "key", "person", "user", 0.0))
    found = index.search_records("deploy staging", ["empty", "acme", "acme/ann"], limit=5)
    assert [item.record_id for item in found] == ["own", "parent"]


def test_records_that_are_not_kept_cannot_crowd_out_the_rest(database, index, monkeypatch):
    monkeypatch.setattr(records, "_POSTINGS_PER_TERM", 10)
    add(database, index, "team", current="We deploy with care on Thursdays")
    add(database, index, "team", **{f"old{number}": "deploy" for number in range(60)})
    with database.write() as connection:
        add_row(connection, Record("current", "current", 1, "team", "fact", "", "key", "person", "user", 0.0))
    found = index.search_records("deploy", ["team"], limit=1, only=RecordFilter())
    assert [item.record_id for item in found] == ["current"]


def test_coverage_tells_a_clear_match_from_a_shared_word(database, index):
    add(database, index, "team", rule="Run database migrations before deploying")

    def coverage(query):
        return index.search_records(query, ["team"], limit=1)[0].coverage

    assert coverage("Run database migrations before deploying") == 1
    assert coverage("Fix the login page, tidy its styles, then deploy; mind the database migration") > 0.5
    assert coverage("Which database has the best logo and mascot?") < 0.5
    assert coverage("database") < 0.5
