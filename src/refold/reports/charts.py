"""Charts as inline SVG without scripts or inline styles. The page supplies `CHART_CSS` and its colours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import pygal  # type: ignore[import-untyped]
from markupsafe import Markup

# A series is drawn in the CSS `color` of its `css_class`.
CHART_CSS = """
.chart { display: block; width: 100%; height: auto; }
.chart .background { fill: none; }
.chart text { fill: var(--muted, #666); font-size: 12px; }
.chart .axis path { fill: none; stroke: var(--line, #ddd); }
.chart .axis.x .guides path { stroke: none; }
.chart .axis.x text, .chart .title { text-anchor: middle; }
.chart .axis.y text { text-anchor: end; }
.chart .series path { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }
.chart .series.area path { fill: currentColor; fill-opacity: .14; stroke: none; }
.chart .series circle { fill: currentColor; stroke: var(--surface, #fff); stroke-width: 1.5; }
.chart a { color: inherit; }
.chart a:hover circle, .chart a:focus circle { stroke: currentColor; stroke-width: 5; }
"""

Point = tuple[float, float]

_PIXELS_PER_POINT = 4  # pygal's time grows with the points
_NO_FURNITURE: dict[str, Any] = {
    "js": [],  # pygal's default is a script on the web
    "css": [],
    "show_legend": False,
    "disable_xml_declaration": True,
    "truncate_label": -1,
    "margin": 10,
    "margin_right": 20,
    "spacing": 6,
    "style": pygal.style.Style(label_font_size=12, major_label_font_size=12, title_font_size=12),
}


@dataclass(frozen=True)
class Line:
    css_class: str
    points: Sequence[Point]
    filled: bool = False


@dataclass(frozen=True)
class Mark:
    point: Point
    title: str
    href: str | None = None


@dataclass(frozen=True)
class Marks:
    css_class: str
    marks: Sequence[Mark]
    radius: float = 5


def line_chart(
    lines: Sequence[Line],
    marked: Sequence[Marks] = (),
    *,
    description: str,
    width: int,
    height: int,
    y_label: Callable[[float], str],
) -> Markup:
    """Both axes count whole things, and the vertical one starts at zero. Empty if there are no points."""
    lines = [line for line in lines if line.points]
    marked = [group for group in marked if group.marks]
    points = [point for line in lines for point in line.points]
    if not points:
        return Markup()
    left, right = min(x for x, _ in points), max(x for x, _ in points)
    y_ticks = _ticks(max(y for _, y in points), height // 60)
    x_ticks = [
        left,
        *(tick for tick in _ticks(right, width // 90) if left + (right - left) / 20 < tick <= right),
    ]
    chart = pygal.XY(
        width=width,
        height=height,
        xrange=(left, max(right, left + 1)),
        range=(0, y_ticks[-1]),
        x_labels=[{"value": tick, "label": f"{tick:,.0f}"} for tick in x_ticks],
        y_labels=[{"value": tick, "label": y_label(tick)} for tick in y_ticks],
        **_NO_FURNITURE,
    )
    classes = []
    for line in lines:
        outline = _thinned(line.points, width // _PIXELS_PER_POINT)
        if line.filled:
            chart.add("", [(outline[0][0], 0), *outline, (outline[-1][0], 0)], show_dots=False)
            classes.append(f"{line.css_class} area")
        chart.add("", outline, show_dots=len(outline) == 1)
        classes.append(line.css_class)
    for group in marked:
        chart.add("", [mark.point for mark in group.marks], stroke=False, dots_size=group.radius)
        classes.append(group.css_class)
    return _inline(chart.render(), description, classes, marked)


def _ticks(highest: float, most: int) -> list[int]:
    """Round numbers from zero to the first that is not below `highest`."""
    rough = max(highest / max(most, 2), 1)
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= rough)
    return list(range(0, max(math.ceil(highest), 1) + step, step))


def _thinned(points: Sequence[Point], most: int) -> list[Point]:
    """The lowest and the highest of each run of points, so that no peak or drop is lost."""
    if len(points) <= most:
        return list(points)
    run = math.ceil(2 * len(points) / most)
    kept = {points[0], points[-1]}
    for start in range(0, len(points), run):
        by_height = sorted(points[start : start + run], key=lambda point: point[1])
        kept.update((by_height[0], by_height[-1]))
    return sorted(kept)


def _inline(svg: str, description: str, classes: Sequence[str], marked: Sequence[Marks]) -> Markup:
    """Drop what pygal adds for its own script, name each series, and make the marks links."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.pop("style", None)
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag in ("defs", "desc", "title") or "tooltip-overlay" in child.get("class", ""):
                parent.remove(child)
    root.attrib = {
        "class": "chart",
        "viewBox": root.attrib["viewBox"],
        "role": "group",
        "aria-label": description,
    }
    first_marked = len(classes) - len(marked)
    for series in root.findall(".//g[@class]"):
        names = series.attrib["class"].split()
        if names[0] == "series":
            index = int(names[1].removeprefix("serie-"))
            series.set("class", f"series {classes[index]}")
            if index >= first_marked:
                for dot, mark in zip(series.findall("g"), marked[index - first_marked].marks, strict=False):
                    ElementTree.SubElement(dot, "title").text = mark.title
                    if mark.href:
                        dot.tag = "a"
                        dot.set("href", mark.href)
    return Markup(ElementTree.tostring(root, encoding="unicode"))
