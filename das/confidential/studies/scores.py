"""Errors over a set of areas, kept as sums so that any number of tasks' scores add up to the whole's."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from das.confidential.studies.views import Views
from das.model.arrays import Floats, Histograms, Ints, Texts, entry_rows, sum_by

SIZES = (0, 10, 30, 100, 300, 1000, 3000, 10_000, 100_000)  # where each class of areas begins
SHARES = (0, 0.5, 0.7, 0.9, 1)  # of an area's largest group, likewise
_WORST = 5


@dataclass(frozen=True)
class Areas:
    """Some areas' answers to the views."""

    names: Texts
    truth: Histograms
    found: list[Histograms]  # by subject
    unbiased: list[Floats | None]  # totals, by subject


@dataclass
class Score:
    """One subject's, on one set of areas."""

    sums: Counter[Any] = field(default_factory=Counter)
    spreads: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # areas by kind of class, class and error
    worst: list[tuple[int, str, int, int]] = field(default_factory=list)  # -|error|, name, true and published total

    def add(self, other: "Score") -> "Score":
        self.sums.update(other.sums)
        self.spreads.update(other.spreads)
        self.worst = sorted(self.worst + other.worst)[:_WORST]
        return self


def score(views: Views, areas: Areas, subject: int) -> Score:
    truth, found, unbiased = areas.truth, areas.found[subject], areas.unbiased[subject]
    size, published = (counts[:, [0]].toarray()[:, 0] for counts in (truth, found))
    gain, result = published - size, Score(Counter({"areas": len(size)}))
    result.sums.update(_cell_sums(views, truth, found))
    classes = {"size": np.searchsorted(SIZES, size, "right") - 1}
    share = views.aid("groups", truth).max(1) / np.maximum(size, 1)
    classes["homogeneity"] = np.where(size > 0, np.searchsorted(SHARES, share, "right") - 1, -1)
    for kind, number in classes.items():
        result.spreads.update(zip([kind] * len(gain), number.tolist(), gain.tolist()))
    if unbiased is not None:
        for name, error in (("noise", unbiased - size), ("adjustment", published - unbiased)):
            result.sums.update({(name, "sum"): error.sum(), (name, "squares"): error @ error})
        for name, weights in (("sum", unbiased - size), ("squares", (unbiased - size) ** 2)):
            result.sums.update({("noise", name, n): s for n, s in enumerate(np.bincount(classes["size"], weights))})
    if views.has("redistricting"):
        result.sums.update(_redistricting(*(views.aid("redistricting", c)[size >= 500] for c in (truth, found))))
    result.worst = sorted(
        (-abs(int(gain[i])), areas.names[i], int(size[i]), int(published[i]))
        for i in np.argsort(-np.abs(gain), kind="stable")[:_WORST]
    )
    return result


def _cell_sums(views: Views, truth: Histograms, found: Histograms) -> dict[Any, float]:
    """As in the Bureau's code, a true count of zero adds nothing to a percentage error."""
    errors = found - truth
    view = np.searchsorted(views.starts, errors.indices, "right") - 1
    d = errors.data.astype(float)
    true = truth[entry_rows(errors), errors.indices] if errors.nnz else np.zeros(0)
    relative = np.divide(d, true, out=np.zeros_like(d), where=true > 0)
    terms = {"sum": d, "absolute": abs(d), "squares": d * d, "relative": relative, "absolute relative": abs(relative)}
    terms["outliers"] = abs(relative) > 0.1
    return {(v, name): s for name, term in terms.items() for v, s in enumerate(np.bincount(view, term).tolist())}


def _redistricting(truth: Ints, found: Ints) -> dict[str, int]:
    """The largest group is chosen in the published figures."""
    rows, largest = np.arange(len(truth)), found.argmax(1)
    true_share, share = (counts[rows, largest] / np.maximum(counts.sum(1), 1) for counts in (truth, found))
    return {"tested": len(rows), "passed": int(((abs(share - true_share) <= 0.05 + 1e-12) & found.any(1)).sum())}


def block_score(views: Views, blocks: Areas, subject: int, parents: Ints, occupied: Ints | None) -> Score:
    """What only the lowest level is scored on. `occupied` is from a release of units."""
    truth, found, sums = blocks.truth, blocks.found[subject], Counter[Any]()
    groups, published = (views.aid("groups", counts) for counts in (truth, found))
    size, largest = groups.sum(1), groups.argmax(1)
    sizes, which, counts = np.unique(size, return_inverse=True, return_counts=True)
    gains = np.bincount(which, published.sum(1) - size)
    for each, count, gain in zip(sizes.tolist(), counts.tolist(), gains.tolist()):
        sums.update({("of size", each): count, ("gain at size", each): gain})
    enclaves = np.flatnonzero((largest != sum_by(groups, parents, parents.max() + 1).argmax(1)[parents]) & (size > 0))
    sums.update(
        {"enclaves": len(enclaves), "enclave gain": int((published - groups)[enclaves, largest[enclaves]].sum())}
    )
    impossible = {}
    if views.has("votingage"):
        for name, ages in (("truth", views.aid("votingage", truth)), ("published", views.aid("votingage", found))):
            impossible["children and no adult", name] = (ages[:, 0] > 0) & (ages[:, 1] == 0)
    if occupied is not None and views.has("hhgq"):
        residents = views.aid("hhgq", found)[:, 0]
        impossible["household residents and no occupied unit", "published"] = (residents > 0) & (occupied == 0)
        impossible["more occupied units than residents", "published"] = occupied > residents
    sums.update({("impossible", *key): int(flags.sum()) for key, flags in impossible.items()})
    return Score(sums)
