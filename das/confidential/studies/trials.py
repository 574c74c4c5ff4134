"""Trying plans on a public or made-up input: it is counted once, and then measured and estimated again and again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from das.confidential.ingest.source import open_source
from das.confidential.measure.counting import count_input
from das.confidential.measure.truth import TrueCounts
from das.confidential.measure.work import custody
from das.confidential.noise.mechanism import measure_simulation
from das.confidential.studies.report_areas import StudyAreas, kinds_in_geography, own_plans, report_columns
from das.engine.tasks import IN_PROCESS, Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import parquet_table
from das.model.arrays import Floats, Histograms, Ints, Texts, as_texts, positions
from das.model.plan import Plan
from das.model.tree import Geounits, Shard
from das.public.planning.area_variances import on_tribal_paths
from das.public.planning.scored_tables import TRIBAL_PARTS, ScoredTable, in_areas, table_errors
from das.public.publish.areas import assign
from das.public.publish.blocks import Blocks
from das.public.release.rerun import rerun
from das.store.release import SPINE, PublicFiles, Release

MAX_BLOCKS = 250_000  # every draw holds all of their histograms


@dataclass(frozen=True)
class Trial:
    """An input that has been counted on some spine."""

    public: PublicFiles
    spine: pa.Table  # each block's GEOID, and its geocode at every level
    counts: Histograms  # in the same order
    kinds: dict[str, Ints]  # of area, each of which numbers each block's area from 0, or has -1

    def histograms(self, _shard: Shard, geounits: Geounits) -> Histograms:
        """Give the input's histograms of some geounits."""
        level = self.public.product.hierarchy.levels[geounits.level]
        return in_areas(self.counts, positions(self.spine[level], geounits.geocodes))


def trial_of(
    engine: Engine,
    plan: Plan,
    source: str,
    *,
    work: Folder,
    scratch: Folder,
    areas: StudyAreas,
    earlier: Release | None,
) -> Trial:
    """Count an input on the plan's spine, in the folder `work`. The trial keeps its files in `scratch`.

    Precondition: the input is public or made up. Its counts are kept, and what is learned of them has no noise.
    """
    with custody(work) as held:
        truth = count_input(engine, plan, open_source(source, plan.product), held, earlier=earlier)
        public = truth.public
        if (blocks := public.layout().blocks) > MAX_BLOCKS:
            raise BadInput(
                f"{source} has {blocks:,} of the lowest areas, and the search's limit is {MAX_BLOCKS:,}. "
                "Give one region of it."
            )
        for name in public.files:
            scratch.write(name, public.read(name))
        spine = parquet_table(public.read(SPINE))
        packs = [(pack.geoids, pack.counts) for pack in map(truth.of_pack, public.pack_numbers())]
        counts = _stacked(packs, as_texts(spine["GEOID"]))
        return Trial(replace(public, folder=scratch), spine, counts, kinds=_kinds(truth, spine, areas))


def _stacked(packs: list[tuple[Texts, Histograms]], geoids: Texts) -> Histograms:
    """Put some packs' histograms together, in the order of `geoids`."""
    rows = positions(geoids, np.concatenate([own for own, _ in packs]))
    return sparse.vstack([counts for _, counts in packs], format="csr")[rows]


def _kinds(truth: TrueCounts, spine: pa.Table, areas: StudyAreas) -> dict[str, Ints]:
    """Give the geolevels, the geography's columns or the user's plans, and the tribal parts, as kinds of area."""
    product, blocks, geoids = truth.product, Blocks(truth.public), as_texts(spine["GEOID"])
    plans = own_plans(blocks, areas)
    choices = kinds_in_geography(blocks, {} if plans else report_columns(truth, areas))
    assignments = {kind: assign(blocks, choice) for kind, choice in choices.items()} | plans
    kinds = {kind: assignment.areas_of(geoids)[0] for kind, assignment in assignments.items()}
    kinds[TRIBAL_PARTS] = np.where(on_tribal_paths(product, spine), kinds[product.hierarchy.levels[1]], -1)
    return {kind: _renumbered(of_block) for kind, of_block in kinds.items() if of_block.max() >= 0}


def _renumbered(areas: Ints) -> Ints:
    """Leave out of the numbering the areas that have no block on the spine."""
    return np.where(areas >= 0, np.searchsorted(np.unique(areas[areas >= 0]), areas), -1)


def simulate(
    engine: Engine,
    trials: Sequence[Trial],
    plan: Plan,
    *,
    estimator: str,
    tables: Sequence[ScoredTable],
    seeds: Sequence[int],
) -> Floats:
    """Give a plan's errors in a draw for each seed. A draw's lie end to end, by trial, kind of area and table."""
    draws = [(replace(trial, public=replace(trial.public, plan=plan)), seed) for seed in seeds for trial in trials]
    errors = engine.map("Simulating", partial(_errors, estimator, tables), draws)
    return np.concatenate(errors).reshape(len(seeds), -1)


def _errors(estimator: str, tables: Sequence[ScoredTable], draw: tuple[Trial, int]) -> Floats:
    """Measure and estimate a whole input in this one task, and score the result."""
    trial, seed = draw
    product, name = trial.public.product, f"draw-{seed}"
    scratch = trial.public.folder
    try:
        result = rerun(
            IN_PROCESS,
            trial.public,
            trial.histograms,
            f"{scratch.uri}/{name}/release",
            seed,
            earlier=None,
            mechanism=measure_simulation,
            estimator=estimator,
        )
        blocks = result.histograms(
            product.hierarchy.lowest, tuple(result.pack_numbers()), as_texts(trial.spine["GEOID"])
        )
    finally:
        scratch.delete(name)
    return table_errors(product, blocks - trial.counts, list(trial.kinds.values()), tables).ravel()
