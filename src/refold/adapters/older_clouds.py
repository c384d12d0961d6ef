"""Making the cloud clients of anthropic 0.x show their middleware what later ones do.

They keep their default headers from it, and Bedrock's gives it AWS's binary frames for a stream.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import httpx
from anthropic._streaming import SSEDecoder
from anthropic.lib.bedrock._stream_decoder import AWSEventStreamDecoder  # type: ignore[import-not-found]

from refold.exchange.options import OWN_HEADER_PREFIX

_FRAMES = "application/vnd.amazon.eventstream"


def overrides(kind: Any, is_folding: Callable[[object], bool]) -> dict[str, Any]:
    is_bedrock = any(base.__name__ == "BaseBedrockClient" for base in kind.__mro__)

    def request(client: Any, cast_to: Any, options: Any, **others: Any) -> Any:
        defaults = {
            name: value
            for name, value in client._custom_headers.items()
            # Bedrock's client would move a call's betas to the body, and leaves default ones alone.
            if not is_bedrock or name.lower().startswith(OWN_HEADER_PREFIX)
        }
        own = options.headers or {}
        given = {name.lower() for name in own}
        options.headers = {name: value for name, value in defaults.items() if name.lower() not in given} | {
            **own
        }
        return kind.request(client, cast_to, options, **others)

    def decoder(client: Any) -> Any:
        return SSEDecoder() if any(map(is_folding, client.middleware)) else kind._make_sse_decoder(client)

    return {"request": request, "_make_sse_decoder": decoder}


def without_frames(response: httpx.Response) -> httpx.Response:
    if not response.headers.get("content-type", "").startswith(_FRAMES):
        return response
    outdated = ("content-type", "content-length", "content-encoding")
    headers = [pair for pair in response.headers.multi_items() if pair[0] not in outdated]
    return httpx.Response(
        response.status_code,
        headers=[*headers, ("content-type", "text/event-stream")],
        stream=_Events(response),
    )


class _Events(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        yield from map(_encoded, AWSEventStreamDecoder().iter_bytes(self._response.iter_bytes()))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for event in AWSEventStreamDecoder().aiter_bytes(self._response.aiter_bytes()):
            yield _encoded(event)

    def close(self) -> None:
        self._response.close()

    async def aclose(self) -> None:
        await self._response.aclose()


def _encoded(event: Any) -> bytes:
    lines = "".join(f"data: {line}\n" for line in event.data.split("\n"))
    return f"event: {event.event}\n{lines}\n".encode()
