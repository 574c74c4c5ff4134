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
from das.confidential.studies.scores import AreaAnswers, BlockScore, Score, score_areas, score_blocks
from das.confidential.studies.subjects import Span, Subject, check_same_input
from das.confidential.studies.totals import read_totals, unbiased_totals
from das.confidential.studies.views import pyramid_query, totals_in, views_of
from das.engine.tasks import Engine
from das.files.parquet import parquet_table
from das.model.arrays import Floats, Histograms, Ints, Texts, as_arrow, as_texts, merge_rows, positions, sum_by
from das.model.product import Product
from das.model.us.census import AREA_LEVELS, NOWHERE
from das.public.publish.assignment import Assignment
from das.store.release import geography_file

_SMALL_PYRAMID = 100  # persons: the least in the small area that is drawn


@dataclass(frozen=True)
class Evaluation:
    """What to compare with the truth, and on which areas besides the geolevels."""

    truth: TrueCounts
    subjects: list[Subject]
    columns: dict[str, int | None] = field(default_factory=dict)  # area columns, and the level in which each is unique
    assigned: dict[str, Assignment] = field(default_factory=dict)
    names: dict[str, dict[str, str]] = field(default_factory=dict)  # of areas, by kind and then code
    units: Subject | None = None  # a release of housing units, for the blocks that it makes impossible


@dataclass(frozen=True)
class _PackScores:
    """What the task for one pack tells the driver."""

    inside: dict[str, list[Score]]  # by kind of area, then subject
    blocks: list[BlockScore]  # by subject
    spanning: dict[str, AreaAnswers]  # by kind: the pack's piece of the areas that the driver scores


def usual_columns(truth: TrueCounts) -> dict[str, int | None]:
    """Find the census's area columns that the geography has, each with the level in which its codes are unique."""
    levels = truth.product.hierarchy.levels
    first_pack = truth.public.pack_numbers()[0]
    present = parquet_table(truth.public.read(geography_file(first_pack))).column_names
    columns = {}
    for name, level in AREA_LEVELS.items():
        if name in present:
            columns[name] = levels.index(level) if level in levels else None
    return columns


def evaluate(engine: Engine, job: Evaluation, with_sources: bool = True) -> dict[str, Any]:
    """Compare each subject with the truth, and give the product's entry of `metrics.json`.

    `with_sources` also splits the error into the noise and the rest.
    """
    truth, product = job.truth, job.truth.product
    for subject in job.subjects:
        check_same_input(truth, subject)
    if job.units:
        check_same_input(truth, job.units)
    unbiased = unbiased_totals(engine, truth, job.subjects) if with_sources else [[] for _ in job.subjects]
    packs = engine.map("Comparing with the truth", partial(_score_pack, job, unbiased), truth.public.pack_numbers())
    spanning = {kind: _joined([pack.spanning[kind] for pack in packs]) for kind in packs[0].spanning}
    releases = {
        subject.name: _subject_metrics(job, number, packs, spanning) for number, subject in enumerate(job.subjects)
    }
    return {
        "title": product.title,
        "records": product.table,
        "geolevels": product.hierarchy.levels,
        "releases": releases,
        "pyramids": _pyramids(job, spanning),
    }


def _subject_metrics(
    job: Evaluation, number: int, packs: list[_PackScores], spanning: dict[str, AreaAnswers]
) -> dict[str, Any]:
    """Add up one subject's scores from every pack, and give its figures."""
    subject, views = job.subjects[number], views_of(job.truth.product)
    areas = {}
    for kind in dict.fromkeys([*job.truth.product.hierarchy.levels, *job.columns, *job.assigned]):
        scores = []
        if kind in spanning and len(spanning[kind].names):
            scores.append(score_areas(views, spanning[kind], number))
        scores += [pack.inside[kind][number] for pack in packs if kind in pack.inside]
        if scores:
            areas[kind] = area_metrics(views, reduce(Score.add, scores))
        if scores and kind in job.names:
            for miss in areas[kind]["largest_errors"]:
                miss["name"] = job.names[kind].get(miss["area"], "")
    return {
        "path": subject.files.folder.uri,
        "method": subject.method,
        "description": subject.description,
        "areas": areas,
        "blocks": block_metrics(reduce(BlockScore.add, [pack.blocks[number] for pack in packs])),
    }


def _score_pack(job: Evaluation, unbiased: list[list[Span]], number: int) -> _PackScores:
    """Score every subject on the areas inside one pack, and add up the pack's piece of the other areas."""
    truth, product = job.truth, job.truth.product
    hierarchy, views = product.hierarchy, views_of(product)
    subjects = range(len(job.subjects))
    pack = truth.of_pack(number)
    blocks = AreaAnswers(
        names=pack.geoids,
        truth=views.of(pack.counts),
        published=[views.of(subject.histograms(pack.geoids)) for subject in job.subjects],
        unbiased=[read_totals(truth, spans, pack.geoids) for spans in unbiased],
    )

    inside = {}
    spanning = {kind: _merged(blocks, names, area_of) for kind, (names, area_of) in _other_areas(job, pack).items()}
    for level, kind in enumerate(hierarchy.levels):
        names, area_of = truth.areas(pack, level)
        areas = _merged(blocks, names, area_of)
        is_drawn = pyramid_query(product) is not None and level == _pyramid_level(product)
        if level < hierarchy.pack_level or is_drawn:
            spanning[kind] = areas
        else:
            inside[kind] = [score_areas(views, areas, subject) for subject in subjects]

    _, parents = truth.areas(pack, hierarchy.lowest - 1)
    occupied = _occupied_units(job.units, pack.geoids) if job.units else None
    block_scores = [score_blocks(views, blocks, subject, parents, occupied) for subject in subjects]
    return _PackScores(inside, block_scores, spanning)


def _occupied_units(units: Subject, geoids: Texts) -> Ints:
    views = views_of(units.plan.product)
    vacant_and_occupied = views.aid("h1", views.of(units.histograms(geoids)))
    return vacant_and_occupied[:, 1]


def _other_areas(job: Evaluation, pack: TruePack) -> dict[str, tuple[Texts, Ints]]:
    """Give, for each kind of area that is not a geolevel, the areas' names and each block's area, or -1."""
    hierarchy = job.truth.product.hierarchy
    kinds = {}
    for kind, assignment in job.assigned.items():
        kinds[kind] = as_texts(assignment.codes), assignment.areas_of(pack.geoids)[0]
    for column, level in job.columns.items():
        codes = as_arrow(pack.geography[column])
        if level is None:
            names = codes
        else:
            names = pc.binary_join_element_wise(hierarchy.geocodes(as_arrow(pack.geoids), level), codes, "-")
        is_nowhere = pc.is_in(codes, pa.array(["", NOWHERE.get(column, "")]))
        distinct = names.filter(pc.invert(is_nowhere)).unique()
        kinds[column] = as_texts(distinct), positions(names, distinct)
    return kinds


def _merged(pieces: AreaAnswers, names: Texts, area_of: Ints) -> AreaAnswers:
    """Add pieces up into the areas that have any. `area_of` has each piece's place in `names`, or -1."""
    kept = np.flatnonzero(area_of >= 0)
    used, group = np.unique(area_of[kept], return_inverse=True)
    return AreaAnswers(
        names=names[used],
        truth=merge_rows(pieces.truth[kept], group, len(used)),
        published=[merge_rows(answers[kept], group, len(used)) for answers in pieces.published],
        unbiased=[None if totals is None else sum_by(totals[kept], group, len(used)) for totals in pieces.unbiased],
    )


def _joined(packs: list[AreaAnswers]) -> AreaAnswers:
    """Add up the packs' pieces of one kind of area."""
    published: list[Histograms] = []
    unbiased: list[Floats | None] = []
    for subject in range(len(packs[0].published)):
        published.append(sparse.vstack([pack.published[subject] for pack in packs], format="csr"))
        totals = [piece for pack in packs if (piece := pack.unbiased[subject]) is not None]
        unbiased.append(np.concatenate(totals) if totals else None)
    pieces = AreaAnswers(
        names=np.concatenate([pack.names for pack in packs]),
        truth=sparse.vstack([pack.truth for pack in packs], format="csr"),
        published=published,
        unbiased=unbiased,
    )
    names, area_of = np.unique(pieces.names, return_inverse=True)
    return _merged(pieces, names, area_of)


def _pyramid_level(product: Product) -> int:
    levels = product.hierarchy.levels
    if "county" in levels:
        return levels.index("county")
    return min(2, product.hierarchy.lowest)


def _pyramids(job: Evaluation, spanning: dict[str, AreaAnswers]) -> list[dict[str, Any]]:
    """Give the counts by sex and age of the largest area, and of a small one."""
    product = job.truth.product
    query = pyramid_query(product)
    if query is None:
        return []
    level = product.hierarchy.levels[_pyramid_level(product)]
    areas, views = spanning[level], views_of(product)
    axes = {axis.name: axis for axis in query.axes}
    totals = totals_in(areas.truth)
    largest = int(totals.argmax())
    small = int(np.where(totals >= _SMALL_PYRAMID, totals, np.inf).argmin())

    def by_sex(answers: Histograms, area: int) -> list[list[int]]:
        table = views.aid("pyramid", answers[[area]]).reshape(query.shape)
        if query.axes[0].name != "sex":
            table = table.T
        return table.tolist()

    def pyramid(area: int) -> dict[str, Any]:
        return {
            "area": f"{level} {areas.names[area]}",
            "name": job.names.get(level, {}).get(areas.names[area], ""),
            "sexes": axes["sex"].labels,
            "ages": axes["age"].labels,
            "true": by_sex(areas.truth, area),
            "published": {
                subject.name: by_sex(answers, area) for subject, answers in zip(job.subjects, areas.published)
            },
        }

    if small == largest:
        return [pyramid(largest)]
    return [pyramid(largest), pyramid(small)]
