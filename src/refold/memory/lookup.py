"""Finding what a ref names. What a scope may not see is unknown to it, with the same words."""

from refold.errors import InvalidInput, NotFound
from refold.memory.inputs import check_ref
from refold.memory.scopes import readable_scopes
from refold.store import log, records
from refold.store.database import Connection
from refold.store.log import Entry
from refold.store.records import Record

# As a scope: the store's owner, who sees all of them.
ANY_SCOPE = None


def unknown(ref: str) -> NotFound:
    return NotFound(f"unknown ref {ref}")


def find(connection: Connection, ref: object, scope: str | None) -> Entry | Record:
    ref = check_ref(ref)
    record = records.with_ids(connection, [ref]).get(ref)
    if record and (scope is ANY_SCOPE or record.scope in readable_scopes(scope)):
        return record
    for entry in log.entries_with_ref(connection, ref):
        if scope in (ANY_SCOPE, entry.scope):
            return entry
    raise unknown(ref)


def find_record(connection: Connection, ref: object, scope: str | None) -> Record:
    found = find(connection, ref, scope)
    if isinstance(found, Entry):
        raise InvalidInput(f"{ref} is a log entry, not a record")
    return found


def find_entry(connection: Connection, ref: object, scope: str | None) -> Entry:
    found = find(connection, ref, scope)
    if isinstance(found, Record):
        raise InvalidInput(f"{ref} is a record, not a log entry")
    return found


def check_own(record: Record, scope: str | None) -> None:
    if scope not in (ANY_SCOPE, record.scope):
        raise InvalidInput(
            f"record {record.id} belongs to the scope {record.scope}, and can be changed only there"
        )
