"""The settings, and the rule that says when to fold."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import msgspec

from refold.billing.prices import Rates
from refold.errors import InvalidInput

Way = Literal["verbatim", "model", "provider", "clear"]
WorkState = Literal["closed", "open", "editing", "stuck"]
Steer = Literal["now", "hold", "asked"]

# For a model without prices. Only the ratios matter to the rule.
TYPICAL_RATES = Rates(input=1e-6, output=5e-6, cache_read=0.1e-6, cache_write=1.25e-6, cache_write_long=2e-6)

_SMALLEST_GAIN = 3_000  # tokens
_RISK = 0.03  # of the bill so far, that a fold may put at stake
_LOOK_UP_TOKENS = 2_000
_LONGEST_PAYBACK = 30  # calls, for a fold that the agent asks for
# How much of a fold's price and its look-ups the rent must have reached, by where the agent is in its work.
_PATIENCE: dict[WorkState, float] = {"closed": 0.25, "open": 0.4, "editing": 0.8, "stuck": math.inf}


@dataclass(frozen=True, kw_only=True)
class Policy:
    """When refold folds, and how much it keeps. Sizes are in tokens."""

    ceiling: int = 150_000
    checkpoint_budget: int = 48_000
    fidelity: float = 0.5
    keep_tools: Collection[str] = ()
    checkpoint: Way = "verbatim"
    guidance: str = ""
    shadow: bool = False
    holdout: float = 0.0  # the share of sessions that are left unmanaged, to compare with

    def __post_init__(self) -> None:
        for name in ("ceiling", "checkpoint_budget"):
            if not isinstance(value := getattr(self, name), int) or value < 500:
                raise InvalidInput(f"{name} is a number of tokens, at least 500, not {value!r}")
        if not isinstance(self.fidelity, int | float) or not 0 <= self.fidelity <= 1:
            raise InvalidInput(f"fidelity runs from 0 (cheapest) to 1 (keeps most), not {self.fidelity!r}")
        if not isinstance(self.holdout, int | float) or not 0 <= self.holdout < 1:
            raise InvalidInput(f"holdout is a share from 0 to below 1, such as 0.1, not {self.holdout!r}")
        if self.holdout and self.shadow:
            raise InvalidInput("holdout needs managed sessions to compare with, and shadow manages none")
        if isinstance(self.keep_tools, str):
            raise InvalidInput(f"keep_tools is a list of tool names: write [{self.keep_tools!r}]")
        if self.checkpoint not in ("verbatim", "model", "provider", "clear"):
            raise InvalidInput(
                f"checkpoint is 'verbatim', 'model', 'provider' or 'clear', not {self.checkpoint!r}"
            )

    @property
    def care(self) -> float:
        """How many times its price in tokens a needless look-up is taken to cost, relative to the default."""
        return float(16 ** (self.fidelity - 0.5))


class Situation(msgspec.Struct, frozen=True, kw_only=True):
    """Sizes are in tokens and amounts in dollars."""

    size: int
    ceiling: int
    over_limit: str = ""  # a limit other than the ceiling that the request is past
    freed: int  # how much smaller a fold would make the window
    rewritten: int  # what is cached now and would have to be written again
    rent: float
    rates: Rates
    cold: bool = False
    moment: WorkState = "open"
    steer: Steer | None = None
    extra_price: float = 0.0  # of a call that writes the checkpoint
    unmanaged: float = math.inf  # the bill so far, without refold
    saved: float = 0.0
    care: float = 1.0


class Decision(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Sizes are in tokens and amounts in dollars. `saving` is per call, and `payback` is in calls."""

    fold: bool = False
    reason: str
    size: int = 0
    freed: int = 0
    rent: float = 0.0
    price: float = 0.0
    saving: float = 0.0
    payback: float | None = None
    moment: WorkState = "open"
    cold: bool = False
    forced: bool = False
    due: bool = False  # the rent has reached the price
    priced: bool = True  # false if the amounts come from typical ratios
    way: str = ""
    shadow: bool = False
    simulated: bool = False  # made by the demo or a replay
    holdout: float = 0.0  # the chance that the session had of being held out
    held_out: bool = False
    saved: float | None = None  # on this call, against the bare client; known once it has been billed


def decide(now: Situation) -> Decision:
    """Fold once the rent paid on the foldable part has reached the price of folding it."""
    rates = now.rates
    saving = max(now.freed, 0) * rates.cache_read
    price = now.extra_price + (0 if now.cold else now.rewritten * (rates.cache_write - rates.cache_read))
    # A fold also costs the odd look-up: one more read of the window, and a short turn.
    look_ups = now.care * ((now.size - now.freed) * rates.cache_read + _LOOK_UP_TOKENS * rates.cache_write)
    # On a cold cache, what is not folded has to be written again at once.
    rent = now.rent + (now.freed * rates.cache_write if now.cold else saving)
    due = now.freed >= _SMALLEST_GAIN and rent >= _PATIENCE["open"] * (price + look_ups)
    forced = bool(now.over_limit) or now.size > now.ceiling

    def answer(fold: bool, reason: str) -> Decision:
        return Decision(
            fold=fold,
            reason=reason,
            size=now.size,
            freed=max(now.freed, 0),
            rent=now.rent,
            price=price,
            saving=saving,
            payback=round(price / saving, 1) if saving else None,
            moment=now.moment,
            cold=now.cold,
            forced=forced,
            due=due,
            priced=rates is not TYPICAL_RATES,
        )

    if forced:
        return answer(True, now.over_limit or f"the window is past the ceiling of {now.ceiling:,} tokens")
    if now.steer == "now":
        return answer(True, "the program asked for a fold")
    if now.freed < _SMALLEST_GAIN:
        return answer(False, f"a fold would free only {max(now.freed, 0):,} tokens")
    if now.steer == "asked":
        if price > _LONGEST_PAYBACK * saving:
            return answer(False, f"a fold would take over {_LONGEST_PAYBACK} calls to pay back")
        return answer(True, "the agent asked for a fold")
    if now.steer == "hold":
        return answer(False, "the program asked to hold")
    if now.moment == "stuck":
        return answer(False, "the agent is in a run of failures")
    if rent < _PATIENCE[now.moment] * (price + look_ups):
        return answer(
            False,
            "the agent is in the middle of an edit" if due else "keeping the older turns is still cheaper",
        )
    if now.cold:
        return answer(True, "the cache has expired, so a fold costs nothing")
    # A session can end at any call. It must not end noticeably dearer than it would have without refold.
    if price - saving > max(now.saved, 0) + _RISK * now.unmanaged:
        return answer(False, "the session is too short to be sure that a fold pays back")
    return answer(
        True,
        "a step of the work is done, and folding now saves money"
        if now.moment == "closed"
        else "keeping the older turns has become dearer than folding them",
    )
