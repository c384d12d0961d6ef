"""The OpenAPI description of the memory calls, made from the types that check them."""

import inspect
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, get_args

import msgspec

from refold import __version__
from refold.exchange.options import SCOPE_HEADER
from refold.proxy.memory_api.calls import CALLS, MemoryCall

_REFERENCE = "#/components/schemas/{name}"
_REFUSALS = {
    "400": "The input cannot be used. Nothing was changed.",
    "401": "The token is missing or unknown.",
    "403": "The token may not use this scope.",
    "404": "The scope has no such ref, id or session.",
    "409": "Someone else changed the record first.",
    "413": "The body is too large.",
    "503": "The store is not available.",
}


class CallRefusal(msgspec.Struct):
    error: str


@cache
def description(prefix: str) -> bytes:
    types = [CallRefusal, *(each for call in CALLS.values() for each in (call.arguments, *_results(call)))]
    schemas, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schema_of = dict(zip(types, schemas, strict=True))
    for component in components.values():
        _without_defaults(component, required=not component["title"].endswith("Arguments"))
    return msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "refold memory", "version": __version__},
            "security": [{"token": []}, {}],
            "paths": {
                f"{prefix}{name}": {"post": _operation(call, schema_of)} for name, call in CALLS.items()
            },
            "components": {
                "schemas": components,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )


def _results(call: MemoryCall) -> tuple[Any, ...]:
    if call.result is Path:
        return ()
    return get_args(call.result) if isinstance(call.result, UnionType) else (call.result,)


def _without_defaults(component: dict[str, Any], *, required: bool) -> None:
    """Generators take a field that has a default for one that must be sent. A result has every field."""
    for field in component["properties"].values():
        if (default := field.pop("default", None)) is not None and not required:
            field["description"] = f"Default: {msgspec.json.encode(default).decode()}."
    if required:
        component["required"] = list(component["properties"])


def _operation(call: MemoryCall, schema_of: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    def as_json(*types: Any) -> dict[str, Any]:
        schemas = [schema_of[each] for each in types]
        return {"application/json": {"schema": schemas[0] if len(schemas) == 1 else {"anyOf": schemas}}}

    file = {"application/octet-stream": {"schema": {"type": "string"}}}
    result = {"description": "Done.", "content": as_json(*_results(call)) if _results(call) else file}
    refusals = {
        status: {"description": why, "content": as_json(CallRefusal)} for status, why in _REFUSALS.items()
    }
    scope = {"name": "scope", "in": "query", "schema": {"type": "string"}}
    return {
        "operationId": call.method.__name__,
        "description": inspect.getdoc(call.method) or "",
        "parameters": [scope | {"description": f"Or the header {SCOPE_HEADER}. Default: the token's own."}],
        "requestBody": {"required": True, "content": as_json(call.arguments)},
        "responses": {"200": result, **refusals},
    }
