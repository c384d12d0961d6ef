"""What a replay measured, for each call and in total."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field

from refold.hosts.logs.transcript import Json, ModelCall
from refold.replay.scores import Losses


@dataclass(frozen=True, slots=True)
class PlayedCall:
    """One recorded call. `usage` and `dollars` cover every upstream request that it led to."""

    call: ModelCall
    window: int
    usage: list[Json]
    dollars: float
    lookup_dollars: float
    losses: Losses
    body: bytes | None = None  # the request that was scored, if the replay was asked to keep bodies
    folded: bool = False  # the window is smaller than at the call before
    folded_on_closed_step: bool = False


@dataclass(frozen=True, slots=True)
class Totals:
    """Sums, so that those of several transcripts add up to call-weighted shares."""

    calls: int = 0
    refusals: int = 0
    unplayed: int = 0  # calls that came after one that got no reply
    charged: float = 0.0
    lookups: float = 0.0
    window_sum: int = 0
    missing_calls: int = 0
    rereading_calls: int = 0
    words_kept: float = 0.0
    calls_with_words: int = 0
    failures_kept: float = 0.0
    calls_with_failures: int = 0
    threads_kept: int = 0
    calls_with_thread: int = 0
    fresh_calls: int = 0
    folds: int = 0
    closed_folds: int = 0
    peak_window: int = 0

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        *summed, peaks = zip(astuple(cls()), *map(astuple, parts), strict=True)
        return cls(*map(sum, summed), peak_window=max(peaks))  # type: ignore[misc]

    @property
    def bill(self) -> float:
        return self.charged + self.lookups

    @property
    def mean_window(self) -> float | None:
        return _share(self.window_sum, self.calls)

    @property
    def miss(self) -> float | None:
        return _share(self.missing_calls, self.calls)

    @property
    def reread(self) -> float | None:
        return _share(self.rereading_calls, self.calls)

    @property
    def words(self) -> float | None:
        return _share(self.words_kept, self.calls_with_words)

    @property
    def failures(self) -> float | None:
        return _share(self.failures_kept, self.calls_with_failures)

    @property
    def thread(self) -> float | None:
        return _share(self.threads_kept, self.calls_with_thread)

    @property
    def fresh(self) -> float | None:
        return _share(self.fresh_calls, self.calls)

    @property
    def closed(self) -> float | None:
        return _share(self.closed_folds, self.folds)


@dataclass(slots=True)
class ReplayResult:
    calls: list[PlayedCall] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # the stand-in's reasons, retried or not
    stopped: str | None = None  # why the replay ended early: a call that got no reply
    unplayed: int = 0

    @property
    def totals(self) -> Totals:
        losses = [played.losses for played in self.calls]
        words = [1 - len(each.lost_words) / each.words for each in losses if each.words]
        failures = [1 - len(each.lost_failures) / each.failures for each in losses if each.failures]
        return Totals(
            calls=len(self.calls),
            refusals=len(self.refusals),
            unplayed=self.unplayed,
            charged=sum(played.dollars for played in self.calls),
            lookups=sum(played.lookup_dollars for played in self.calls),
            window_sum=sum(played.window for played in self.calls),
            missing_calls=sum(bool(each.missed) for each in losses),
            rereading_calls=sum(bool(each.reread) for each in losses),
            words_kept=sum(words),
            calls_with_words=len(words),
            failures_kept=sum(failures),
            calls_with_failures=len(failures),
            threads_kept=sum(bool(each.thread) for each in losses),
            calls_with_thread=sum(each.thread is not None for each in losses),
            fresh_calls=sum(each.fresh for each in losses),
            folds=sum(played.folded for played in self.calls),
            closed_folds=sum(played.folded_on_closed_step for played in self.calls),
            peak_window=max((played.window for played in self.calls), default=0),
        )


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
