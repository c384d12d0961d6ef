"""How large a window is, and how large it may be."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from refold.billing.prices import Catalog
from refold.window.policy import Policy
from refold.window.view import Meter
from refold.wire.dialect import Piece, Refusal
from refold.wire.profiles import Profile

# Below the providers' limits: 32 MB, and 100 images on some models.
MOST_BYTES = 24_000_000
MOST_IMAGES = 90
_WINDOW_SHARE = 0.8  # the rest is for the reply and for errors in the estimate
_TIER_SHARE = 0.95
_LEAST_ROOM = 8_000


@dataclass(frozen=True)
class Gauge:
    meter: Meter
    preamble: int  # estimated tokens before the messages
    policy: Policy
    catalog: Catalog
    model: str
    profile: Profile

    def estimate(self, pieces: Sequence[Piece]) -> int:
        tokens = 0
        for piece in reversed(pieces):
            tokens += piece.shape.tokens
            if piece.shape.has_summary:  # the provider ignores what comes before its own summary
                break
        return self.preamble + tokens

    def size(self, estimate: int) -> int:
        """The provider's last count, plus an estimate for what is new."""
        meter = self.meter
        if not meter.reported:
            return estimate
        reported = max(meter.reported, meter.estimated // 2)
        ratio = reported / max(meter.estimated, 1)
        if estimate < meter.estimated:
            return int(estimate * ratio)
        return reported + int((estimate - meter.estimated) * min(max(ratio, 1), 2))

    @property
    def model_window(self) -> int | None:
        return self.meter.limit or self.catalog.window(self.model)

    @property
    def ceiling(self) -> int:
        tiers = self.catalog.tier_starts(self.model)
        wanted = min([self.policy.ceiling, *(int(start * _TIER_SHARE) for start in tiers)])
        fixed = self.meter.floor or self.size(self.preamble)
        if fixed > 0.9 * wanted:  # no fold can get under it, and trying would fold on every call
            wanted = fixed + max(_LEAST_ROOM, self.meter.floor // 4)
        window = self.model_window
        return min(wanted, int(window * _WINDOW_SHARE)) if window else wanted

    @property
    def room(self) -> int:
        """Estimated tokens that messages can take before the ceiling."""
        ceiling = self.ceiling
        return max(int(ceiling * min(ceiling / max(self.size(ceiling), 1), 1)) - self.preamble, 300)

    def over_limit(self, pieces: Sequence[Piece]) -> str:
        if sum(piece.shape.size for piece in pieces) > (self.meter.most_bytes or MOST_BYTES):
            return "the request has too many bytes"
        images = sum(piece.shape.images for piece in pieces)
        if images > (self.meter.most_images or MOST_IMAGES):
            return "the request has too many images"
        if 0 < self.profile.most_images_if_large < images and any(p.shape.has_large_image for p in pieces):
            return "the request has too many images for one of them to be large"
        return ""

    def floor(self, *, forced: bool) -> int:
        """After a reply: a size that the window stays at for a reason that the estimate cannot see."""
        meter = self.meter
        if meter.reported < meter.floor // 2:
            return 0
        is_stuck = forced and meter.reported > max(self.ceiling, 2 * meter.estimated)
        return meter.reported if is_stuck else meter.floor

    def after_refusal(self, refusal: Refusal, pieces: Sequence[Piece]) -> Meter:
        """With limits so low that the refused window no longer fits."""
        meter, estimate = self.meter, self.estimate(pieces)
        if refusal.kind == "too_many_images":
            return replace(meter, most_images=refusal.limit or 0)
        if refusal.kind == "too_large":
            most_bytes = max(sum(piece.shape.size for piece in pieces) * 6 // 10, 1)
            most_images = sum(piece.shape.images for piece in pieces) * 6 // 10
            return replace(meter, most_bytes=most_bytes, most_images=most_images)
        if refusal.tokens:
            meter = replace(meter, reported=refusal.tokens, estimated=estimate)
        size = max(refusal.tokens, estimate // 2) if refusal.tokens else self.size(estimate)
        return replace(
            meter, limit=refusal.limit if refusal.limit and refusal.limit < size else size * 8 // 10
        )
