"""The exchange as middleware of an Anthropic cloud client, which signs and routes a request only afterwards.

Middleware sees the Messages API as it is everywhere else, so nothing here knows any one cloud.
"""

from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import anthropic
import httpx2
import msgspec

from refold.adapters.libraries import managed
from refold.exchange.engine import Engine
from refold.exchange.options import OWN_HEADER_PREFIX
from refold.memory.ingest import dump_sdk_object
from refold.wire.dialects import route


def with_middleware(engine: Engine, library: ModuleType, client: Any) -> Any:
    """refold comes last, so that the client's other middleware sees neither folds nor hidden turns."""
    middleware = _Folding(engine, library, client)
    others = [each for each in client.middleware if not is_folding(each)]
    middleware.wrapped = client.copy(middleware=[*others, middleware])
    return middleware.wrapped


def is_folding(middleware: object) -> bool:
    return isinstance(middleware, _Folding)


class _Folding(anthropic.Middleware):
    wrapped: Any

    def __init__(self, engine: Engine, library: ModuleType, original: Any) -> None:
        self._engine = engine
        self._library = library
        self._original = original  # an SDK client closes its connections when it is collected

    def handle(self, request: anthropic.APIRequest, call_next: Any) -> Any:
        if not _is_model_call(request):
            return call_next(_without_own_headers(request))
        attempt = _Attempt(self._library, self.wrapped.base_url, request, call_next)
        response = managed(self._engine, self._library, attempt).handle_request(attempt.as_http)
        if not request.stream or response.is_error:
            response.read()
        return self._for_the_sdk(anthropic.APIResponse, attempt, response)

    async def handle_async(self, request: anthropic.APIRequest, call_next: Any) -> Any:
        if not _is_model_call(request):
            return await call_next(_without_own_headers(request))
        attempt = _Attempt(self._library, self.wrapped.base_url, request, call_next)
        response = await managed(self._engine, self._library, attempt).handle_async_request(attempt.as_http)
        if not request.stream or response.is_error:
            await response.aread()
        return self._for_the_sdk(anthropic.AsyncAPIResponse, attempt, response)

    def _for_the_sdk(self, response_type: Any, attempt: "_Attempt", response: Any) -> Any:
        request, response.request = attempt.request, attempt.last_sent
        return response_type(
            raw=response,
            cast_to=request.cast_to,
            client=self.wrapped,
            stream=request.stream,
            stream_cls=request.stream_cls,
            options=request.options,
            retries_taken=request.retries_taken,
        )


class _Attempt:
    """The rest of the SDK's pipeline as a transport. Each pass of the exchange is signed on its own."""

    def __init__(
        self, library: ModuleType, base_url: Any, request: anthropic.APIRequest, call_next: Any
    ) -> None:
        self._library = library
        self.request = request
        self._call_next = call_next
        self.as_http = self.last_sent = library.Request(
            "POST",
            base_url.join(request.url),  # it only names the upstream: the client chooses the real address
            headers={name: value for name, value in request.headers.items() if isinstance(value, str)},
            content=msgspec.json.encode(request.json, enc_hook=dump_sdk_object),
        )

    def handle_request(self, request: Any) -> Any:
        return self._received(self._call_next(self._pass(request)))

    async def handle_async_request(self, request: Any) -> Any:
        return self._received(await self._call_next(self._pass(request)))

    def _pass(self, sent: Any) -> anthropic.APIRequest:
        changed = {
            name: value
            for name, value in sent.headers.items()
            if name != "content-length" and value != self.as_http.headers.get(name)
        }
        body = msgspec.json.decode(sent.content)
        request = self.request.copy(
            url=sent.url.raw_path.decode(),
            headers={**self.request.headers, **changed, **_omissions(self.request)},
            body=body,
            timeout=self._library.Timeout(**limits)
            if (limits := sent.extensions.get("timeout"))
            else anthropic.not_given,
        )
        request.stream = body.get("stream") is True  # a pass of refold's own need not stream
        return request

    def _received(self, answer: Any) -> Any:
        response = answer.http_response
        self.last_sent = response.request
        if self._library is httpx2:
            return response
        from refold.adapters.older_clouds import without_frames

        return without_frames(response)


def _is_model_call(request: anthropic.APIRequest) -> bool:
    return request.method.upper() == "POST" and route(urlsplit(request.url).path) is not None


def _omissions(request: anthropic.APIRequest) -> dict[str, anthropic.Omit]:
    return {name: anthropic.omit for name in request.headers if name.lower().startswith(OWN_HEADER_PREFIX)}


def _without_own_headers(request: anthropic.APIRequest) -> anthropic.APIRequest:
    omissions = _omissions(request)
    return request.copy(headers={**request.headers, **omissions}) if omissions else request
