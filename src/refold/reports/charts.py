"""Where the lines and marks of a chart go, in hundredths of its width and height. A template draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MOST_POINTS = 1_000
_HEADROOM = 1.25  # times the window's peak; what it is compared with may leave the chart above that
# The room that one mark needs. A chart is drawn narrow up to 600 pixels, and is 230 at the least.
_MARK_WIDTHS = {"wide": 3.0, "narrow": 10.5}


class Mark(NamedTuple):
    call: int
    note: str


@dataclass(frozen=True)
class MarkGroup:
    """Marks that would overlap are drawn as one, so that a click never lands on a neighbour."""

    x: float
    marks: list[Mark]


@dataclass(frozen=True)
class WindowChart:
    """Both hold a size in tokens for each call, from the first. A size of 0 in `compared` is unknown."""

    sizes: Sequence[int]
    compared: Sequence[int] = ()

    @property
    def peak(self) -> int:
        return max(self.sizes)

    @property
    def top(self) -> float:
        return max(self.peak * _HEADROOM, 1)

    @property
    def labelled_calls(self) -> list[int]:
        return sorted({max(len(self.sizes) * quarter // 4, 1) for quarter in range(5)})

    def x(self, call: int) -> float:
        return round(100 * (call - 1) / (len(self.sizes) - 1), 2) if len(self.sizes) > 1 else 50

    def y(self, size: float) -> float:
        return round(100 - 100 * size / self.top, 2)

    def outline(self, sizes: Sequence[int]) -> str:
        """The `points` of a polyline. A single call is a level line."""
        if len(sizes) == 1:
            return f"0,{self.y(sizes[0])} 100,{self.y(sizes[0])}"
        points = _thinned([(call, size) for call, size in enumerate(sizes, 1) if size])
        return " ".join(f"{self.x(call)},{self.y(size)}" for call, size in points)

    def lanes(self, marks: Sequence[Mark]) -> dict[str, list[MarkGroup]]:
        """For each width at which the chart is drawn."""
        return {name: self._grouped(marks, width) for name, width in _MARK_WIDTHS.items()}

    def _grouped(self, marks: Sequence[Mark], width: float) -> list[MarkGroup]:
        groups: list[MarkGroup] = []
        for mark in sorted(marks):
            x = min(max(self.x(mark.call), 0), 100)
            if not groups or x - groups[-1].x >= width:
                groups.append(MarkGroup(x, []))
            groups[-1].marks.append(mark)
        return groups


def _thinned(points: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The lowest and the highest of each run of points, so that no peak or drop is lost."""
    if len(points) <= _MOST_POINTS:
        return points
    run = math.ceil(2 * len(points) / _MOST_POINTS)
    kept = {points[0], points[-1]}
    for start in range(0, len(points), run):
        by_height = sorted(points[start : start + run], key=lambda point: point[1])
        kept.update((by_height[0], by_height[-1]))
    return sorted(kept)
