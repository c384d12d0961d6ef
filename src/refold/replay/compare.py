"""Replays files under several managers, in one process or many."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from refold.api import Refold
from refold.errors import InvalidInput
from refold.replay import baselines
from refold.replay.player import DEFAULT_MODEL, replay
from refold.replay.results import Totals
from refold.replay.stored import StoredSession, read_stored
from refold.replay.transcripts import read_transcript
from refold.window.policy import Policy, Way

Source = Path | StoredSession

REFOLD = "refold"
OTHER_WAYS: tuple[Way, ...] = ("model", "provider", "clear")


def compaction_name(trigger: int) -> str:
    return f"compaction at {trigger / 1000:g}k"


UNIT = compaction_name(baselines.COMPACTION_TRIGGER)


@dataclass(frozen=True, slots=True)
class Comparison:
    """What to replay under. `trigger` adds compaction at that size, clearing, and refold's other ways."""

    store: str | None  # None gives each file a temporary store
    policy: Policy
    model: str = DEFAULT_MODEL
    dialect: str = "anthropic"
    trigger: int | None = None


@dataclass(slots=True)
class FileReport:
    path: Path
    error: str | None = None
    format: str | None = None
    calls: int = 0
    broken_lines: int = 0
    totals: dict[str, Totals] = field(default_factory=dict)
    stopped: dict[str, str] = field(default_factory=dict)


def compare_files(paths: Sequence[Source], comparison: Comparison, jobs: int = 1) -> Iterator[FileReport]:
    """A report for each file, in order. A file that cannot be read gets one with `error`."""
    compare = partial(compare_file, comparison=comparison)
    if jobs == 1 or len(paths) < 2:
        yield from map(compare, paths)
        return
    # Not fork: the caller may have threads running, such as a progress bar's.
    with ProcessPoolExecutor(min(jobs, len(paths)), multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(compare, paths)


def compare_file(source: Source, comparison: Comparison) -> FileReport:
    path = source if isinstance(source, Path) else Path(source.id)
    try:
        transcript = read_transcript(source) if isinstance(source, Path) else read_stored(source)
    except InvalidInput as error:
        return FileReport(path, error=str(error))
    play = partial(replay, transcript, model=comparison.model, dialect=comparison.dialect)
    results = {name: play(manager) for name, manager in _baselines(comparison).items()}
    with refold_manager(comparison.store, comparison.policy) as manager:
        results[REFOLD] = play(manager)
    for way in OTHER_WAYS if comparison.trigger else ():
        with refold_manager(policy=replace(comparison.policy, checkpoint=way)) as manager:
            results[f"{REFOLD}, {way}"] = play(manager)
    return FileReport(
        path,
        format=transcript.format,
        calls=len(transcript.calls),
        broken_lines=transcript.broken_lines,
        totals={name: result.totals for name, result in results.items()},
        stopped={name: result.stopped for name, result in results.items() if result.stopped},
    )


@contextmanager
def refold_manager(
    store: str | Path | None = None, policy: Policy | None = None
) -> Iterator[baselines.Manager]:
    """refold as a manager. Its store, by default a temporary one, is closed on leaving."""
    with ExitStack() as opened:
        store = store or Path(opened.enter_context(TemporaryDirectory(prefix="refold-replay-"))) / "refold.db"

        def manager(inner: httpx2.BaseTransport, clock: baselines.Clock) -> httpx2.BaseTransport:
            refold = Refold(store=store, policy=policy or Policy(), clock=clock)
            opened.callback(refold.close)
            refold.engine.simulated = True
            return refold.transport(inner)

        yield manager


def corpus_totals(reports: Sequence[FileReport]) -> dict[str, Totals]:
    names = dict.fromkeys(name for report in reports for name in report.totals)
    return {name: Totals.of(report.totals[name] for report in reports if report.totals) for name in names}


def relative_bill(totals: dict[str, Totals], name: str) -> float | None:
    """A manager's bill, look-ups included, over what compaction at 150k was charged for the same calls."""
    unit, own = totals[UNIT], totals[name]
    return own.bill / unit.charged if unit.charged and not (unit.unplayed or own.unplayed) else None


def _baselines(comparison: Comparison) -> dict[str, baselines.Manager]:
    managers: dict[str, baselines.Manager] = {"no manager": baselines.unmanaged, UNIT: baselines.compaction()}
    if comparison.trigger:
        managers[compaction_name(comparison.trigger)] = baselines.compaction(comparison.trigger)
        managers[f"clearing at {baselines.CLEARING_TRIGGER // 1000}k"] = baselines.clearing()
    return managers
