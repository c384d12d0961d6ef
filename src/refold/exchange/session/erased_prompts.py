"""Leaving what was erased from a scope's system prompts and tools out of those that are sent again."""

from functools import lru_cache

import msgspec
from msgspec.structs import replace

from refold.exchange.effects import Send
from refold.exchange.engine import Engine
from refold.exchange.outgoing import in_place_of
from refold.memory.fingerprints import recognised
from refold.memory.literals import Literals
from refold.store import erase
from refold.wire import texts
from refold.wire.dialect import Dialect, Raw, Request, split_object


def erased_from_prompts(engine: Engine, scope: str, *, may_read: bool = True) -> frozenset[str]:
    """Fingerprints. The engine must have noticed the store's erasures."""
    if not engine.erasures:
        return frozenset()
    key = f"{engine.erasures} {scope}"
    if (found := engine.erased_from_prompts.get(key)) is None and may_read:
        with engine.database.read() as connection:
            found = frozenset(erase.marked(connection, "prompt", scope))
        engine.erased_from_prompts.put(key, found)
    return found or frozenset()


def without_erased(
    dialect: Dialect, scope: str, fingerprints: frozenset[str], request: Request, original: Send
) -> tuple[Request, Send]:
    """As if the client had left it out itself."""
    if not fingerprints or not (literals := _found(scope, fingerprints, request.preamble.body)):
        return request, original
    names = request.fields.keys() & split_object(request.preamble.body)
    given = {name: request.fields[name] for name in names} | {"lead": request.lead}
    blanked = texts.changed_instructions(msgspec.json.decode(msgspec.json.encode(given)), literals.blanked)
    fields = {name: Raw(msgspec.json.encode(blanked[name])) for name in names}
    lead = [Raw(msgspec.json.encode(each)) for each in blanked["lead"]]
    request = replace(request, fields=request.fields | fields, lead=lead)
    preamble = dialect.parse(dialect.with_history(request, ()), "").preamble
    send = in_place_of(original, dialect.with_history(request, request.history))
    return replace(request, preamble=preamble), send


@lru_cache(maxsize=64)
def _found(scope: str, fingerprints: frozenset[str], preamble: bytes) -> Literals | None:
    found = recognised(scope, fingerprints, texts.instructions_in(preamble))
    return Literals(sorted(map(bytes.decode, found), key=len, reverse=True)) if found else None
