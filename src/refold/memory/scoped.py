"""Memory's public names. Each works in the object's scope, or in the one given as `scope=`."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec

from refold.errors import InvalidInput, NotFound
from refold.memory import forgetting, inputs, lookup, sources, writing
from refold.memory.forgetting import Forgotten
from refold.memory.hits import Hit
from refold.memory.ingest import ingest
from refold.memory.inputs import When
from refold.memory.pruning import Pruned
from refold.memory.recall import FilterKind, RecallFilters, list_records, recall
from refold.memory.scopes import check_scope
from refold.memory.search.query import demanding
from refold.memory.service import Memory
from refold.memory.sources import Citation
from refold.memory.versions import Writer
from refold.store import log, scopes
from refold.store.database import Database
from refold.store.records import Author, Kind, Record
from refold.wire.chain import ref_of
from refold.wire.message import Json

Ref = str | Record

_QUOTE_CANDIDATES = 50


class ScopedMemory:
    def __init__(self, memory: Memory, scope: str | None) -> None:
        self._memory = memory
        self.scope = None if scope is None else check_scope(scope)

    @property
    def database(self) -> Database:
        return self._memory.database

    def remember(
        self,
        text: str,
        kind: Kind | None = None,
        *,
        key: str | None = None,
        tags: Mapping[str, str] | None = None,
        expires: When | None = None,
        pin: bool = False,
        source: str | None = None,
        quote: str | None = None,
        author: Author = "person",
        scope: str | None = None,
    ) -> Record:
        """Write a record. `source` is the ref of the entry that it came from, and `quote` must be in the log.

        It supersedes the record that has this `key`. A duplicate returns the existing record. Otherwise
        `.similar` holds those that it may be replacing.
        """
        if pin and author != "person":
            raise InvalidInput("only a person pins a record")
        writer = self._writer(scope, author, source, quote)
        return writing.remember(
            self._memory, writer, text, kind, pin=pin, key=key, tags=tags, expires=expires
        )

    def correct(
        self,
        record: Ref,
        text: str,
        *,
        reason: str | None = None,
        kind: Kind | None = None,
        key: str | None = None,
        tags: Mapping[str, str] | None = None,
        expires: When | None = None,
        source: str | None = None,
        quote: str | None = None,
        author: Author = "person",
        scope: str | None = None,
    ) -> Record:
        """Supersede a record, and return the new version. Raises `Conflict` if it was corrected meanwhile."""
        writer = self._writer(scope, author, source, quote)
        return writing.correct(
            self._memory, writer, record, text, kind, reason, key=key, tags=tags, expires=expires
        )

    def history(self, record: Ref, *, scope: str | None = None) -> list[Record]:
        """Every version, oldest first."""
        scope = self._named(scope)
        with self._memory.database.read() as connection:
            return lookup.history(connection, record, scope)

    def approve(self, record: Ref, *, scope: str | None = None) -> Record:
        """Give an agent's record a version in a person's name, or settle a dispute for this record."""
        return writing.approve(self._memory, self._named(scope), record)

    def pin(self, record: Ref, *, scope: str | None = None) -> Record:
        """Put a record in every briefing and checkpoint."""
        return writing.set_pinned(self._memory, self._named(scope), record, True)

    def unpin(self, record: Ref, *, scope: str | None = None) -> Record:
        """Let a record take its turn in the briefing again."""
        return writing.set_pinned(self._memory, self._named(scope), record, False)

    def forget(self, ref: Ref, *, scope: str | None = None) -> Forgotten:
        """Erase a record with all its versions, or one entry of the log."""
        return forgetting.forget(self._memory, self._named(scope), ref)

    def forget_text(self, text: str, *, scope: str | None = None) -> Forgotten:
        """Erase a string from every message, record and copy in the scope, and keep what is around it."""
        return forgetting.forget_text(self._memory, text, self._named(scope))

    def forget_session(self, session: str, *, scope: str | None = None) -> Forgotten:
        return forgetting.forget_session(self._memory, self._named(scope), session)

    def forget_scope(self, scope: str, *, nested: bool = False) -> Forgotten:
        """Erase all that a scope holds and, with `nested`, all that the scopes inside it hold."""
        return forgetting.forget_scope(self._memory, check_scope(scope), nested=nested)

    def ingest(
        self, messages: Sequence[Any], *, at: When | Sequence[When] | None = None, scope: str | None = None
    ) -> list[str]:
        """Archive a conversation, and return a ref for each message. Doing it again adds nothing."""
        return ingest(self._memory, self._named(scope), messages, at)

    def recall(
        self,
        query: str,
        limit: int = 10,
        *,
        page: int = 1,
        budget: int | None = None,
        kind: FilterKind | None = None,
        tags: Mapping[str, str] | None = None,
        expired: bool = False,
        session: str | None = None,
        since: When | None = None,
        until: When | None = None,
        as_of: When | None = None,
        wait: bool = False,
        scope: str | None = None,
    ) -> list[Hit]:
        """Exact matches, then current records, then passages. `as_of` gives what was believed then.

        With `wait`, all of a large new history is indexed first, and not only its likeliest entries.
        """
        filters = RecallFilters.checked(kind, session, since, until, as_of, tags=tags, expired=expired)
        return recall(
            self._memory,
            self._named(scope),
            query,
            limit=limit,
            page=page,
            budget=budget,
            filters=filters,
            wait=wait,
        )

    def read(self, ref: Ref, *, scope: str | None = None) -> Json | Record:
        """The original message, or the record. Without a scope, it reads what was logged without one."""
        scope = (self.scope or "") if scope is None else check_scope(scope)
        with self._memory.database.read() as connection:
            found = lookup.find(connection, ref, scope)
        if isinstance(found, Record):
            return found
        if found.body is None or sources.message_of(found) is None:
            raise NotFound(f"{ref_of(found.id)} was forgotten")
        return msgspec.json.decode(found.body, type=dict)

    def records(
        self,
        *,
        kind: FilterKind | None = None,
        key: str | None = None,
        tags: Mapping[str, str] | None = None,
        expired: bool = False,
        as_of: When | None = None,
        scope: str | None = None,
    ) -> list[Record]:
        """The current records, with the approved ones of enclosing scopes, oldest first."""
        filters = RecallFilters.checked(kind, as_of=as_of, key=key, tags=tags, expired=expired)
        return list_records(self._memory, self._named(scope), filters)

    def scopes(self, *, scope: str | None = None) -> list[str]:
        """Those that hold anything, of this scope and the ones inside it, or else of the whole store."""
        with self._memory.database.read() as connection:
            return [name for name in scopes.holding_text(connection, self._named_or_all(scope)) if name]

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        format: Literal["jsonl", "markdown"] | None = None,
        verbatim: bool = False,
        scope: str | None = None,
    ) -> Path:
        """Write this scope and those inside it to a file. Unless `verbatim`, credentials are masked."""
        from refold.memory import exporting

        path = Path(path)
        write = exporting.WRITERS[exporting.format_for(path, format)]
        exporting.save(self._memory, write(self._memory, self._named_or_all(scope), verbatim=verbatim), path)
        return path

    def prune(
        self,
        older_than: timedelta | float | None = None,
        max_bytes: int | None = None,
        *,
        dry_run: bool = False,
        scope: str | None = None,
    ) -> Pruned:
        """Delete sessions idle for `older_than` seconds, then the idlest until the log fits. Records stay."""
        seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
        return self._memory.prune(seconds, max_bytes, scope=self._named_or_all(scope), dry_run=dry_run)

    def _named_or_all(self, scope: str | None) -> str | None:
        return self.scope if scope is None else check_scope(scope)

    def _named(self, scope: str | None) -> str:
        if scope is not None:
            return check_scope(scope)
        if self.scope is None:
            raise InvalidInput(
                'memory needs a scope: name one, as in Refold(scope="my-project"), or pass scope='
            )
        return self.scope

    def _writer(self, scope: str | None, author: Author, source: str | None, quote: str | None) -> Writer:
        scope = self._named(scope)
        if author not in ("person", "agent"):
            raise InvalidInput('the author is "person" or "agent"')
        citation = self._citation(scope, source, inputs.check_note(quote, "the quote"))
        claim = Citation("user" if author == "person" else "agent")
        return Writer(scope, author, citation or claim, self._memory.clock())

    def _citation(self, scope: str, source: str | None, quote: str | None) -> Citation | None:
        quote = quote and self._memory.database.redactor.text(quote)  # as the log has it
        if source is not None:
            with self._memory.database.read() as connection:
                entry = lookup.find_entry(connection, source, scope)
            if entry.body is None:
                raise NotFound(f"{ref_of(entry.id)} was forgotten")
            return sources.cite_quote([entry], quote) if quote else sources.cite_entry(entry)
        if quote is None:
            return None
        found = self._memory.index.search(demanding(quote), scope, limit=_QUOTE_CANDIDATES)
        with self._memory.database.read() as connection:
            return sources.cite_quote(log.read_entries(connection, [item.entry_id for item in found]), quote)
