"""What refold saved on one call, or would have. Every saving that refold shows is a sum of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh32_intdigest

from refold.billing.cache import IN_PREAMBLE, CachedPrefix, CachedPrompt
from refold.billing.cost import Cost
from refold.billing.counterfactual import (
    SUMMARY_TOKENS,
    CallMade,
    Counterfactual,
    other_bill,
    tokens_per_estimate,
)
from refold.billing.prices import Rates
from refold.billing.usage import ANSWER_KINDS, Pass, Tokens
from refold.exchange.turn import Turn
from refold.hosts.host import HostCall
from refold.hosts.registry import HOSTS
from refold.window.policy import TYPICAL_RATES
from refold.window.view import checkpoint_pieces
from refold.wire.dialect import Piece, Window

_NEARLY = 0.8  # of its threshold: a host that compacts there does so of its own accord
_MOST_SUMMARISED = 0.75  # of a checkpoint


@dataclass(frozen=True)
class BilledPass:
    """One response to the conversation itself, and the turn as it stood when it was asked for."""

    turn: Turn
    cost: Cost
    is_one_prompt: bool  # false if a server's tool loop or compaction read the window several times

    @property
    def answer(self) -> Pass:
        passes = self.cost.passes
        return next((each for each in reversed(passes) if each.kind in ANSWER_KINDS), passes[-1])

    def rates(self, size: int) -> Rates:
        answer, turn = self.answer, self.turn
        terms = turn.engine.catalog.terms(
            answer.model, answer.speed, answer.service_tier, turn.session.now, answer.regional
        )
        return terms.rates_for(size) or TYPICAL_RATES

    @property
    def dollars(self) -> float:
        """At typical prices if the model has none, since the policy needs an amount."""
        total, tokens = self.cost.total, self.cost.tokens
        return self.rates(tokens.prompt).of(tokens) if total is None else total


class Bills(NamedTuple):
    bare: float
    managed: float
    state: Counterfactual
    bare_size: int
    spares_a_summary: bool = False  # if the host asked for one now, it would not have under refold


def both_bills(first: BilledPass, last: BilledPass, paid: float, headers: Mapping[str, str]) -> Bills:
    """`paid` is for the whole request. `first` and `last` differ if it had hidden turns."""
    turn, shadow = first.turn, first.turn.engine.policy.shadow
    bare = _Layout(turn, Window(turn.branch.outline(), profile=turn.server.profile, extras=False), 0)
    managed = _Layout(turn, turn.window(), turn.tool_tokens)
    sent, other = (bare, managed) if shadow else (managed, bare)
    billed = first.answer.tokens if first.is_one_prompt else None
    size = billed.prompt if billed else turn.gauge.size(sent.estimate)
    state = turn.view.meter.other.sized((sent.estimate, other.estimate), size)
    if shadow:
        state = replace(state, compacted=_summaries_kept(turn))
    ratio, previous = tokens_per_estimate(size, sent.estimate), turn.session.previous
    made = CallMade(
        sent.prompt(ratio, size),
        billed,
        idle=turn.session.now - previous.at if previous else 0.0,
        output=last.answer.tokens.output,
        smallest_cached=turn.engine.catalog.smallest_cached(turn.request.model),
        rates=last.rates,
    )
    # Searches, advisors and a server's further passes are the same with or without refold.
    own = last.answer.tokens
    if not last.is_one_prompt:
        read = made.prompt.read_from(state.held[0], made.idle)
        own = made.prompt.billed(read, own) + Tokens(output=made.output)
    shared = max(last.dollars - last.rates(own.prompt).of(own), 0.0)
    limit = _compacts_at(turn, headers)
    last_round = turn.branch.shapes[turn.branch.last_reply().start :]
    kept = round(ratio * sum(shape.tokens for shape in last_round if shape.role != "system"))
    dollars, state = other_bill(state, made, partial(other.prompt, ratio), None if shadow else limit, kept)
    if not shadow:
        return Bills(dollars + shared, paid, state, state.size)
    is_first_after_summary = turn.view.earlier and not any(turn.view.meter.other.sizes)
    if is_first_after_summary and state.held[1]:  # refold's window would have gone on, cached
        new = min(kept, state.size)
        dollars = min(dollars, last.rates(size).of(Tokens(0, state.size - new, new, output=made.output)))
    return Bills(paid, dollars + shared, state, size, bool(limit and state.size < _NEARLY * limit <= size))


def _summaries_kept(turn: Turn) -> int:
    """The tokens of the checkpoint that a host's summaries take. Had refold been on, there would be none."""
    if not turn.view.earlier:
        return 0
    checkpoint = sum(piece.shape.tokens for piece in checkpoint_pieces(turn.view, turn.session.pieces))
    each = min(turn.branch.shapes[0].tokens, SUMMARY_TOKENS)
    return min(each * len(turn.view.earlier), int(checkpoint * _MOST_SUMMARISED))


def _compacts_at(turn: Turn, headers: Mapping[str, str]) -> int | None:
    """A client that nobody knows to compact still could not have sent more than the model takes."""
    window = turn.gauge.model_window
    call = HostCall(turn.request.model, window, headers, turn.engine.host_settings)
    sizes = [host.compacts_at(call) for host in HOSTS if host.compacts_at]
    return min(filter(None, [window, *sizes]), default=None)


class _Layout:
    """A window's estimated sizes, and where it is cached."""

    def __init__(self, turn: Turn, window: Window, added_tools: int) -> None:
        request, catalog = turn.request, turn.engine.catalog
        self._pieces = pieces = window.pieces
        self._added_tools, self._preamble = added_tools, request.preamble.tokens + added_tools
        self.estimate = turn.gauge.estimate(pieces) - turn.tool_tokens + added_tools
        self._smallest = catalog.smallest_cached(request.model)
        self._seed = xxh32_intdigest(f"{request.model} {added_tools}".encode(errors="replace"))
        self._head = self._key(request.preamble.digest)
        self._digests = memoryview(b"".join([piece.shape.digest for piece in pieces]))
        needs_markers = window.profile.needs_markers and not turn.view.meter.other.unasked
        marks = turn.dialect.cache_marks(request, window) if needs_markers else None
        self._markers = marks is not None, bool(marks and not (marks.preamble or marks.messages))
        if marks:
            self._in_preamble, self._in_messages = marks.preamble, marks.messages
        else:
            seconds = int(turn.view.meter.retention or catalog.cache_seconds(request.model))
            self._in_preamble = [(request.preamble.digest, request.preamble.tokens, seconds)]
            # Before the newest turn too, which some clients change once it has been answered.
            self._in_messages = dict.fromkeys([*_last_reply(pieces), len(pieces) - 1], seconds)

    def prompt(self, ratio: float, size: int) -> CachedPrompt:
        preamble = min(round(self._preamble * ratio), size)
        prefixes = [
            CachedPrefix(
                IN_PREAMBLE, self._key(key), min(round((tokens + self._added_tools) * ratio), size), life
            )
            for key, tokens, life in self._in_preamble
        ]
        for position, life in self._in_messages.items():
            after = round(ratio * sum(piece.shape.tokens for piece in self._pieces[position + 1 :]))
            prefixes.append(CachedPrefix(position, self._key_at(position), max(size - after, preamble), life))
        cached = [prefix for prefix in prefixes if prefix.tokens >= self._smallest]
        return CachedPrompt(size, preamble, cached, self._key_at, *self._markers)

    def _key(self, digest: str) -> int:
        return xxh32_intdigest(digest.encode(), self._seed)

    def _key_at(self, position: int) -> int:
        each = len(self._digests) // len(self._pieces)
        return xxh32_intdigest(self._digests[: each * (position + 1)], self._head)


def _last_reply(pieces: Sequence[Piece]) -> list[int]:
    """Its position, if there is one."""
    positions = reversed(range(len(pieces)))
    return next(([position] for position in positions if pieces[position].shape.role == "assistant"), [])
