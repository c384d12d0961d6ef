"""A confidence interval for the difference of two means, where bills are skewed and one sample is small."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple


class _Sample(NamedTuple):
    size: int
    mean: float
    variance: float
    third_moment: float


def _described(values: Sequence[float]) -> _Sample:
    mean = fmean(values)
    squares = math.fsum((value - mean) ** 2 for value in values)
    return _Sample(
        len(values), mean, squares / (len(values) - 1), fmean((value - mean) ** 3 for value in values)
    )


def difference(first: Sequence[float], second: Sequence[float], level: float) -> tuple[float, float]:
    """Of the first mean less the second. Each sample needs two values or more.

    It spans two intervals. Welch's, with Hall's (1992) correction for skew, allows for arms that spread
    differently. Student's allows for a small arm that has yet to see one of the rare large values.
    """
    a, b = _described(first), _described(second)
    gap, freedom = a.mean - b.mean, a.size + b.size - 2
    parts = a.variance / a.size, b.variance / b.size
    if (error := math.sqrt(sum(parts))) < 1e-12:
        return gap, gap
    pooled = ((a.size - 1) * a.variance + (b.size - 1) * b.variance) / freedom
    reach = _student(level, freedom) * math.sqrt(pooled * (1 / a.size + 1 / b.size))
    t = _student(level, error**4 / (parts[0] ** 2 / (a.size - 1) + parts[1] ** 2 / (b.size - 1)))
    skew = (a.third_moment / a.size**2 - b.third_moment / b.size**2) / error**3
    low, high = (gap - error * _unskewed(quantile, skew) for quantile in (t, -t))
    return min(low, gap - reach), max(high, gap + reach)


def _student(level: float, freedom: float) -> float:
    """The two-sided quantile of t, by Fisher's expansion."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _unskewed(quantile: float, skew: float) -> float:
    return (math.cbrt(1 + skew * (quantile - skew / 6)) - 1) * 3 / skew if abs(skew) > 1e-6 else quantile
