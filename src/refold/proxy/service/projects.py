"""One proxy for every project: each request gets its repository's scope and policy, and its own upstream."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import httpx2
from cachetools import LRUCache

from refold import config
from refold.adapters.hosts.notes import Notes
from refold.adapters.transport import Transport
from refold.errors import InvalidInput
from refold.exchange.engine import Engine
from refold.exchange.options import SCOPE_HEADER
from refold.hosts.requests import Sender, sender_of
from refold.memory.scopes import repository_scope
from refold.proxy.failures import ProxyError
from refold.proxy.request_log import RequestRecord, current_request
from refold.proxy.upstreams import Connections, Upstreams
from refold.wire.dialects import route

_MOST_POLICIES = 8
_WAITS_FOR_A_FOLDER = 100
_HAS_TOOLS = re.compile(rb'"tools": ?\[\{')


class ProjectTransport(httpx2.AsyncBaseTransport):
    def __init__(self, users_settings: Mapping[str, Any], engine: Engine, inner: Connections) -> None:
        self._users_settings, self._engine, self._inner = users_settings, engine, inner
        self._notes = Notes()
        self._engines: LRUCache[str, Engine] = LRUCache(_MOST_POLICIES)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        logged, engine = current_request.get(), self._engine
        if (sender := logged.sender) and request.method == "POST" and route(request.url.path):
            status = self._notes.read("status", sender.session)
            logged.folder = await self._folder_of(sender, request.content)
            # A session's entries are named after its scope, so that stays, even if its worktree is deleted.
            scope = engine.scope or status.get("scope") or (logged.folder and repository_scope(logged.folder))
            if scope and SCOPE_HEADER not in request.headers:
                request.headers = httpx2.Headers(
                    [*request.headers.raw, (SCOPE_HEADER.encode(), scope.encode())]
                )
            engine = self._engine_for(logged)
        return await Transport(engine, self._inner).handle_async_request(request)

    async def _folder_of(self, sender: Sender, body: bytes) -> Path | None:
        """A request for a title names none, and may come just before the one that does."""
        for _ in range(_WAITS_FOR_A_FOLDER):
            if noted := self._notes.read("began", sender.session).get("folder"):
                return Path(noted)
            if folder := sender.folder(body):
                self._notes.write("began", sender.session, folder=str(folder))
                return folder
            if _HAS_TOOLS.search(body):
                break
            await anyio.sleep(0.1)
        return None

    def _engine_for(self, logged: RequestRecord) -> Engine:
        try:
            policy = config.policy_for(logged.folder, users=self._users_settings)
        except InvalidInput as error:
            logged.notice = f"{config.FILE_NAME} is ignored: see `refold doctor`"
            self._engine.say_once(f"Ignored: {error}")
            return self._engine
        if policy == self._engine.policy:
            return self._engine
        if repr(policy) not in self._engines:
            engine = self._engines[repr(policy)] = replace(self._engine, policy=policy)
            engine.host_settings = self._engine.host_settings
        return self._engines[repr(policy)]


class SessionUpstreams(Upstreams):
    """A session that was started with a base URL in its shell must not have its key sent anywhere else."""

    def url(self, path: str, query: bytes, headers: Mapping[str, str]) -> httpx2.URL:
        sender = sender_of(headers)
        own = sender and Notes().read("began", sender.session).get("upstream")
        if not own:
            return super().url(path, query, headers)
        try:
            redirected = Upstreams(named=dict.fromkeys(("anthropic", "openai", *self.named), own))
        except InvalidInput as error:
            raise ProxyError(400, str(error)) from None
        return redirected.url(path, query, headers)
