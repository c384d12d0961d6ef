from itertools import pairwise

import pytest

from refold.reports.charts import Mark, WindowChart


def heights(outline):
    return {float(point.split(",")[1]) for point in outline.split()}


def test_a_long_line_is_thinned_without_losing_its_peak():
    chart = WindowChart([99 if call == 7_777 else 10 for call in range(20_000)])
    outline = chart.outline(chart.sizes)
    assert len(outline.split()) <= 1_002
    assert heights(outline) == {chart.y(10), chart.y(99)}


@pytest.mark.parametrize("size", [0, 1, 1_000_000])
def test_one_call_is_a_level_line_inside_the_chart(size):
    chart = WindowChart([size])
    (height,) = heights(chart.outline(chart.sizes))
    assert 0 <= height <= 100
    assert chart.labelled_calls == [1]


@pytest.mark.parametrize("calls", [1, 2, 30, 500, 5_000])
def test_every_mark_is_in_one_group_and_groups_keep_apart(calls):
    marks = [Mark(call, "") for call in range(1, calls + 1)]
    for groups in WindowChart([1] * calls).lanes(marks).values():
        assert [mark for group in groups for mark in group.marks] == marks
        assert all(right.x - left.x >= 3 for left, right in pairwise(groups))
