"""Writing, finding, tracing and forgetting. Whoever types these commands counts as a person."""

import sys
from typing import TYPE_CHECKING, Annotated, cast

import typer

from refold.cli import upkeep
from refold.cli.common import JsonOption, RedactOption, StoreOption, print_json
from refold.cli.memory_options import (
    EmbeddingsOption,
    OnlyScopeOption,
    ScopeOption,
    answer,
    named_or_any,
    named_or_repository,
    opened,
    opened_store,
    record_json,
    say,
)
from refold.errors import InvalidInput, NotFound
from refold.figures import printable

if TYPE_CHECKING:
    from refold.memory.hits import Hit
    from refold.store.log import Entry
    from refold.store.records import Kind, Record

commands = typer.Typer()
commands.add_typer(upkeep.commands)

_KINDS = "fact, decision, rule, preference, dead_end or task"

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A record's id.")]
TextArgument = Annotated[str, typer.Argument(metavar="TEXT", help="One fact that can stand alone.")]
SourceOption = Annotated[str | None, typer.Option(help="The ref of the log entry that it came from.")]
QuoteOption = Annotated[str | None, typer.Option(help="Words that it rests on. They must be in the log.")]
KindOption = Annotated[str | None, typer.Option(help=f"One of {_KINDS}.")]
KeyOption = Annotated[str | None, typer.Option(help="Its subject. The same key again replaces it.")]
TagOption = Annotated[list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="May be repeated.")]
ExpiresOption = Annotated[str | None, typer.Option(help="The ISO date or time when it ends.")]
TimeOption = Annotated[str | None, typer.Option(help="An ISO date or time, in UTC unless it says otherwise.")]


@commands.command()
def show(
    ref: Annotated[
        str, typer.Argument(metavar="REF", help="A log entry's ref, a record's id, or a session's id.")
    ],
    scope: OnlyScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print an original, or a session's messages. With --json, exactly as they were sent."""
    import msgspec

    from refold.memory import lookup
    from refold.store import log, sessions

    scope = named_or_any(scope)
    with opened_store(store, create=False) as database, database.read() as connection:
        try:
            found = lookup.find(connection, ref, scope)
        except (InvalidInput, NotFound):
            if not (tip := lookup.end_of_session(connection, ref, scope)):
                raise
            label = sessions.label_of(connection, tip.session)
            shown = [_original(entry, label) for entry in log.ancestry(connection, tip.id) if entry.body]
            if not shown:
                raise NotFound(f"session {ref!a} was forgotten") from None
            answer(as_json, [msgspec.Raw(body) for body, _ in shown], "\n\n".join(text for _, text in shown))
        else:
            body, text = _original(found, sessions.label_of(connection, found.session))
            answer(as_json, msgspec.Raw(body), text)


def _original(found: "Entry | Record", label: str | None) -> tuple[bytes, str]:
    """As JSON, and for a person. `label` is the caller's id for its session."""
    import msgspec

    from refold.memory import framing
    from refold.memory.reading import speaker
    from refold.memory.sources import message_of
    from refold.store.records import Record
    from refold.wire.chain import ref_of

    if isinstance(found, Record):
        body, heading, text = (
            msgspec.json.encode(record_json(found)),
            framing.record_heading(found),
            found.text,
        )
    elif found.body and (message := message_of(found)):
        body, text = found.body, message.text
        session = f"{found.session} ({label})" if label else found.session
        heading = f"[{ref_of(found.id)}] {speaker(message)}, {framing.minute(found.at)}, session {session}"
    else:
        raise NotFound(f"{ref_of(found.id)} was forgotten")
    heading += f", scope {found.scope}" if found.scope else ""
    return body, f"{heading}\n\n{text}"


@commands.command()
def remember(
    text: TextArgument,
    kind: KindOption = None,
    key: KeyOption = None,
    tag: TagOption = None,
    expires: ExpiresOption = None,
    pin: Annotated[bool, typer.Option("--pin", help="Put it in every briefing and checkpoint.")] = False,
    source: SourceOption = None,
    quote: QuoteOption = None,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save a record for later sessions."""
    from refold.memory.scoped import ScopedMemory

    with opened(store) as memory:
        scoped = ScopedMemory(memory, named_or_repository(scope))
        new = scoped.remember(
            text,
            cast("Kind", kind),
            key=key,
            tags=_tags(tag),
            expires=expires,
            pin=pin,
            source=source,
            quote=quote,
        )
        _report("Corrected" if new.version > 1 else "Remembered", new, as_json)


@commands.command()
def correct(
    record: IdArgument,
    text: TextArgument,
    reason: Annotated[str | None, typer.Option(help="Why it changed.")] = None,
    kind: KindOption = None,
    key: KeyOption = None,
    tag: TagOption = None,
    expires: ExpiresOption = None,
    source: SourceOption = None,
    quote: QuoteOption = None,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a record by a new version. The old one stays in its history."""
    from refold.memory.scoped import ScopedMemory

    with opened(store, create=False) as memory:
        scoped = ScopedMemory(memory, named_or_repository(scope))
        new = scoped.correct(
            record,
            text,
            reason=reason,
            kind=cast("Kind", kind),
            key=key,
            tags=_tags(tag),
            expires=expires,
            source=source,
            quote=quote,
        )
        _report("Corrected", new, as_json)


@commands.command()
def approve(
    record: IdArgument, scope: ScopeOption = None, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Stand behind an agent's record, so that nested scopes inherit it, or behind one side of a dispute."""
    from refold.memory import writing

    with opened(store, create=False) as memory:
        _report("Approved", writing.approve(memory, named_or_repository(scope), record), as_json)


@commands.command()
def pin(
    record: IdArgument,
    off: Annotated[bool, typer.Option("--off", help="Unpin it.")] = False,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a record in every briefing and checkpoint."""
    from refold.memory.writing import set_pinned

    with opened(store, create=False) as memory:
        changed = set_pinned(memory, named_or_repository(scope), record, not off)
    _report("Unpinned" if off else "Pinned", changed, as_json)


@commands.command()
def recall(
    query: Annotated[str | None, typer.Argument(help="Any text. Leave it out to list the records.")] = None,
    limit: Annotated[int, typer.Option(help="The most hits to show.")] = 10,
    page: Annotated[int, typer.Option(help="Which page of that many hits.")] = 1,
    budget: Annotated[int | None, typer.Option(help="The most tokens to show.")] = None,
    kind: Annotated[str | None, typer.Option(help="A record's kind, or file, record or passage.")] = None,
    session: Annotated[str | None, typer.Option(help="Only from this session.")] = None,
    tag: TagOption = None,
    expired: Annotated[bool, typer.Option("--expired", help="Include records that have expired.")] = False,
    since: TimeOption = None,
    until: TimeOption = None,
    as_of: Annotated[str | None, typer.Option(help="What was believed at this date or time.")] = None,
    embeddings: EmbeddingsOption = False,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search the records and the archived sessions."""
    from refold.memory import recall as recalling
    from refold.memory.hits import caveat

    scope = named_or_repository(scope)
    filters = recalling.RecallFilters.checked(
        kind, session, since, until, as_of, tags=_tags(tag), expired=expired
    )
    with opened(store, create=False, embeddings=embeddings) as memory:
        if query is None:
            hits = list(map(recalling.record_hit, recalling.list_records(memory, scope, filters)))
        else:
            hits = recalling.recall(
                memory, scope, query, limit=limit, page=page, budget=budget, filters=filters
            )
    names = ("ref", "text", "kind", "at", "source", "session", "score", "corrected_by", "match", "highlights")
    if as_json:
        print_json([{name: getattr(hit, name) for name in names} for hit in hits])
    else:
        blocks = [caveat(hits, query or ""), *map(_highlighted, hits)]
        typer.echo("\n\n".join(filter(None, blocks)) or printable(f"Nothing found in the scope {scope}."))


@commands.command()
def why(
    record: IdArgument, scope: ScopeOption = None, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Show every version of a record, with the turn that it came from."""
    from refold.memory import provenance

    with opened(store, create=False) as memory:
        versions = provenance.explain(memory, named_or_repository(scope), record)
    rows = [record_json(version.record) | {"turn": version.turn} for version in versions]
    answer(as_json, rows, provenance.as_text(versions))


@commands.command()
def forget(
    ref: Annotated[str | None, typer.Argument(help="A record's id, or a log entry's ref.")] = None,
    text: Annotated[
        str | None,
        typer.Option(help="Forget this string wherever it stands instead. - reads standard input."),
    ] = None,
    session: Annotated[str | None, typer.Option(help="Forget this whole session instead.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Forget the whole scope instead.")] = False,
    nested: Annotated[bool, typer.Option("--nested", help="With --all, also the scopes inside it.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before --all.")] = False,
    unscoped: Annotated[bool, typer.Option("--unscoped", help="It was logged without a scope.")] = False,
    scope: ScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase a record with its versions, a log entry, a string, a session or a scope, for good."""
    from refold.memory import forgetting

    named = [ref is not None, text is not None, session is not None, everything]
    if named.count(True) != 1 or (nested and not everything):
        raise InvalidInput(
            "name one thing to forget: a ref, --text, --session, or --all (perhaps with --nested)"
        )
    scope = "" if unscoped else named_or_repository(scope)
    with opened(store, create=False) as memory:
        if ref is not None:
            outcome = forgetting.forget(memory, scope, ref)
        elif text is not None:
            outcome = forgetting.forget_text(memory, sys.stdin.read() if text == "-" else text, scope)
        elif session is not None:
            outcome = forgetting.forget_session(memory, scope, session)
        else:
            what = (
                f"the scope {scope}{' and those inside it' if nested else ''}"
                if scope
                else "what has no scope"
            )
            if not yes:
                typer.confirm(f"Erase all of {what}?", abort=True, err=True)
            outcome = forgetting.forget_scope(memory, scope, nested=nested)
    answer(as_json, outcome, outcome.summary())


@commands.command()
def mcp(
    embeddings: EmbeddingsOption = False,
    scope: ScopeOption = None,
    store: StoreOption = None,
    redact: RedactOption = None,
) -> None:
    """Serve memory to an MCP client, over standard input and output."""
    from refold.adapters.mcp import build_server

    with opened(store, embeddings=embeddings) as memory:
        build_server(memory, named_or_repository(scope)).run("stdio")


def _tags(given: list[str] | None) -> dict[str, str] | None:
    if given and not all("=" in pair for pair in given):
        raise InvalidInput("a tag is NAME=VALUE, such as crm=4411")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)} if given else None


def _highlighted(hit: "Hit") -> str:
    """`typer.echo` drops the styles where the output is not a terminal."""
    from refold.memory.framing import quoted

    text = hit.marked(lambda match: typer.style(printable(match), bold=True, underline=True), printable)
    return f"{printable(hit.heading)}\n{quoted(text.strip())}"


def _report(done: str, record: "Record", as_json: bool) -> None:
    from refold.memory import framing

    if as_json:
        similar = list(map(record_json, record.similar))
        print_json(
            record_json(record) | {"duplicate": record.duplicate, "merged": record.merged, "similar": similar}
        )
        return
    say(f"{'Already there' if record.duplicate else done}, in the scope {record.scope}:")
    say(framing.record_block(record))
    if record.merged:
        say(f"A record said that already, so it was merged with {record.merged} as its next version.")
    if record.similar:
        say("\nIt may be replacing these. If one no longer holds, correct it with the same text:")
        say("\n".join(map(framing.record_block, record.similar)))
