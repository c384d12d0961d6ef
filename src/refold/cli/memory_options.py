"""What the memory commands share."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from refold.cli.common import print_json
from refold.errors import StoreError
from refold.figures import printable

if TYPE_CHECKING:
    from refold.memory.service import Memory
    from refold.store.database import Database
    from refold.store.records import Record

ScopeOption = Annotated[
    str | None,
    typer.Option("--scope", envvar="REFOLD_SCOPE", help="Whose memory. Default: this git repository's."),
]
OnlyScopeOption = Annotated[
    str | None, typer.Option("--scope", help="Look only in this scope. Default: the whole store.")
]
EmbeddingsOption = Annotated[
    bool, typer.Option("--embeddings", envvar="REFOLD_EMBEDDINGS", help="Also search by meaning (an extra).")
]


@contextmanager
def opened(store: str | None, *, create: bool = True, embeddings: bool = False) -> Iterator["Memory"]:
    from refold.memory.service import Memory

    with (
        opened_store(store, create=create) as database,
        closing(Memory(database, embeddings=embeddings)) as memory,
    ):
        yield memory


@contextmanager
def opened_store(store: str | None, *, create: bool) -> Iterator["Database"]:
    from refold.store.database import Database

    with closing(Database(store)) as database:
        if store and not create and database.path and not database.path.exists():
            raise StoreError(f"there is no store at {database.name}")
        yield database


def named_or_repository(scope: str | None) -> str:
    from refold.memory.scopes import check_scope, repository_scope

    return repository_scope() if scope is None else check_scope(scope)


def usual_scope() -> str | None:
    """For a command whose --scope does more than the variable should."""
    return os.environ.get("REFOLD_SCOPE") or None


def named_or_any(scope: str | None) -> str | None:
    return None if scope is None else named_or_repository(scope)


def say(text: str) -> None:
    print(printable(text), flush=True)  # or a note on stderr can land before its last newline


def answer(as_json: bool, value: object, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)


def record_json(record: "Record") -> dict[str, Any]:
    from refold.store.records import STORED

    stored = {name: getattr(record, name) for name in STORED if name != "identity"}
    return stored | {"current": record.current, "source_gone": record.source_gone}
