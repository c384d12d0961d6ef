"""Plays a transcript through a context manager to the stand-in provider, as a live client would.

Each request holds a system prompt of filler, a definition for each tool that the session used, and the
whole history, with the replies as the stand-in gave them. Anthropic requests have cache markers on the
system prompt and the last block. Recorded thinking, empty replies and tool calls that never ran are not
played.
"""

from collections.abc import Callable

import httpx2
import msgspec

from refold.billing.cost import cost
from refold.billing.prices import Catalog
from refold.errors import InvalidInput
from refold.hosts.logs.transcript import Json, Transcript
from refold.replay.baselines import SUMMARY_REQUEST, SUMMARY_TOKENS, Manager, filler, unmanaged
from refold.replay.clients import CLIENTS, Client
from refold.replay.closed_steps import ClosedSteps
from refold.replay.received import ReceivedRequest
from refold.replay.results import PlayedCall, ReplayResult
from refold.replay.scores import Losses, Scorer
from refold.replay.standin import Call, Reply, StandIn
from refold.replay.standin.script import Answer

DEFAULT_MODEL = "claude-sonnet-5"
DEFAULT_OPENAI_MODEL = "gpt-6.2-sol"
SYSTEM_TOKENS = 15_000
NOTE_TOKENS = 600
LOOKUP_OUTPUT_TOKENS = 100
MISS_LOOKUP_TOKENS = 700
REREAD_LOOKUP_TOKENS = 2_500

SideScript = Callable[[Call], Answer]

_PRICES = Catalog()
_HEADERS = {"content-type": "application/json", "anthropic-version": "2026-10-21"}
_encode = msgspec.json.Encoder().encode


def replay(
    transcript: Transcript,
    manager: Manager = unmanaged,
    *,
    model: str = DEFAULT_MODEL,
    dialect: str = "anthropic",
    limit: int | None = None,
    side_script: SideScript | None = None,
    keep_bodies: bool = False,
) -> ReplayResult:
    """Play the first `limit` calls, or all, and score what the provider received.

    `side_script` answers what the manager asks for itself, a summary or a note. By default it gives filler.

    Such a request ends with user text that holds `[refold]` and `handover note`, and is billed but not
    scored. `keep_bodies` keeps each scored request in its call's `body`.
    """
    check_settings(model, dialect)
    client = CLIENTS[dialect]
    calls = transcript.calls[:limit]
    provider = _Provider(side_script or answer_with_filler)
    settings = client.settings(transcript, filler(transcript.preamble_tokens or SYSTEM_TOKENS))
    conversation = _Conversation(client, {"model": model, **settings})
    scorer, closed_steps = Scorer(transcript), ClosedSteps(transcript)
    result = ReplayResult()
    with manager(provider.standin, lambda: provider.now) as transport:
        for call in calls:
            provider.expect(client.reply(transcript, call.position), call.time)
            response = transport.handle_request(conversation.ask(client.turn(transcript, call.position - 1)))
            response.read()
            response.close()
            if response.status_code != 200 or provider.answered is None:
                result.stopped = (
                    f"call {len(result.calls) + 1} got {response.status_code} {response.text[:300]}"
                )
                break
            conversation.add(client.echo(msgspec.json.decode(response.content)))
            answered, request = provider.answered
            window, losses = answered.prompt_tokens, scorer.score(call, request)
            usage = [each.usage for each in provider.standin.calls if each.usage]
            dollars = sum(cost(each, model, _PRICES).total or 0.0 for each in usage)
            lookup = lookup_dollars(model, window, losses)
            body = request.body if keep_bodies else None
            folded = bool(result.calls) and window < result.calls[-1].window
            closed = folded and closed_steps.is_closed(call.position)
            result.calls.append(
                PlayedCall(call, window, usage, dollars, lookup, losses, body, folded, closed)
            )
    result.refusals = [str(refused.error) for refused in provider.standin.refused]
    result.unplayed = len(calls) - len(result.calls)
    return result


def check_settings(model: str, dialect: str) -> None:
    if dialect not in CLIENTS:
        raise InvalidInput(f"unknown dialect {dialect!r}: choose from {', '.join(CLIENTS)}")
    if _PRICES.rates(model) is None:
        raise InvalidInput(f"price unknown for {model!r}: name a listed model, such as {DEFAULT_MODEL}")


def lookup_dollars(model: str, window: int, losses: Losses) -> float:
    """What fetching the missing text would cost: one more call on the warm window, and its result."""
    rates = _PRICES.rates(model, window) if losses.missed or losses.reread else None
    if rates is None:
        return 0.0
    fetched = REREAD_LOOKUP_TOKENS if losses.reread else MISS_LOOKUP_TOKENS
    return window * rates.cache_read + LOOKUP_OUTPUT_TOKENS * rates.output + fetched * rates.input


def answer_with_filler(call: Call) -> str:
    return filler(
        SUMMARY_TOKENS if ReceivedRequest(call.content).closing_text() == SUMMARY_REQUEST else NOTE_TOKENS
    )


class _Provider:
    """The stand-in on the recorded clock, ready to give one recorded reply."""

    def __init__(self, side_script: SideScript) -> None:
        self.standin = StandIn(self._answer, clock=lambda: self.now, keep_bodies=False)
        self.now = 0.0
        self.answered: tuple[Call, ReceivedRequest] | None = None
        self._reply = Reply("")
        self._side_script = side_script

    def expect(self, reply: Reply, time: float) -> None:
        self._reply, self.now, self.answered = reply, time, None
        self.standin.calls.clear()

    def _answer(self, call: Call) -> Answer:
        request = ReceivedRequest(call.content)
        text = request.closing_text()
        if text == SUMMARY_REQUEST or ("[refold]" in text and "handover note" in text):
            return self._side_script(call)
        self.answered = (call, request)
        return self._reply


class _Conversation:
    """The client's side: each entry is encoded once, and a body is joined from the pieces."""

    def __init__(self, client: Client, settings: Json) -> None:
        self._client = client
        self._entries = [_encode(entry) for entry in settings.pop(client.history_field, ())]
        self._opening = _encode({**settings, client.history_field: []}).removesuffix(b"]}")
        self._url = httpx2.URL(f"http://stand-in.invalid{client.path}")

    def add(self, entries: list[Json]) -> None:
        self._entries += map(_encode, entries)

    def ask(self, entries: list[Json]) -> httpx2.Request:
        self.add(entries)
        last = _encode(self._client.marked(entries[-1]))
        pieces = [*self._entries[:-1], last + b"]}"]
        pieces[0] = self._opening + pieces[0]
        return httpx2.Request("POST", self._url, headers=_HEADERS, content=b",".join(pieces))
