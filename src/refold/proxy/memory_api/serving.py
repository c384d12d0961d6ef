"""Answering a memory call or an MCP request, once it is known who asks and in which scope."""

import tempfile
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio.to_thread
import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.types import Message, Send

from refold.errors import Conflict, InvalidInput, NotFound, RefoldError
from refold.exchange.engine import Engine
from refold.exchange.options import SCOPE_HEADER
from refold.memory.scoped import ScopedMemory
from refold.memory.scopes import check_scope
from refold.proxy.access import Gate, Grant, asked_scope
from refold.proxy.bodies import ClientBody
from refold.proxy.failures import ProxyError
from refold.proxy.memory_api import openapi
from refold.proxy.memory_api.calls import CALLS, MemoryCall, encoded
from refold.proxy.request_log import RequestRecord, logger
from refold.proxy.room import Room
from refold.proxy.settings import Settings

if TYPE_CHECKING:
    from mcp.server import MCPServer

_STATUS = {InvalidInput: 400, NotFound: 404, Conflict: 409}
_MCP_SERVERS_KEPT = 64
_THREADS = 8  # of their own, so that slow calls hold up no model's request


class MemoryApi:
    def __init__(self, prefix: str, engine: Engine, settings: Settings, gate: Gate, room: Room) -> None:
        self._prefix, self._engine, self._settings = prefix, engine, settings
        self._gate, self._room = gate, room
        self._threads = anyio.CapacityLimiter(_THREADS)
        self._mcp_server = lru_cache(_MCP_SERVERS_KEPT)(self._build_mcp_server)

    async def serve(self, request: Request, token: str | None, logged: RequestRecord, send: Send) -> None:
        async def noting_the_status(message: Message) -> None:
            logged.status = message.get("status", logged.status)
            await send(message)

        try:
            await self._answer(request, logged.path.removeprefix(self._prefix), token, noting_the_status)
        except ClientDisconnect:
            pass
        except (ProxyError, RefoldError) as error:
            status = error.status if isinstance(error, ProxyError) else _STATUS.get(type(error), 503)
            if status == 503:  # the message names the store, which is no business of a tenant's
                logger.error("%s", error)
            refusal = openapi.CallRefusal("refold cannot use its store" if status == 503 else str(error))
            await _json(msgspec.json.encode(refusal), status)(
                request.scope, request.receive, noting_the_status
            )

    async def _answer(self, request: Request, name: str, token: str | None, send: Send) -> None:
        if name == "openapi.json":
            return await _json(openapi.description(self._prefix))(request.scope, request.receive, send)
        grant = self._gate.grant_for_own_call(request.headers, token)
        if grant is None and name != "outcome":  # every user of the machine can reach a loopback port
            raise ProxyError(403, "the memory calls need access tokens: start the proxy with --tokens FILE")
        if grant and not grant.memory:
            raise ProxyError(403, "this token may not use the memory calls")
        if name != "mcp" and name not in CALLS:
            raise ProxyError(404, f"there is no such call; see {self._prefix}openapi.json")
        if request.method != "POST":
            raise ProxyError(405, "use POST")
        asked = request.query_params.get("scope", asked_scope(request.headers))
        if "+" in request.url.query:
            raise InvalidInput("a + in ?scope= may mean itself or a space: write %2B or %20")
        if name == "forget_scope" and asked is None:
            raise InvalidInput(f"name the scope to erase, in ?scope= or the header {SCOPE_HEADER}")
        if name == "mcp":
            return await self._speak_mcp(request, self._scope(grant, asked), send)
        # Without a scope, the list is of all that the token may use.
        is_unscoped = asked is None and (
            name == "scopes" or (name in ("outcome", "price") and not self._has_scope(grant))
        )
        scope = None if is_unscoped else self._scope(grant, asked)
        body = ClientBody(request, self._settings.max_body, self._room)
        with ExitStack() as stack:
            stack.callback(body.release)
            content = await body.decoded(self._settings.timeout)
            work = partial(_run, CALLS[name], ScopedMemory(self._engine.memory, scope), grant, content, stack)
            response = await anyio.to_thread.run_sync(work, limiter=self._threads)
            return await response(request.scope, request.receive, send)

    def _has_scope(self, grant: Grant | None) -> bool:
        return bool(self._engine.scope or (grant and grant.scope_for(None)))

    def _scope(self, grant: Grant | None, asked: str | None) -> str:
        scope = grant.scope_for(asked) if grant else asked
        if scope is None and not self._engine.scope:
            raise InvalidInput(f"memory needs a scope: send ?scope= or the header {SCOPE_HEADER}")
        return check_scope(self._engine.scope if scope is None else scope)

    async def _speak_mcp(self, request: Request, scope: str, send: Send) -> None:
        """Each request stands alone, so any proxy behind a balancer can answer it."""
        server = await anyio.to_thread.run_sync(self._mcp_server, scope)
        from mcp.server.transport_security import TransportSecuritySettings

        checked_by_the_gate = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(
            json_response=True, stateless_http=True, transport_security=checked_by_the_gate
        )
        manager = server.session_manager
        async with manager.run():
            await manager.handle_request(request.scope, request.receive, send)

    def _build_mcp_server(self, scope: str) -> "MCPServer":
        from refold.adapters.mcp import build_server  # it takes half a second to import

        return build_server(self._engine.memory, scope)


def _run(
    call: MemoryCall, memory: ScopedMemory, grant: Grant | None, body: bytes, stack: ExitStack
) -> Response:
    arguments = _arguments(call, body)
    if call.method in (ScopedMemory.export, ScopedMemory.prune) or arguments.get("nested"):
        _check_nested(memory, grant)
    if call.result is Path:
        file = call.method(
            memory, Path(stack.enter_context(tempfile.TemporaryDirectory()), "export"), **arguments
        )
        _check_nested(memory, grant)  # one may have begun meanwhile
        return FileResponse(file)
    result = call.method(memory, scope=memory.scope, **arguments)
    if call.method is ScopedMemory.scopes and grant:
        result = list(filter(grant.allows, result))
    return _json(encoded(call, result))


def _check_nested(memory: ScopedMemory, grant: Grant | None) -> None:
    if grant and not all(map(grant.allows, memory.scopes())):
        raise ProxyError(403, "this call reaches scopes inside this one, which the token may not use")


def _arguments(call: MemoryCall, body: bytes) -> dict[str, Any]:
    try:
        given = msgspec.json.decode(body.decode("utf-8-sig") or "{}", type=call.arguments)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the body is not this call's arguments as JSON: {str(error)[:200]}") from None
    return msgspec.structs.asdict(given)


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")
