"""Memory as an MCP server. Whoever calls it is an agent, with an agent's rights, in one scope.

The tools' names hold "refold_", which is how the index knows not to take in what they return.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from refold.errors import InvalidInput, RefoldError
from refold.memory import forgetting, hits, provenance, tools
from refold.memory.caller import Caller
from refold.memory.reading import read_page
from refold.memory.recall import FilterKind
from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.store.records import Kind

_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(
    read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)
_ERASES = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
_ARGUMENTS = (
    " `key` names what can change, such as an address: saving it again replaces the record."
    " `quote` is the exact words, in an archived session, that it rests on."
)
_MOST_HITS, _TOKENS_PER_HIT = 50, 30  # a hit is seldom shorter, so more would be read and then not fit


def build_server(memory: Memory, scope: str) -> MCPServer:
    scoped = ScopedMemory(memory, scope)
    server = MCPServer(
        "refold",
        instructions="Durable memory for this project. Recall before you guess or redo work.",
        log_level="WARNING",
    )

    @server.tool(annotations=_READS, structured_output=False)
    def refold_recall(
        query: str | None = None,
        ref: str | None = None,
        page: int = 1,
        kind: FilterKind | None = None,
        tags: dict[str, str] | None = None,
        session: str | None = None,
        since: str | None = None,
        until: str | None = None,
        as_of: str | None = None,
        budget: int = tools.RECALL_TOKENS,
    ) -> str:
        """Search saved records and archived sessions with `query`, or read one whole by its `ref`.

        "Quotes" demand an exact phrase. `kind` is a record's kind, "record" or "passage".
        Times are ISO dates, and `as_of` gives what was believed then. `budget` is in tokens.
        """
        with _told_to_the_client():
            if ref:
                return read_page(memory, Caller(scope, "", memory.clock(), ()), ref, page).text
            if query is None:
                raise InvalidInput("give a `query` to search for, or a `ref` to read")
            limit = min(max(budget // _TOKENS_PER_HIT, 1), _MOST_HITS)
            found = scoped.recall(
                query,
                limit,
                page=page,
                budget=budget,
                kind=kind,
                tags=tags,
                session=session,
                since=since,
                until=until,
                as_of=as_of,
            )
            return hits.as_text(found, query, page)

    @server.tool(description=tools.WORTH_REMEMBERING + _ARGUMENTS, annotations=_ADDS, structured_output=False)
    def refold_remember(
        text: str, kind: Kind | None = None, key: str | None = None, quote: str | None = None
    ) -> str:
        with _told_to_the_client():
            return tools.receipt(scoped.remember(text, kind, key=key, quote=quote, author="agent"), quote)

    @server.tool(annotations=_ADDS, structured_output=False)
    def refold_correct(id: str, text: str, reason: str | None = None, quote: str | None = None) -> str:
        """Replace a record that no longer holds. The old version stays in its history."""
        with _told_to_the_client():
            return tools.receipt(scoped.correct(id, text, reason=reason, quote=quote, author="agent"), quote)

    @server.tool(annotations=_READS, structured_output=False)
    def refold_why(id: str) -> str:
        """Every version of a record: who wrote it, when, why, and the turn that it came from."""
        with _told_to_the_client():
            return provenance.as_text(provenance.explain(memory, scope, id))

    @server.tool(annotations=_ERASES, structured_output=False)
    def refold_forget(id: str) -> str:
        """Erase, for good, a record that an agent wrote. If it is only out of date, correct it instead."""
        with _told_to_the_client():
            return forgetting.forget(memory, scope, id, author="agent").summary()

    return server


@contextmanager
def _told_to_the_client() -> Iterator[None]:
    try:
        yield
    except RefoldError as error:
        raise ToolError(str(error)) from error
