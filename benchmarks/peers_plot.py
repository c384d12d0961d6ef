"""The plot of bill against misses. Its background is clear, and its colours read on white and on black."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refold.replay.compare import REFOLD

_INK = "#7b838c"
_COLOURS = {
    REFOLD: "#1f9d55",
    "cliffcompaction": "#c9771a",
    "langchain": "#3f86e0",
    "pydantic-ai-harness": "#c45bb8",
}
# Where a label may stand, the best first: its offset in points, and its alignment.
_PLACES = [
    (9, 0, "left", "center"),
    (-9, 0, "right", "center"),
    (6, 6, "left", "bottom"),
    (6, -6, "left", "top"),
    (0, 8, "center", "bottom"),
    (0, -8, "center", "top"),
    (-6, 6, "right", "bottom"),
    (-6, -6, "right", "top"),
]
_STYLE = {
    "font.size": 10,
    "svg.hashsalt": "refold",  # the same figures give the same file
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"), _INK),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.18,
}


@dataclass(frozen=True)
class Point:
    name: str
    family: str
    miss: float
    bill: float


def draw(points: Sequence[Point], path: Path) -> None:
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 5.6))
        figure.subplots_adjust(left=0.08, right=0.98, bottom=0.11, top=0.98)
        axes = figure.add_subplot()
        widest = max(0.01, *(point.miss for point in points))
        axes.set_xlim(-0.025 * widest, 1.06 * widest)
        axes.set_yscale("log")
        axes.set_ylim(min(point.bill for point in points) / 1.25, max(point.bill for point in points) * 1.15)
        axes.yaxis.set_major_locator(ticker.FixedLocator([0.25, 0.5, 0.7, 1, 1.5, 2, 3, 4, 6, 8]))
        axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
        axes.xaxis.set_major_locator(ticker.MaxNLocator(steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{share * 100:.3g}%"))
        axes.set_xlabel("Misses: calls that use a name no longer in the window (lower is better)")
        axes.set_ylabel("Simulated bill; compaction at 150k is charged 1 (log scale)")
        axes.grid()
        axes.set_axisbelow(True)
        own = [point for point in points if point.family == REFOLD]
        axes.plot([each.miss for each in own], [each.bill for each in own], color=_COLOURS[REFOLD], lw=1)
        dots = [axes.plot(each.miss, each.bill, "o", ms=7, color=_colour(each))[0] for each in points]
        figure.draw_without_rendering()
        taken = [dot.get_window_extent() for dot in dots]
        for point in sorted(points, key=lambda point: point.family != REFOLD):
            taken.append(_label(axes, point, taken))
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def _colour(point: Point) -> str:
    return _COLOURS.get(point.family, _INK)


def _label(axes: Any, point: Point, taken: Sequence[Any]) -> Any:
    """Write the name where it covers least, and give the room that it takes."""
    weight = "bold" if point.family == REFOLD else "normal"
    label = axes.annotate(
        point.name, (point.miss, point.bill), (0, 0), textcoords="offset points", weight=weight
    )
    label.set_color(_colour(point))

    def move(place: tuple[int, int, str, str]) -> Any:
        label.set(position=place[:2], horizontalalignment=place[2], verticalalignment=place[3])
        return label.get_window_extent()

    def clashes(place: tuple[int, int, str, str]) -> tuple[bool, float]:
        box = move(place)
        shared = filter(None, (box.intersection(box, other) for other in taken))
        return box.x0 < axes.bbox.x0 or box.x1 > axes.bbox.x1, sum(
            each.width * each.height for each in shared
        )

    return move(min(_PLACES, key=clashes))
