"""Streaming calls that are checked and timed, for the load test and the benchmark of stalls."""

import asyncio
import ssl
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
from proxy_speed import file_excerpts
from proxy_upstream import HEADERS, MARKER, Conversation, started, streamed_content

LONG_HISTORY_BYTES = 3_000_000


@dataclass
class Tally:
    calls: int = 0
    errors: Counter = field(default_factory=Counter)
    first_bytes: list = field(default_factory=list)
    delays: list = field(default_factory=list)  # of an event, beyond the upstream's own pause

    def __str__(self):
        lines = [f"{self.calls:,} calls, {self.errors.total()} errors {dict(self.errors) or ''}"]
        for name, seconds in (("first byte", self.first_bytes), ("an event's delay", self.delays)):
            if len(seconds) > 1:
                marks = (percentile(seconds, 50), percentile(seconds, 99), max(seconds))
                lines.append("  {}: median {:.1f} ms, p99 {:.1f}, most {:.1f}".format(name, *_in_ms(marks)))
        return "\n".join(lines)


def percentile(values, rank):
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


def _in_ms(seconds):
    return [each * 1000 for each in seconds]


def refold_serve(store, upstream_port, *flags, **options):
    command = [Path(sys.executable).with_name("refold"), "serve", "--store", store, *flags]
    command += ["--anthropic-upstream", f"http://127.0.0.1:{upstream_port}"]
    return started(lambda port: [*command, "--port", port], **options)


def new_client():
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them 200 times takes seconds
    limits = httpx2.Limits(keepalive_expiry=None)
    return httpx2.AsyncClient(headers=HEADERS, timeout=120, verify=no_certificates, limits=limits)


def marked_excerpts(marker):
    """No two sessions have the same text, so none is spared work by another."""
    return (f"{marker}\n{excerpt}" for excerpt in file_excerpts())


def long_history(marker):
    """The upstream answers it with a recall, so it is archived, folded and searched in one call."""
    conversation = Conversation(marker, deltas=0, pause=1)
    conversation.grow_to(LONG_HISTORY_BYTES, marked_excerpts(marker))
    return conversation


async def call(client, port, conversation, tally):
    """The blocks of the reply, or None after an error."""
    tally.calls += 1
    try:
        return await _stream(client, port, conversation, tally)
    except (AssertionError, httpx2.HTTPError) as error:
        tally.errors[repr(error)[:200]] += 1
        await asyncio.sleep(1)
        return None


async def _stream(client, port, conversation, tally):
    url, body, chunks = f"http://127.0.0.1:{port}/v1/messages", conversation.body(True), []
    last = time.monotonic()
    async with client.stream("POST", url, content=body) as response:
        async for chunk in response.aiter_raw():
            waited, last = time.monotonic() - last, time.monotonic()
            if not chunks:
                tally.first_bytes.append(waited)
            else:  # after a long stall, several events arrive together
                events = range(1, chunk.count(b"text_delta") + 1)
                tally.delays += [max(waited - nth * conversation.pause, 0) for nth in events]
            chunks.append(chunk)
    content = b"".join(chunks)
    assert response.status_code == 200, content
    expected = {conversation.marker.encode()} if conversation.deltas else set()
    assert set(MARKER.findall(content)) == expected, "another session's text"
    return streamed_content(content)
