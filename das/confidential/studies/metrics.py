"""Scores as the figures of `metrics.json`."""

import itertools
import math
from typing import Any

import numpy as np

from das.confidential.studies.scores import SHARES, SIZES, Score
from das.confidential.studies.views import Views

SIZE_LABELS = [f"{a:,} to {b - 1:,}" for a, b in itertools.pairwise(SIZES)] + [f"{SIZES[-1]:,} or more"]
SHARE_LABELS = [f"{a:.0%} to under {b:.0%}" for a, b in itertools.pairwise(SHARES)] + ["100%"]


def area_metrics(views: Views, score: Score) -> dict[str, Any]:
    sums, areas = score.sums, score.sums["areas"]
    found: dict[str, Any] = {"areas": areas, "tables": {}, "groups": {}}
    for number, view in enumerate(views.each):
        if view.kind != "aid":
            counts = areas * view.size
            found[f"{view.kind}s"][view.name] = {
                "mae": sums[number, "absolute"] / counts,
                "rmse": math.sqrt(sums[number, "squares"] / counts),
                "bias": sums[number, "sum"] / counts,
                "mape": 100 * sums[number, "absolute relative"] / counts,
                "malpe": 100 * sums[number, "relative"] / counts,
                "outliers": int(sums[number, "outliers"]),
                "error_per_area": sums[number, "absolute"] / areas,
            }
    found["by_size"] = _boxes(score, "size", SIZE_LABELS)
    found["by_homogeneity"] = _boxes(score, "homogeneity", SHARE_LABELS)
    if ("noise", "sum") in sums:
        found["sources"] = {
            name: {"bias": sums[name, "sum"] / areas, "rmse": math.sqrt(sums[name, "squares"] / areas)}
            for name in ("noise", "adjustment")
        }
        for label, box in found["by_size"].items():
            total, squares = (sums["noise", name, SIZE_LABELS.index(label)] for name in ("sum", "squares"))
            box |= {"unbiased_bias": total / box["areas"], "unbiased_rmse": math.sqrt(squares / box["areas"])}
    if sums["tested"]:
        found["redistricting"] = {
            "tested": sums["tested"],
            "passed": sums["passed"],
            "rate": sums["passed"] / sums["tested"],
        }
    found["largest_errors"] = [{"area": name, "true": true, "published": ours} for _, name, true, ours in score.worst]
    return found


def _boxes(score: Score, kind: str, labels: list[str]) -> dict[str, dict[str, Any]]:
    """The spread of the error in the total, in each class that has areas."""
    boxes = {}
    for number, label in enumerate(labels):
        if pairs := sorted((key[2], count) for key, count in score.spreads.items() if key[:2] == (kind, number)):
            errors, counts = np.array(pairs).T
            ranks = np.searchsorted(np.cumsum(counts), np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * counts.sum())
            mean = {
                "bias": float(np.average(errors, weights=counts)),
                "mae": float(np.average(abs(errors), weights=counts)),
            }
            boxes[label] = {
                "areas": int(counts.sum()),
                **mean,
                "percentiles": dict(zip(("5", "25", "50", "75", "95"), errors[ranks].tolist())),
            }
    return boxes


def block_metrics(score: Score) -> dict[str, Any]:
    keyed = [(key, value) for key, value in score.sums.items() if isinstance(key, tuple)]
    sizes, counts = np.array(sorted((key[1], value) for key, value in keyed if key[0] == "of size")).T
    gains = np.array([score.sums["gain at size", size] for size in sizes.tolist()])

    def bias(among: Any) -> float | None:
        return float(gains[among].sum() / counts[among].sum()) if among.any() else None

    impossible: dict[str, dict[str, int]] = {}
    for key, value in keyed:
        if key[0] == "impossible":
            impossible.setdefault(key[1], {})[key[2]] = value
    enclaves = score.sums["enclaves"]
    return {
        "bias_under_10": bias(sizes < 10),
        "bias_largest_tenth": bias(sizes >= np.quantile(np.repeat(sizes, counts), 0.9)),
        "bias_enclaves": score.sums["enclave gain"] / enclaves if enclaves else None,
        "impossible": impossible,
    }
