from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from refold.window.policy import TYPICAL_RATES, Situation, decide

situations = st.builds(
    Situation,
    size=st.integers(60_000, 200_000),
    ceiling=st.just(150_000),
    over_limit=st.just(""),
    freed=st.integers(-5_000, 60_000),
    rewritten=st.integers(0, 40_000),
    rent=st.floats(0, 0.2),
    rates=st.just(TYPICAL_RATES),
    cold=st.booleans(),
    moment=st.sampled_from(["closed", "open", "editing", "stuck"]),
    steer=st.sampled_from([None, "hold", "asked"]),
    unmanaged=st.floats(0, 10),
)


@given(situations)
def test_nothing_holds_past_the_ceiling_and_every_decision_says_why(now):
    decision = decide(now)
    assert decision.reason
    assert decision.forced == (now.size > now.ceiling)
    assert decision.fold >= decision.forced


@given(situations)
def test_more_rent_a_closed_step_or_a_cold_cache_never_puts_a_fold_off(now):
    for sooner in (
        replace(now, rent=now.rent + 0.01),
        replace(now, moment="closed"),
        replace(now, cold=True),
    ):
        assert decide(sooner).fold >= decide(now).fold
