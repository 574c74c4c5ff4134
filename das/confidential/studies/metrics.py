"""Scores as the figures of `metrics.json`."""

import itertools
import math
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from das.confidential.studies.scores import SHARES, BlockScore, CellErrors, Score
from das.confidential.studies.sizes import FIXED_CLASSES, classes, own_classes
from das.confidential.studies.views import Views
from das.model.arrays import Bools

SHARE_LABELS = [f"{low:.0%} to under {high:.0%}" for low, high in itertools.pairwise(SHARES)] + ["100%"]
_PERCENTILES = {"5": 0.05, "25": 0.25, "50": 0.5, "75": 0.75, "95": 0.95}


def area_metrics(views: Views, score: Score) -> dict[str, Any]:
    """Give one subject's figures for one kind of area."""
    metrics: dict[str, Any] = {
        "areas": score.areas,
        "tables": _view_metrics(views, "table", score.cells, score.areas),
        "groups": _view_metrics(views, "group", score.cells, score.areas),
        "by_size": _size_boxes(score, FIXED_CLASSES),
        "by_own_size": _size_boxes(score, own_classes(np.array([step.total() for step in score.by_size]))),
        "by_homogeneity": _boxes(SHARE_LABELS, score.by_homogeneity),
    }
    if sources := score.sources:
        metrics["sources"] = {
            "noise": _bias_and_rmse(sources.noise, sources.squared_noise, score.areas),
            "adjustment": _bias_and_rmse(sources.adjustment, sources.squared_adjustment, score.areas),
        }
    test = score.redistricting
    if test.tested:
        metrics["redistricting"] = {"tested": test.tested, "passed": test.passed, "rate": test.passed / test.tested}
    metrics["largest_errors"] = [asdict(miss) for miss in score.worst]
    return metrics


def _view_metrics(views: Views, kind: str, errors: CellErrors, areas: int) -> dict[str, dict[str, float]]:
    """Give the mean errors of each view of one kind."""
    metrics = {}
    for number, view in enumerate(views.each):
        if view.kind != kind:
            continue
        counts = areas * view.size
        metrics[view.name] = {
            "mae": float(errors.absolute[number]) / counts,
            "rmse": math.sqrt(errors.squared[number] / counts),
            "bias": float(errors.signed[number]) / counts,
            "mape": 100 * float(errors.absolute_relative[number]) / counts,
            "malpe": 100 * float(errors.relative[number]) / counts,
            "outliers": int(errors.outliers[number]),
            "error_per_area": float(errors.absolute[number]) / areas,
        }
    return metrics


def _bias_and_rmse(errors: float, squared_errors: float, areas: int) -> dict[str, float]:
    return {"bias": errors / areas, "rmse": math.sqrt(squared_errors / areas)}


def _size_boxes(score: Score, starts: tuple[int, ...]) -> dict[str, dict[str, Any]]:
    """Give the spread of the error in the total, and that of the noise alone, in each class of size that has areas."""
    boxes = {}
    for label, steps in classes(starts).items():
        if areas_by_error := sum(score.by_size[steps], Counter[int]()):
            box = boxes[label] = _box(areas_by_error)
            if sources := score.sources:
                box["unbiased_bias"] = sources.noise_by_size[steps].sum() / box["areas"]
                box["unbiased_rmse"] = math.sqrt(sources.squared_noise_by_size[steps].sum() / box["areas"])
    return boxes


def _boxes(labels: list[str], by_class: list[Counter[int]]) -> dict[str, dict[str, Any]]:
    """Give the spread of the error in the total, in each class that has areas."""
    return {label: _box(areas_by_error) for label, areas_by_error in zip(labels, by_class) if areas_by_error}


def _box(areas_by_error: Counter[int]) -> dict[str, Any]:
    errors, areas = np.array(sorted(areas_by_error.items())).T
    ranks = np.array(list(_PERCENTILES.values())) * areas.sum()
    percentiles = errors[np.searchsorted(np.cumsum(areas), ranks)]
    return {
        "areas": int(areas.sum()),
        "bias": float(np.average(errors, weights=areas)),
        "mae": float(np.average(abs(errors), weights=areas)),
        "percentiles": dict(zip(_PERCENTILES, percentiles.tolist())),
    }


def block_metrics(score: BlockScore) -> dict[str, Any]:
    """Give one subject's figures of the kinds that only blocks have."""
    sizes, blocks = np.array(sorted(score.blocks_by_size.items())).T
    errors = np.array([score.error_by_size[size] for size in sizes.tolist()])
    largest_tenth = np.quantile(np.repeat(sizes, blocks), 0.9)

    def bias(among: Bools) -> float | None:
        if not among.any():
            return None
        return float(errors[among].sum() / blocks[among].sum())

    return {
        "bias_under_10": bias(sizes < 10),
        "bias_largest_tenth": bias(sizes >= largest_tenth),
        "bias_enclaves": score.enclave_error / score.enclaves if score.enclaves else None,
        "impossible": {fault: dict(counts) for fault, counts in score.impossible.items()},
    }
