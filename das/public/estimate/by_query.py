"""The pass up the tree one query at a time, for a product that is too large for exact GLS.

Each answer is taken alone. A geounit's estimate of it is the inverse-variance mean of its own measurement and the sum
of its children's estimates. That holds one number for each answer, in place of a covariance, and leaves the estimates
of different answers independent, so a family can be fitted to them just as to its own measurements.

A sum exists only if every child has an estimate or is surely empty. An answer that was not measured is unknown, and
not zero: an earlier release may have nobody where the truth has someone, and the parent's answer counts that person.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from das.model.arrays import Bools, Floats, Ints, sum_by
from das.model.kernels import kernel
from das.model.product import Product
from das.model.tree import Geounits
from das.public.estimate.measurements import ChildSums, Measurements
from das.public.estimate.supports import Supports, supports_of


@dataclass(frozen=True)
class Subtrees:
    """What is known of some geounits from below them."""

    sums: ChildSums
    open_types: Bools  # by geounit, then type; the others are surely empty


def add_children(
    product: Product,
    below: Subtrees,
    children: Geounits,
    measured: Measurements,
    parents: int,
    *,
    zero_if_ruled_out: bool = False,
) -> Subtrees:
    """Add up each family's estimates. `below` and `measured` are those of the children.

    With `zero_if_ruled_out`, an answer that a child's given counts rule out counts as zero, as the solver will make it.
    Those are the answers that it lacks of a query that it measures.
    """
    supports = _all_supports(product)
    sizes = np.array([query.size for query in product.queries])
    firsts = np.cumsum(sizes) - sizes
    is_open = supports.open_in(below.open_types)
    stored = replace(measured, below=below.sums).arrays
    # The largest queries usually come last, and only the upper levels may measure them.
    end = max((firsts + sizes)[measured.weights.any(axis=0)].max(initial=0), below.sums.answers.max(initial=-1) + 1)
    values, variances = np.zeros((2, end))
    members = np.zeros(end, np.int32)  # how many children have an estimate of each answer
    families = []
    for start, stop in pairwise(children.family_starts(parents).tolist()):
        _add_family(values, variances, members, stored, start, stop, sizes, firsts, supports.of_answer, is_open)
        met = np.flatnonzero(members)
        is_kept = members[met] == is_open[start:stop].sum(axis=0)[supports.of_answer[met]]
        if zero_if_ruled_out:
            is_measured_by_all = measured.weights[start:stop].min(axis=0) > 0
            is_kept |= is_measured_by_all[np.searchsorted(firsts, met, side="right") - 1]
        kept = met[is_kept]
        span = np.array([0]), np.array([len(kept)])
        families.append(ChildSums(*span, answers=kept, values=values[kept], weights=1 / variances[kept]))
        values[met] = variances[met] = members[met] = 0
    open_types = sum_by(below.open_types.astype(np.int64), children.parents, parents) > 0
    return Subtrees(joined_sums(families), open_types)


def joined_sums(pieces: list[ChildSums]) -> ChildSums:
    """Put the geounits of some pieces end to end."""
    shifts = np.cumsum([0, *(len(piece.answers) for piece in pieces)])
    return ChildSums(
        starts=np.concatenate([piece.starts + shift for piece, shift in zip(pieces, shifts)]),
        ends=np.concatenate([piece.ends + shift for piece, shift in zip(pieces, shifts)]),
        answers=np.concatenate([piece.answers for piece in pieces]),
        values=np.concatenate([piece.values for piece in pieces]),
        weights=np.concatenate([piece.weights for piece in pieces]),
    )


@lru_cache(maxsize=4)
def _all_supports(product: Product) -> Supports:
    """Give the supports of every answer, with the queries end to end."""
    each = [supports_of(product, query) for query in product.queries]
    shifts = np.cumsum([0, *(len(supports.types) for supports in each)])
    return Supports(
        of_answer=np.concatenate([supports.of_answer + shift for supports, shift in zip(each, shifts)]),
        types=np.concatenate([supports.types for supports in each]),
    )


@kernel()
def _add_family(
    sums: Floats, variances: Floats, members: Ints, stored: tuple, start: int, stop: int,
    sizes: Ints, firsts: Ints, support_of: Ints, is_open: Bools,
) -> None:  # fmt: skip
    """Add the estimates of the geounits from `start` to `stop`."""
    for i in range(start, stop):
        _add_child(sums, variances, members, stored, i, sizes, firsts, support_of, is_open[i])


@kernel()
def _add_child(
    sums: Floats, variances: Floats, members: Ints, stored: tuple, i: int,
    sizes: Ints, firsts: Ints, support_of: Ints, is_open: Bools,
) -> None:  # fmt: skip
    """Add the estimates of the geounit i to its family's sums, in those answers whose supports are open there."""
    values, offsets, weights, numbers, ends, below = stored
    at = end = 0  # among the sums of the geounit's own children, which are taken in step with its measurements
    if len(below.starts):
        at, end = below.starts[i], below.ends[i]

    def add(answer: int, value: float, weight: float) -> None:
        if is_open[support_of[answer]]:
            sums[answer] += value
            variances[answer] += 1 / weight
            members[answer] += 1

    for q in np.flatnonzero(weights[i]):
        start = offsets[i, q]
        stop = ends[i, q] if len(ends) else start + sizes[q]
        for place in range(start, stop):
            answer = firsts[q] + (numbers[place] if len(ends) else place - start)
            while at < end and below.answers[at] < answer:
                add(below.answers[at], below.values[at], below.weights[at])
                at += 1
            value, weight = float(values[place]), weights[i, q]
            if at < end and below.answers[at] == answer:
                weight += below.weights[at]
                value += (below.values[at] - value) * below.weights[at] / weight
                at += 1
            add(answer, value, weight)
    for rest in range(at, end):
        add(below.answers[rest], below.values[rest], below.weights[rest])
