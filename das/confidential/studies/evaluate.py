"""Comparing subjects with the truth. Tasks score the areas inside their packs, and the driver those that span packs."""

from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from das.confidential.measure.truth import TrueCounts, TruePack
from das.confidential.studies.metrics import area_metrics, block_metrics
from das.confidential.studies.scores import Areas, Score, block_score, score
from das.confidential.studies.subjects import Span, Subject, check_same_input
from das.confidential.studies.totals import read_totals, unbiased_totals
from das.confidential.studies.views import pyramid_query, views_of
from das.engine.tasks import Engine
from das.files.parquet import parquet_table
from das.model.arrays import Ints, Texts, as_arrow, as_texts, merge_rows, positions, sum_by
from das.model.product import Product
from das.model.us.census import AREA_LEVELS, NOWHERE
from das.public.publish.areas import Assignment
from das.store.release import geography_file

_SMALL_PYRAMID = 100  # persons: the least in the small area that is drawn


@dataclass(frozen=True)
class Evaluation:
    truth: TrueCounts
    subjects: list[Subject]
    columns: dict[str, int | None] = field(default_factory=dict)  # area columns, and the level in which each is unique
    assigned: dict[str, Assignment] = field(default_factory=dict)
    units: Subject | None = None  # a release of housing units, for the blocks that it makes impossible


def usual_columns(truth: TrueCounts) -> dict[str, int | None]:
    levels = truth.product.hierarchy.levels
    present = parquet_table(truth.public.read(geography_file(truth.public.pack_numbers()[0]))).column_names
    return {
        name: levels.index(level) if level in levels else None for name, level in AREA_LEVELS.items() if name in present
    }


def evaluate(engine: Engine, job: Evaluation, with_sources: bool = True) -> dict[str, Any]:
    """`with_sources` also splits the error into the noise's part and the rest."""
    truth, views = job.truth, views_of(job.truth.product)
    for subject in (*job.subjects, *filter(None, [job.units])):
        check_same_input(truth, subject)
    totals = unbiased_totals(engine, truth, job.subjects) if with_sources else [[] for _ in job.subjects]
    packs = truth.public.pack_numbers()
    results = engine.map("Comparing with the truth", partial(_score_pack, job, totals), packs)
    spanning = {name: _joined([parts[name] for _, parts in results]) for name in results[0][1]}
    spanning = {name: areas for name, areas in spanning.items() if len(areas.names)}
    releases = {}
    for number, subject in enumerate(job.subjects):
        scores = {name: score(views, areas, number) for name, areas in spanning.items()}
        for name in results[0][0]:
            scores[name] = reduce(Score.add, (found[name][number] for found, _ in results), scores.get(name, Score()))
        names = [*truth.product.hierarchy.levels, *job.columns, *job.assigned]
        releases[subject.name] = {
            "path": subject.files.folder.uri,
            "method": subject.method,
            "description": subject.description,
            "areas": {name: area_metrics(views, scores[name]) for name in names if name in scores},
            "blocks": block_metrics(scores[truth.product.hierarchy.levels[-1]]),
        }
    return {
        "title": truth.product.title,
        "records": truth.product.table,
        "geolevels": truth.product.hierarchy.levels,
        "releases": releases,
        "pyramids": _pyramids(job, spanning),
    }


def _pyramid_level(product: Product) -> int:
    levels = product.hierarchy.levels
    return levels.index("county") if "county" in levels else min(2, product.hierarchy.lowest)


def _score_pack(
    job: Evaluation, totals: list[list[Span]], number: int
) -> tuple[dict[str, list[Score]], dict[str, Areas]]:
    truth, product, subjects = job.truth, job.truth.product, range(len(job.subjects))
    pack, views, hierarchy = truth.of_pack(number), views_of(product), product.hierarchy
    found = [views.of(subject.histograms(pack.geoids)) for subject in job.subjects]
    blocks = Areas(pack.geoids, views.of(pack.counts), found, [read_totals(truth, s, pack.geoids) for s in totals])
    scores: dict[str, list[Score]] = {}
    spanning = {name: _merged(blocks, *areas) for name, areas in _other_areas(job, pack).items()}
    for level, name in enumerate(hierarchy.levels):
        areas = _merged(blocks, *truth.areas(pack, level))
        if level < hierarchy.pack_level or (pyramid_query(product) and level == _pyramid_level(product)):
            spanning[name] = areas
        else:
            scores[name] = [score(views, areas, subject) for subject in subjects]
    occupied, parents = None, truth.areas(pack, hierarchy.lowest - 1)[1]
    if job.units:
        theirs = views_of(job.units.plan.product)
        occupied = theirs.aid("h1", theirs.of(job.units.histograms(pack.geoids)))[:, 1]
    lowest = scores.setdefault(hierarchy.levels[-1], [Score() for _ in subjects])
    for subject in subjects:
        lowest[subject].add(block_score(views, blocks, subject, parents, occupied))
    return scores, spanning


def _other_areas(job: Evaluation, pack: TruePack) -> dict[str, tuple[Texts, Ints]]:
    """The names of each kind of area, and each block's area, or -1."""
    found = {name: (as_texts(each.names), each.areas_of(pack.geoids)) for name, each in job.assigned.items()}
    for column, level in job.columns.items():
        codes = as_arrow(pack.geography[column])
        names = codes
        if level is not None:
            names = pc.binary_join_element_wise(
                job.truth.product.hierarchy.geocodes(as_arrow(pack.geoids), level), codes, "-"
            )
        distinct = names.filter(pc.invert(pc.is_in(codes, pa.array(["", NOWHERE.get(column, "")])))).unique()
        found[column] = as_texts(distinct), positions(names, distinct)
    return found


def _merged(parts: Areas, names: Texts, owners: Ints) -> Areas:
    kept = np.flatnonzero(owners >= 0)
    used, owner = np.unique(owners[kept], return_inverse=True)
    truth, *found = (merge_rows(counts[kept], owner, len(used)) for counts in (parts.truth, *parts.found))
    return Areas(
        names[used], truth, found, [None if u is None else sum_by(u[kept], owner, len(used)) for u in parts.unbiased]
    )


def _joined(pieces: list[Areas]) -> Areas:
    truth, *found = (sparse.vstack(each, format="csr") for each in zip(*((p.truth, *p.found) for p in pieces)))
    unbiased = [None if each[0] is None else np.concatenate(each) for each in zip(*(p.unbiased for p in pieces))]
    names = np.concatenate([piece.names for piece in pieces])
    return _merged(Areas(names, truth, found, unbiased), *np.unique(names, return_inverse=True))


def _pyramids(job: Evaluation, spanning: dict[str, Areas]) -> list[dict[str, Any]]:
    """Of the largest area, and of a small one."""
    product, query = job.truth.product, pyramid_query(job.truth.product)
    if query is None:
        return []
    level = product.hierarchy.levels[_pyramid_level(product)]
    areas = spanning[level]
    views = views_of(product)
    axes = {axis.name: axis for axis in query.axes}
    sizes = areas.truth[:, [0]].toarray()[:, 0]

    def by_sex(counts: Any, area: Any) -> list[list[int]]:
        table = views.aid("pyramid", counts[[area]]).reshape(query.shape)
        return (table if query.axes[0].name == "sex" else table.T).tolist()

    return [
        {
            "area": f"{level} {areas.names[area]}",
            "sexes": axes["sex"].labels,
            "ages": axes["age"].labels,
            "true": by_sex(areas.truth, area),
            "published": {subject.name: by_sex(found, area) for subject, found in zip(job.subjects, areas.found)},
        }
        for area in dict.fromkeys([sizes.argmax(), np.where(sizes >= _SMALL_PYRAMID, sizes, np.inf).argmin()])
    ]
