"""Importing an export in one transaction. Nothing is added twice, and what either side forgot stays so."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from refold.errors import Conflict
from refold.memory import forgetting
from refold.memory.export_reader import batches
from refold.memory.literals import NOTE
from refold.memory.service import Memory
from refold.memory.versions import RecordContent, free_identity, holder
from refold.store import erase, log, records, scopes, transfer
from refold.store.database import Connection
from refold.store.log import concealed
from refold.store.records import Record
from refold.store.transfer import Row

_WORDED = ("text", "quote", "reason", "path", "key")  # with its tags, where a record holds text


@dataclass(frozen=True)
class Restored:
    added: dict[str, int]  # rows, by table
    skipped: int  # rows that were already there, or that the store has forgotten


def restore(memory: Memory, lines: Iterable[bytes], name: str = "the file") -> Restored:
    with memory.database.write(durable=True) as connection:
        merge = _Merge(memory, connection)
        for table, batch in batches(lines, name):
            merge.add(table, batch)
        erased = merge.erase_contested()
    if erased:
        forgetting.scrub(memory)
    return Restored({table: merge.added[table] for table in transfer.TABLES}, merge.skipped)


def _words(record: Record) -> bytes:
    return " ".join([*(getattr(record, name) or "" for name in _WORDED), *record.tags.values()]).encode()


class _Merge:
    def __init__(self, memory: Memory, connection: Connection) -> None:
        self._memory, self._connection = memory, connection
        self.added: Counter[str] = Counter()
        self.skipped = 0
        # Imported windows note another store's count of erasures, which this one's must not happen to equal.
        erase.announce(connection, step=1 + secrets.randbits(32))
        self._last_pass = transfer.last_pass(connection)
        self._ours = transfer.tombstone_times(connection)
        self._names = {concealed(name): name for name in scopes.named(connection, None)}
        self._amended = False
        self._diverged: set[str] = set()  # lineages
        self._theirs: dict[tuple[str, str, str], float] = {}
        # By scope: entries that one side holds and the other has forgotten.
        self._contested: defaultdict[str, list[str]] = defaultdict(list)
        self._preambles: defaultdict[str, set[str]] = defaultdict(set)  # of the calls that were left out

    def add(self, table: str, rows: list[Row]) -> None:
        redactor = self._memory.database.redactor
        offered = len(rows)
        for name in {row["scope"] for row in rows if not row["scope"].startswith("/")}:
            self._names[concealed(name)] = name
        if table != "tombstones":
            rows = [redactor.row(row) for row in rows if not self._predates("scope", "", row)]
        if table == "records":
            count = sum(self._add_record(self._redacted(records.from_row(row))) for row in rows)
        else:
            new = self._new(table, rows)
            transfer.add(self._connection, table, new)
            count = len(new)
        self.added[table] += count
        self.skipped += offered - count

    def _redacted(self, record: Record) -> Record:
        """Its identity is derived again, since redaction or masking may have changed what it came from."""
        redact = self._memory.database.redactor.text
        tags = {name: redact(value) for name, value in record.tags.items()}
        record = replace(record, key=record.key and redact(record.key), tags=tags)
        identities = RecordContent.of(record).identities()
        return record if record.identity in identities else replace(record, identity=identities[0])

    def erase_contested(self) -> bool:
        """Whether there was anything that only one side had forgotten."""
        memory, connection = self._memory, self._connection
        one_sided: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for kind, digest, id_ in self._ours.keys() ^ self._theirs.keys():
            one_sided[kind, self._names.get(digest, digest)].append(id_)
        for (kind, scope), ids in one_sided.items():
            if kind == "record":
                self._erase_records(scope, ids)
        for scope in {scope for kind, scope in one_sided if kind == "session"}:
            erase.delete_unused_preambles(connection, scope, self._preambles[scope])
        for scope, ids in self._contested.items():
            forgetting.erase_entries(memory, connection, scope, ids)
        erased = {digest for kind, digest, _ in (*self._ours, *self._theirs) if kind == "scope"}
        for scope in (self._names[digest] for digest in erased & self._names.keys()):
            if scope not in scopes.holding_text(connection, scope):
                forgetting.erase_name(memory, connection, scope)
        return bool(one_sided or self._contested or self._amended)

    def _erase_records(self, scope: str, ids: list[str]) -> None:
        """A record goes with all its versions, also those that the side which forgot it never saw."""
        named = [
            record for record in records.with_ids(self._connection, ids).values() if record.scope == scope
        ]
        lineages = sorted({record.lineage for record in named})
        held = [version.id for lineage in lineages for version in records.versions(self._connection, lineage)]
        forgetting.erase_records(self._memory, self._connection, scope, held)
        erase.delete_copies(
            self._connection, scope, [id_ for id_ in ids if ("record", concealed(scope), id_) in self._ours]
        )

    def _new(self, table: str, rows: list[Row]) -> list[Row]:
        if table == "tombstones":
            return [row for row in rows if self._take_tombstone(row)]
        if table == "entries":
            return self._new_entries(rows)
        for row in rows if table == "calls" else ():
            if self._predates("session", row["session"], row):
                self._preambles[row["scope"]].add(row["preamble"])
        rows = [row for row in rows if not self._predates("session", row["session"], row)]
        if table == "blobs":  # there is no telling which of them held a forgotten text
            rows = [row for row in rows if not (row["session"] and self._predates("text", "", row))]
            amended = (row["id"] for row in rows if self._amended and NOTE in row["body"])
            log.delete_blobs(self._connection, list(amended))
        new = transfer.absent(self._connection, table, rows, self._last_pass)
        return list({row["id"]: row for row in new}.values()) if table == "calls" else new

    def _take_tombstone(self, row: Row) -> bool:
        kind, digest, id_ = key = row["kind"], concealed(row["scope"]), row["id"]
        self._theirs[key] = max(row["at"], self._theirs.get(key, -1))
        if kind != "record" and row["at"] > self._ours.get(key, -1):
            scope = self._names.get(digest, digest)
            if kind == "session":
                erase.delete_traffic(self._connection, scope, [id_], until=row["at"])
            elif kind == "text":  # the file brings those that do not hold it
                erase.delete_scope_blobs(self._connection, scope, preambles=False)
                self._amended = True
            erase.mark(self._connection, kind, row["scope"], [id_], row["at"])
        return key not in self._ours

    def _predates(self, kind: str, id_: str, row: Row) -> bool:
        """Whether it is from before this store's erasure, as a blob is unless the file knows of that too."""
        key = kind, concealed(row["scope"]), id_
        if key not in self._ours or self._theirs.get(key, -1) >= self._ours[key]:
            return False
        return bool(row.get("at", 0) <= self._ours[key])

    def _has_lost_more(self, scope: str, theirs: bytes, ours: bytes) -> bool:
        """Whether the file's copy of a message or a record has had a text forgotten that ours has not."""
        return ("text", concealed(scope), "") in self._theirs and theirs.count(NOTE) > ours.count(NOTE)

    def _new_entries(self, rows: list[Row]) -> list[Row]:
        known = transfer.known_entries(self._connection, [row["id"] for row in rows])
        for row in (row for row in rows if row["id"] in known):
            scope, forgotten = known[row["id"]]
            if forgotten != (row["body"] is None):
                self._contested[scope].append(row["id"])
        amended = {row["id"]: row["body"] for row in rows if NOTE in (row["body"] or b"")}
        for ours in list(log.read_entries(self._connection, list(amended))):
            theirs = amended[ours.id]
            if ours.body and self._has_lost_more(ours.scope, theirs, ours.body):
                forgetting.amend_entries(self._memory, self._connection, ours.scope, {ours.id: theirs})
                self._amended = True
        return [row for row in rows if row["id"] not in known]

    def _add_record(self, record: Record) -> bool:
        """Where both stores have corrected one version, this store's correction stands."""
        connection = self._connection
        if any(("record", concealed(record.scope), id_) in self._ours for id_ in (record.id, record.lineage)):
            return False
        history = records.versions(connection, record.lineage)
        for ours in (version for version in history if version.id == record.id):
            if self._has_lost_more(ours.scope, _words(record), _words(ours)):
                notes = {name: getattr(record, name) for name in _WORDED}
                amended = replace(ours, tags=record.tags, **notes)
                self._amended |= forgetting.amend_record(self._memory, connection, ours, amended)
        if history and (history[-1].version + 1 != record.version or history[-1].scope != record.scope):
            if record.id not in {version.id for version in history}:
                self._diverged.add(record.lineage)
            return False
        if record.lineage in self._diverged:
            return False
        if history and history[-1].current:
            records.supersede(connection, history[-1], record.at)
        if records.is_taken(connection, record.id):  # one side has joined it to another record's history
            return bool(history) and records.relink(connection, record)
        content = RecordContent.of(record)
        twin = holder(connection, record.scope, content) if record.current else None
        if twin and record.key and record.at > twin.at and (record.approved or not twin.approved):
            records.supersede(connection, twin, record.at)  # the newest fact wins here too
        elif twin:  # it says the same as a record of this store, and is kept as history
            record = replace(record, superseded_at=max(record.at, twin.at))
        elif record.current and records.with_identities(connection, record.scope, [record.identity]):
            record = replace(record, identity=free_identity(connection, record.scope, content))
        if not records.add(connection, record):
            raise Conflict(f"someone else wrote record {record.id} during the import; try again")
        text = records.searchable_text(record)
        self._memory.index.add_record(connection, record.id, record.scope, text)
        return True
