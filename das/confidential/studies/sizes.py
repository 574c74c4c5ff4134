"""Classes of areas by their true size. Tasks count areas on one fine ladder, whose steps are then merged."""

from itertools import pairwise

import numpy as np

from das.model.arrays import Ints

STEPS = (0, 1, 2, 3, 5, 7, *(step * 10**power for power in range(9) for step in (10, 15, 20, 30, 40, 50, 70)))
FIXED_CLASSES = (0, 10, 30, 100, 300, 1000, 3000, 10_000, 100_000)  # where each begins, so that reports compare
_MOST_CLASSES = 6  # of about as many areas each
_LEAST_AREAS = 20  # in such a class
_LARGEST_AREAS = 0.03  # the share that has a class of its own, as the bias is greatest there


def step_of(sizes: Ints) -> Ints:
    """Give the step of the ladder that each size is on."""
    return np.searchsorted(STEPS, sizes, "right") - 1


def own_classes(areas: Ints) -> tuple[int, ...]:
    """Choose where classes begin, so that they hold about as many areas each. `areas` has the number on each step."""
    total, used = areas.sum(), np.flatnonzero(areas)
    shares = list(np.linspace(0, 1, np.clip(total // _LEAST_AREAS, 1, _MOST_CLASSES), endpoint=False))
    if total * _LARGEST_AREAS >= _LEAST_AREAS:
        shares.append(1 - _LARGEST_AREAS)
    below = (np.cumsum(areas) - areas)[used] / total
    return tuple(sorted({STEPS[used[np.abs(below - share).argmin()]] for share in shares}))


def classes(starts: tuple[int, ...]) -> dict[str, slice]:
    """Give each class's label, with its steps."""
    labelled = {}
    for low, high in pairwise(starts):
        label = f"{low:,}" if high == low + 1 else f"{low:,} to {high - 1:,}"
        labelled[label] = slice(STEPS.index(low), STEPS.index(high))
    return labelled | {f"{starts[-1]:,} or more": slice(STEPS.index(starts[-1]), None)}
