"""The call that was not made: the bare client's when refold is live, and refold's when it only watches.

Both are put through one model of the cache. Where the real bill shows that the model was wrong about the
call that was made, the other is corrected in the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from refold.billing.cache import IN_PREAMBLE, CachedPrefix, CachedPrompt, is_miss
from refold.billing.prices import Rates
from refold.billing.usage import Tokens

SUMMARY_TOKENS = 3_500  # what a host's summary is taken to be
_REQUEST_TOKENS = 2_000  # and its request for one
_SLACK = 1.1  # the sizes of prefixes are estimates


class Counterfactual(msgspec.Struct, frozen=True, array_like=True):
    """Where the last call left the two. Each pair is that of the call made, then that of the other."""

    estimates: tuple[int, int] = (0, 0)
    sizes: tuple[int, int] = (0, 0)  # in the provider's tokens
    held: tuple[tuple[CachedPrefix, ...], tuple[CachedPrefix, ...]] = ((), ())
    compacted: int = 0  # tokens that the other would lack, as only the bare client's host compacts
    unasked: bool = False  # the provider has cached a prompt that had no markers, as some gateways do
    misses: bool = False  # the provider's cache failed when it was last put to the test

    def sized(self, estimates: tuple[int, int], reported: int) -> "Counterfactual":
        """What both have grown by is measured, so that only their difference rests on an estimate."""
        ratio = tokens_per_estimate(reported, estimates[0])
        made, other = (now - then for now, then in zip(estimates, self.estimates, strict=True))
        if made < 0 <= other:
            size = self.sizes[1] + other * ratio
        elif other < 0 <= made:
            size = estimates[1] * ratio
        else:
            size = self.sizes[1] + reported - self.sizes[0] + (other - made) * ratio
        compacted = self.compacted if size - self.compacted > SUMMARY_TOKENS else 0
        return replace(self, estimates=estimates, sizes=(reported, max(round(size), 1)), compacted=compacted)

    @property
    def size(self) -> int:
        return self.sizes[1] - self.compacted


def tokens_per_estimate(reported: int, estimate: int) -> float:
    """Bounded, since a PDF is far larger than its estimate and says nothing of the text around it."""
    return min(max(reported / max(estimate, 1), 0.5), 2.0)


@dataclass(frozen=True)
class CallMade:
    prompt: CachedPrompt
    billed: Tokens | None  # None if the provider gave only the sum of several passes
    idle: float  # seconds since the call before
    output: int
    smallest_cached: int
    rates: Callable[[int], Rates]  # by the size of a prompt


def other_bill(
    state: Counterfactual, made: CallMade, other: Callable[[int], CachedPrompt], limit: int | None, kept: int
) -> tuple[float, Counterfactual]:
    """What the other call costs. `other` gives its prompt at a size.

    Past `limit`, its history is first replaced by a summary and the last `kept` tokens.
    """
    if made.billed and made.billed.prompt > made.billed.input and made.prompt.lacks_markers:
        state = replace(state, unasked=True)
    expected = made.prompt.read_from(state.held[0], made.idle)
    if made.billed and expected >= made.smallest_cached:
        # After a fold only the start is a fair test. A miss further on may be the fold's own doing.
        first, last = state.held[0][0], state.held[0][-1]
        tested = expected if expected >= last.tokens else min(expected, first.tokens)
        state = replace(state, misses=is_miss(made.billed.cache_read, tested, 0))
    prompt, dollars = other(state.size), 0.0
    read = _corrected(prompt.read_from(state.held[1], made.idle), prompt, made, expected, state.misses)
    after = prompt.preamble + SUMMARY_TOKENS + kept
    if limit and prompt.size > max(limit, after) and made.prompt.size < limit:
        asking = Tokens(prompt.size - read + _REQUEST_TOKENS, read, output=SUMMARY_TOKENS)
        dollars = made.rates(prompt.size).of(asking)
        state, prompt = replace(state, compacted=state.sizes[1] - after), other(after)
        # That pass has warmed the preamble, of which hosts then change all but the start.
        warmed = [prefix for prefix in state.held[1][:1] if prefix.position == IN_PREAMBLE]
        read = 0 if state.misses else prompt.read_from(warmed, 0)
    tokens = replace(prompt.billed(read, made.billed or Tokens()), output=made.output)
    held = (tuple(made.prompt.prefixes), tuple(prompt.prefixes))
    return dollars + made.rates(prompt.size).of(tokens), replace(state, held=held)


def _corrected(read: int, prompt: CachedPrompt, made: CallMade, expected: int, misses: bool) -> int:
    if made.billed is None:
        return read
    seen = made.billed.cache_read
    if is_miss(expected, seen, 1):  # another session had filled the cache, or it outlasted its promise
        if seen > made.prompt.preamble * _SLACK:
            return max(read, min(prompt.size - (made.prompt.size - seen), prompt.cached))
        return max(read, _longest_in_preamble(prompt, seen))
    return min(read, seen) if misses else read


def _longest_in_preamble(prompt: CachedPrompt, most: int) -> int:
    if not prompt.needs_markers:
        return min(most, prompt.preamble, prompt.cached)
    sizes = (prefix.tokens for prefix in prompt.prefixes if prefix.position == IN_PREAMBLE)
    return max((size for size in sizes if size <= most * _SLACK), default=0)
