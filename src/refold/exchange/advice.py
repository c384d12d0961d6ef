"""What a client that has the provider compact for it should be told, once."""

from refold.exchange.turn import Turn

_SUMMARY_TOKENS = 3_500
_GROWTH_PER_CALL = 1_500
_SHORTEST_PROMPT = 200  # characters


def advise_on_compaction(turn: Turn) -> None:
    own = turn.request.compacts_itself
    if own is None:
        return
    if 0 < len(own.instructions.strip()) < _SHORTEST_PROMPT:
        turn.engine.say_once(
            "The compaction `instructions` look like a hint, but they replace the provider's whole prompt. "
            "Say what the summary must hold, or leave them out."
        )
    if own.trigger:
        rates = turn.rates(own.trigger)
        freed = max(own.trigger - turn.request.preamble.tokens - _SUMMARY_TOKENS, 1)
        price = own.trigger * rates.cache_read + _SUMMARY_TOKENS * (rates.output + rates.cache_write)
        # It has only until the next compaction to pay back.
        if price / (freed * rates.cache_read) > freed / _GROWTH_PER_CALL:
            turn.engine.say_once(
                f"A compaction trigger of {own.trigger:,} tokens is so low that a compaction is unlikely to "
                "pay back before the next. Raise it, or leave folding to refold."
            )
