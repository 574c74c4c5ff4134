"""How far a release of groups is from the truth, whether its standard errors say so, and what suppression hid."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from das.confidential.measure.counting import counted
from das.confidential.measure.group_counts import read_group_counts
from das.confidential.measure.truth import TrueCounts
from das.engine.tasks import Engine
from das.files.folder import Folder
from das.model.accounting import product_headline
from das.model.arrays import Floats, Ints, Texts, merge_cells
from das.model.groups.shares import allowances_of
from das.model.groups.statement import suppression_text
from das.store.group_areas import AreaShard, area_shards, check_same_group_areas
from das.store.group_tables import TABLES, level_files, read_counts
from das.store.release import EMPTY_GROUPS, SEAL, Release, read_document

_EMPTY, CELLS = "none", "cells"  # the size of a group with no members; and what stands for a size in a table
SIZES = {_EMPTY: 0, "1 to 19": 1, "20 to 59": 20, "60 to 899": 60, "900 or more": 900}  # by their least true total
_SHARDS_IN_TASK = 25  # since each task reads all of its level's tables
_Sums = dict[tuple[str, ...], Counter[str]]  # by level, kind of group, and size


def evaluate_groups(engine: Engine, source: str, folder: Folder, release: Release) -> dict[str, Any]:
    """Count the input in a study's folder, and give a release's metrics."""
    product, sums = release.product, defaultdict[tuple[str, ...], Counter[str]](Counter)
    with counted(engine, release.plan, source, folder) as truth:
        check_same_group_areas(release, truth.public)
        batches = [
            shards[start : start + _SHARDS_IN_TASK]
            for shards in area_shards(truth.public)
            for start in range(0, len(shards), _SHARDS_IN_TASK)
        ]
        for found in engine.map("Comparing the tables", partial(_score, truth, release), batches, size=truth.size):
            for key, own in found.items():
                sums[key].update(own)
    expected = read_document(release.folder, SEAL)[EMPTY_GROUPS]
    levels: dict[str, Any] = {}
    names, sizes = [level.name for level in product.grouping.levels], [*SIZES, CELLS]
    for level, kind, size in sorted(sums, key=lambda key: (names.index(key[0]), key[1], sizes.index(key[2]))):
        own = sums[level, kind, size]
        entry = levels.setdefault(level, {"expected_empty_groups": expected.get(level), "empty_groups": 0, "kinds": {}})
        entry["kinds"].setdefault(kind, {})[size] = _metrics(own)
        if size == _EMPTY:
            entry["empty_groups"] += int(own["above_zero"])
    return {
        "title": product.title,
        "description": product_headline(product),
        "suppression": suppression_text(product),
        "geolevels": levels,
    }


def _score(truth: TrueCounts, release: Release, shards: list[AreaShard]) -> _Sums:
    """Add up the errors of some shards of one level."""
    product, grouping, level = release.product, release.product.grouping, shards[0].level
    codes = np.concatenate([shard.codes for shard in shards])
    true_cells = sparse.vstack([read_group_counts(truth, shard) for shard in shards], format="csr")
    kinds = np.array([grouping.kind_of(group) for group in grouping.groups], object)
    name, sums = grouping.levels[level].name, defaultdict[tuple[str, ...], Counter[str]](Counter)
    files = level_files(release, level, [TABLES])
    shown = [read_counts(release, files, table, codes) for table in grouping.tables]
    for table, own in zip(grouping.tables, shown):
        true = merge_cells(true_cells[own.keys], product.answers(table.query), table.query.size).toarray()
        sizes = _sizes_of(true[:, 0]) if table.coarser is None else np.full(len(true), CELLS, object)
        for kind, size, rows in _classes(kinds[own.groups], sizes):
            sums[name, kind, size].update(_sums_of(own.counts[rows], true[rows], own.errors[rows]))

    true_totals = true_cells.sum(axis=1)
    hidden = np.setdiff1d(np.flatnonzero(true_totals), shown[0].keys)
    _, groups = grouping.pairs(hidden)
    is_published = allowances_of(product)[level].is_published[groups]
    groups, totals = groups[is_published], true_totals[hidden[is_published]]
    for kind, size, rows in _classes(kinds[groups], _sizes_of(totals)):
        sums[name, kind, size].update(not_shown=len(rows), records_not_shown=int(totals[rows].sum()))
    return dict(sums)


def _classes(kinds: Texts, sizes: Texts) -> Iterator[tuple[str, str, Ints]]:
    """Give each kind and size that some rows have, with those rows."""
    for kind in sorted(set(kinds)):
        of_kind = np.flatnonzero(kinds == kind)
        for size in sorted(set(sizes[of_kind])):
            yield kind, size, of_kind[sizes[of_kind] == size]


def _sizes_of(totals: Ints) -> Texts:
    return np.array(list(SIZES), object)[np.searchsorted(list(SIZES.values()), totals, side="right") - 1]


def _sums_of(counts: Ints, true: Ints, stated: Floats) -> dict[str, Any]:
    errors = (counts - true).astype(float)
    return {
        "shown": counts.size,
        "above_zero": int((counts > 0).sum()),
        "errors": float(errors.sum()),
        "squares": float((errors**2).sum()),
        "variances": float((stated**2).sum()),
        "standardised": float(((errors[stated > 0] / stated[stated > 0]) ** 2).sum()),
    }


def _metrics(sums: Counter[str]) -> dict[str, Any]:
    """Turn sums into means. There are none of errors if no count is shown."""
    found = {name: sums[name] for name in ("shown", "not_shown", "records_not_shown")}
    if not (shown := sums["shown"]):
        return found | dict.fromkeys(("bias", "rmse", "std_error", "spread"))
    return found | {
        "bias": sums["errors"] / shown,
        "rmse": math.sqrt(sums["squares"] / shown),
        "std_error": math.sqrt(sums["variances"] / shown),
        "spread": math.sqrt(sums["standardised"] / shown),
    }


def group_findings(name: str, metrics: dict[str, Any]) -> list[str]:
    """Sum up a release's totals of groups with members, in a few sentences for each level that shows any."""
    findings = []
    for level, found in metrics["geolevels"].items():
        by_kind = {
            kind: [own for size, own in sizes.items() if size not in (_EMPTY, CELLS)]
            for kind, sizes in found["kinds"].items()
        }
        totals = [own for sizes in by_kind.values() for own in sizes]
        errors = sorted((_overall(own, "rmse"), kind) for kind, own in by_kind.items() if _count(own, "shown"))
        if not errors:
            continue
        ends = " to ".join(f"{rmse:.1f} ({kind})" for rmse, kind in dict.fromkeys([errors[0], errors[-1]]))
        text = (
            f"{name}, by {level}: {_count(totals, 'shown'):,} totals of groups with members are shown. They err by "
            f"{ends}, and by {_overall(totals, 'spread'):.2f} times their standard errors."
        )
        if found["expected_empty_groups"] is not None:
            text += f" Not shown: {_count(totals, 'not_shown'):,}. Empty, and shown: {found['empty_groups']:,}."
        findings.append(text)
    return findings


def _count(metrics: list[dict[str, Any]], name: str) -> int:
    return sum(own[name] for own in metrics)


def _overall(metrics: list[dict[str, Any]], name: str) -> float:
    """Combine some root mean squares into that of all their counts."""
    return math.sqrt(sum(own["shown"] * own[name] ** 2 for own in metrics if own["shown"]) / _count(metrics, "shown"))
