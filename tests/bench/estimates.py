"""Paired estimates from interleaved timings.

A round maps each mode to its step time, all taken within a fraction of a second, so a difference
within a round is free of slow drift. A set is the rounds of one group of worker processes. A
process keeps its luck in memory layout for life, so the independent samples are sets, not rounds.
"""

import random
from statistics import median
from typing import NamedTuple

RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its 95% confidence interval."""

    value: float
    low: float
    high: float


def step_seconds(sets, mode):
    return median(median(times[mode] for times in rounds) for rounds in sets)


def added_seconds_by_set(sets, mode, baseline):
    return [median(times[mode] - times[baseline] for times in rounds) for rounds in sets]


def bootstrap(statistic, samples):
    generator = random.Random(0)
    values = sorted(statistic(generator.choices(samples, k=len(samples))) for _ in range(RESAMPLES))
    tail = RESAMPLES // 40
    return Estimate(statistic(samples), values[tail], values[-1 - tail])


def added_seconds(sets, mode, baseline):
    return bootstrap(median, added_seconds_by_set(sets, mode, baseline))


def added_ratio(sets, mode, rival, baseline):
    """What `mode` adds over what `rival` adds; infinite if noise hides the rival's cost."""

    def ratio(pairs):
        ours, theirs = map(median, zip(*pairs))
        return ours / theirs if theirs > 0 else float("inf")

    by_set = (added_seconds_by_set(sets, name, baseline) for name in (mode, rival))
    return bootstrap(ratio, list(zip(*by_set)))
