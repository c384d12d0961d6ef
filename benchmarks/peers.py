"""The same sessions through refold, the built-in baselines and three other packages: a table and a plot.

scripts/bench-peers [FILE...] installs the packages and runs this module with only loopback reachable.

It needs Linux, and a first run takes about half an hour of CPU time. The peers' and baselines' results
are kept in --cache, so a later run plays only refold and the unit. A result is played again when its
file, its settings, the package's version or the unit's totals change.

Each package has its usual setting and one that lowers its bill:

- cliffcompaction's default is 200,000 tokens, by its own count. Under 50,000 it is cheaper still, and
  misses more.
- LangChain's default clears all but the last three results past 100,000 tokens. It does not keep its
  edits, so it clears one more at each call and misses the cache. `clear_at_least=50_000` clears the same
  results each time. Ladders of several such edits cost more on the long corpus.
- Pydantic AI has 100,000 tokens, as in its own example, since its default of 85% of the window is
  never reached. It misses the cache once what it cannot clear is near the threshold. The batches use
  50,000 tokens and `min_clear_fraction=0.25`, the fraction of its own coding agent.

All get the same cache markers, on the system prompt and the last block. The packages' other strategies,
such as summarising with a model, are not measured.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from benchmarks import peers_managers
from benchmarks.peers_managers import Cliff, LangChain, PydanticAI
from benchmarks.peers_plot import Point, draw
from refold import Policy
from refold.errors import InvalidInput
from refold.hosts.logs.transcript import Transcript
from refold.replay import baselines
from refold.replay.compare import REFOLD, UNIT, refold_manager, relative_bill
from refold.replay.player import replay
from refold.replay.results import Totals
from refold.replay.transcripts import find_transcripts, read_transcript

BASELINE = "baseline"


@dataclass(frozen=True)
class Entrant:
    """`family` is a package's name on PyPI, `BASELINE` or `REFOLD`."""

    name: str
    family: str
    manager: baselines.Manager | Policy

    @property
    def label(self) -> str:
        """A summary of filler holds nothing, so its misses are a worst case and must be shown as one."""
        return f"{self.name} (filler summary)" if self.name.startswith("compaction") else self.name


# LangChain does not keep its edits. Clearing the same oldest results at every call keeps the prefix cached.
_OLDEST_ONLY = [{"clear_at_least": 50_000}]

ENTRANTS = (
    Entrant("no manager", BASELINE, baselines.unmanaged),
    Entrant(UNIT, BASELINE, baselines.compaction()),
    Entrant("compaction at 50k", BASELINE, baselines.compaction(50_000)),
    Entrant("clearing at 100k", BASELINE, baselines.clearing()),
    Entrant("cliffcompaction, default", "cliffcompaction", Cliff),
    Entrant("cliffcompaction at 50k", "cliffcompaction", partial(Cliff, threshold_tokens=50_000)),
    Entrant("LangChain, default", "langchain", LangChain),
    Entrant("LangChain, oldest 50k", "langchain", partial(LangChain, edits=_OLDEST_ONLY)),
    Entrant("Pydantic AI at 100k", "pydantic-ai-harness", partial(PydanticAI, tokens=100_000)),
    Entrant(
        "Pydantic AI in batches",
        "pydantic-ai-harness",
        partial(PydanticAI, tokens=50_000, min_clear_fraction=0.25),
    ),
    Entrant("refold, fidelity 0", REFOLD, Policy(fidelity=0)),
    Entrant("refold, default (0.5)", REFOLD, Policy()),
    Entrant("refold, fidelity 1", REFOLD, Policy(fidelity=1)),
)


def play_file(path: Path, entrants: Sequence[Entrant], cache: Path) -> dict[str, Totals]:
    """Only refold and the unit are played every time. The others' results are kept in `cache`."""
    transcript = read_transcript(path)
    unit = _play(transcript, baselines.compaction())
    totals = {UNIT: unit}
    for entrant in entrants:
        if isinstance(entrant.manager, Policy):
            with refold_manager(policy=entrant.manager) as manager:
                totals[entrant.name] = _play(transcript, manager)
        elif entrant.name != UNIT:
            kept = cache / f"{_cache_key(entrant, path, unit)}.json"
            if not kept.exists():
                partly = kept.with_suffix(".partial")
                partly.write_bytes(msgspec.json.encode(_play(transcript, entrant.manager)))
                partly.replace(kept)
            totals[entrant.name] = msgspec.json.decode(kept.read_bytes(), type=Totals)
    return totals


def _play(transcript: Transcript, manager: baselines.Manager) -> Totals:
    result = replay(transcript, manager)
    if result.stopped:
        raise InvalidInput(f"{transcript.path}: {result.stopped}")
    return result.totals


def _cache_key(entrant: Entrant, path: Path, unit: Totals) -> str:
    """A change to the reader, the stand-in, the prices or the scorer shows in the unit's totals."""
    is_peer = entrant.family != BASELINE
    code = Path(str((peers_managers if is_peer else baselines).__file__)).read_bytes()
    settings = [getattr(entrant.manager, name, None) for name in ("keywords", "args")]
    described = [entrant.name, settings, is_peer and version(entrant.family), unit]
    return xxh3_64_hexdigest(msgspec.json.encode(described) + code + path.read_bytes())


def play_files(
    paths: Sequence[Path], entrants: Sequence[Entrant], cache: Path, jobs: int | None = 1
) -> dict[str, Totals]:
    cache.mkdir(parents=True, exist_ok=True)
    files = []
    for totals in _each_file(partial(play_file, entrants=entrants, cache=cache), paths, jobs):
        files.append(totals)
        print(f"{len(files)} of {len(paths)} files", file=sys.stderr)
    return {name: Totals.of(totals[name] for totals in files) for name in files[0]}


def _each_file(
    play: Callable[[Path], dict[str, Totals]], paths: Sequence[Path], jobs: int | None
) -> Iterator[dict[str, Totals]]:
    if jobs == 1:
        yield from map(play, paths)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(play, paths)


def table(totals: dict[str, Totals], entrants: Sequence[Entrant]) -> str:
    lines = ["| Manager | Bill | Mean window | Miss | Re-read | Words | Failures |", "|---" * 7 + "|"]
    for entrant in entrants:
        own = totals[entrant.name]
        cells = [f"{relative_bill(totals, entrant.name):.2f}", f"{(own.mean_window or 0) / 1000:.0f}k"]
        shares = (own.miss, own.reread, own.words, own.failures)
        cells += ["" if share is None else f"{share:.1%}" for share in shares]
        lines.append(f"| {entrant.label} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _points(totals: dict[str, Totals]) -> list[Point]:
    return [
        Point(each.label, each.family, totals[each.name].miss or 0, relative_bill(totals, each.name) or 0)
        for each in ENTRANTS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="transcripts, or folders of them")
    parser.add_argument("--plot", type=Path, help="draw bill against misses to this .svg file")
    parser.add_argument("--cache", type=Path, default=Path(".cache/peer-results"))
    parser.add_argument(
        "--jobs", type=int, help="how many files to play at once (default: one for each core)"
    )
    options = parser.parse_args()
    paths = find_transcripts(options.paths)
    if not paths:
        parser.error("found no .json or .jsonl file")
    try:
        totals = play_files(paths, ENTRANTS, options.cache, options.jobs)
    except InvalidInput as error:
        parser.error(str(error))
    packages = dict.fromkeys(each.family for each in ENTRANTS if each.family != BASELINE)
    print(
        f"{len(paths)} sessions, {totals[UNIT].calls:,} calls;",
        ", ".join(f"{n} {version(n)}" for n in packages),
    )
    print(f"\n{table(totals, ENTRANTS)}")
    if options.plot:
        draw(_points(totals), options.plot)


if __name__ == "__main__":
    main()
