"""`refold demo`."""

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

import typer

from refold.cli.common import JsonOption, print_json
from refold.figures import printable

if TYPE_CHECKING:
    from refold.replay.demo.run import Demo

commands = typer.Typer()

_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 50


@commands.command()
def demo(
    # Not REFOLD_STORE: the demo must never add to someone's real store by accident.
    store: Annotated[str | None, typer.Option(help="Keep the demo's session here, for `refold ui`.")] = None,
    checkpoint: Annotated[bool, typer.Option("--checkpoint", help="Print the last checkpoint.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Watch a scripted agent work for 300 calls, with and without refold. No key, no network."""
    from refold.replay.demo.run import run_demo

    result = run_demo(store)
    if as_json:
        print_json(result)
    else:
        print(printable(result.checkpoint if checkpoint else _report(result, store)))


def _report(result: "Demo", store: str | None) -> str:
    from refold.replay.demo import story
    from refold.replay.demo.run import REFOLD

    runs, own = result.runs, result.runs[REFOLD]
    top = max(max(run.windows) for run in runs.values())

    def row(label: str, cells: list[str]) -> str:
        return f"  {label:<22}" + "".join(f"{cell:>20}" for cell in cells)

    def seen(in_view: bool) -> str:
        return "in view" if in_view else "gone"

    lines = [
        f"An agent surveys Python's standard library for {len(own.windows)} calls.",
        "The model is scripted, the bill is simulated and compaction's summary is filler.",
        "",
        "The window, call by call",
        *(
            f"  {name:<19}{_chart(run.windows, top)} peak {max(run.windows) // 1000}k"
            for name, run in runs.items()
        ),
        "",
        f"Early on, a command fails:  {story.FAILURE}",
        f"Midway, the user says:      {story.RULE}",
        f"At the end, the user asks:  {result.question}",
        "",
        row("", list(runs)),
        row("Bill", [f"${run.dollars:.2f}" for run in runs.values()]),
        row("Mean window", [f"{sum(run.windows) // len(run.windows) // 1000}k" for run in runs.values()]),
        row("The failure", [seen(run.failure_in_view) for run in runs.values()]),
        row("The user's rule", [seen(run.rule_in_view) for run in runs.values()]),
        row(
            "The early detail",
            ["recalled" if run.recalled else seen(run.detail_in_view) for run in runs.values()],
        ),
        "",
        f'refold folded {result.folds} times. The agent looked up "{result.query}" and answered:',
        f"  {own.answer}",
        "",
        "`refold demo --checkpoint` prints what the last fold left in view.",
        f"`refold ui --store {store}` shows every call."
        if store
        else "`refold audit` prices your own sessions.",
    ]
    return "\n".join(lines)


def _chart(windows: list[int], top: int) -> str:
    edges = [len(windows) * column // _CHART_WIDTH for column in range(_CHART_WIDTH + 1)]
    peaks = (max(windows[start:end]) for start, end in pairwise(edges))
    return "".join(_BARS[min(peak * len(_BARS) // top, len(_BARS) - 1)] for peak in peaks)
