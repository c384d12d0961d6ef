from xml.etree import ElementTree

import pytest

from refold.reports.charts import Line, Mark, Marks, line_chart


def drawn(*arguments):
    svg = line_chart(*arguments, description='a "<chart>"', width=400, height=200, y_label=str)
    return svg and ElementTree.fromstring(svg)


def test_a_chart_needs_no_script_style_or_network():
    mark = Mark((2, 30), "<b>a fold</b>", "/calls/2?a=1&b=2")
    chart = drawn(
        [Line("window", [(1, 10), (2, 30)], filled=True)], [Marks("none", []), Marks("fold", [mark])]
    )

    assert not {element.tag for element in chart.iter()} & {"script", "style", "b"}
    assert "http" not in ElementTree.tostring(chart, encoding="unicode")
    assert chart.get("aria-label") == 'a "<chart>"'
    (link,) = chart.findall(".//g[@class='series fold']/a")
    assert (link.get("href"), link.findtext("title")) == (mark.href, mark.title)


def test_a_long_line_is_thinned_without_losing_its_peak():
    def outline(peak):
        points = [(x, peak if x == 7_777 else 10) for x in range(20_000)]
        return drawn([Line("window", points)]).find(".//g[@class='series window']/path").get("d").split()

    assert len(outline(99)) < 1_000
    assert (len(set(outline(10)[1::2])), len(set(outline(99)[1::2]))) == (1, 2)


@pytest.mark.parametrize("point", [(1, 0), (1, 1), (500, 1_000_000)])
def test_one_point_is_a_dot(point):
    assert len(drawn([Line("window", [point])]).findall(".//circle")) == 1


def test_no_points_is_no_chart():
    assert drawn([Line("window", [])]) == ""
