"""The public and made-up inputs of a search: preparing them in a scratch folder, and trying plans on them."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import pyarrow as pa

from das import progress
from das.commands import defaults
from das.commands.inputs import synth
from das.commands.plans import PlanChoice
from das.commands.releasing import RunOptions, run
from das.confidential.ingest.diagnostics import DIAGNOSTICS
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.trials import Trial, simulate, trial_of
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.parquet import parquet_bytes
from das.files.places import folder_at
from das.model.agreement import agreement_of
from das.model.arrays import Floats, as_arrow
from das.model.plan import Plan
from das.model.product import Product
from das.public.planning.scored_tables import ScoredTable
from das.store.given import open_given
from das.store.products import presets
from das.store.release import Release, open_sealed
from das.synth.any_product import is_of_the_census

MADE_UP = "made-up data"
_WORK = "work"  # in the scratch folder: where an input is counted


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The data to simulate on. Made-up data is used if its size or geography is given, or if nothing else is."""

    sources: tuple[str, ...] = ()
    are_public: bool = False
    geography: str | None = None
    release: str | None = None  # whose published geography is to be filled, in place of that
    scale: Fraction | None = None
    records: int | None = None

    @property
    def has_made_up(self) -> bool:
        """Whether made-up data is among them."""
        return not self.sources or any((self.geography, self.release, self.scale, self.records))


@dataclass(frozen=True)
class Prepared:
    """Inputs that are ready to be counted."""

    engine: Engine
    scratch: str
    sources: dict[str, str]  # each one's folder, by its name
    earlier: list[Release | None]  # and its given release
    areas: StudyAreas
    seeds: Iterator[int]  # those that no draw has had yet

    def trials(self, plan: Plan, *, name: str, areas_of: Sequence[Trial] = ()) -> list[Trial]:
        """Count each input on a plan's spine. With `areas_of`, they are scored on those trials' kinds of area."""
        work = folder_at(f"{self.scratch}/{_WORK}", confidential=True)
        trials = []
        with progress.stage(f"Counting for the {name}"), progress.silenced():
            for number, (source, earlier) in enumerate(zip(self.sources.values(), self.earlier)):
                own = folder_at(f"{self.scratch}/{name}-{number}")
                trial = trial_of(self.engine, plan, source, work=work, scratch=own, areas=self.areas, earlier=earlier)
                if areas_of:  # on any spine, the blocks are the same and in the same order
                    trial = replace(trial, kinds=areas_of[number].kinds)
                trials.append(trial)
        return trials

    def errors(
        self, trials: Sequence[Trial], plan: Plan, draws: int, *, estimator: str, tables: Sequence[ScoredTable]
    ) -> Floats:
        """Give a plan's errors in so many new draws."""
        seeds = list(itertools.islice(self.seeds, draws))
        return simulate(self.engine, trials, plan, estimator=estimator, tables=tables, seeds=seeds)


@contextmanager
def prepared(
    engine: Engine, inputs: Inputs, choice: PlanChoice, product: Product, *, areas: StudyAreas, seed: int
) -> Iterator[Prepared]:
    """Make up whatever the inputs lack, for the length of a block. `product` is that of `choice`."""
    if inputs.sources and not inputs.are_public:
        raise BadInput(
            "A plan shows something of the data that it was chosen on, so the search is for public or synthetic data "
            "only. If this input is, add input.public=true. Otherwise leave it out, and give geography.path."
        )
    with _scratch() as scratch:
        with progress.stage("Preparing the inputs"), progress.silenced():
            sources = {source: source for source in inputs.sources}
            if inputs.has_made_up:
                sources[MADE_UP] = _made_up(engine, inputs, choice.product, product, scratch=scratch, seed=seed)
            earlier = [
                _earlier(engine, choice.given, product, source, f"{scratch}/given-{number}", seed)
                for number, source in enumerate(sources.values())
            ]
        # No two seeds' searches share a draw.
        yield Prepared(engine, scratch, sources, earlier, areas, seeds=itertools.count(seed << 20))


@contextmanager
def _scratch() -> Iterator[str]:
    """Give a temporary folder. Afterwards nothing is left of it but the list of a bad input's faults."""
    scratch = Path(tempfile.mkdtemp(prefix="das-strategy-"))
    try:
        yield str(scratch)
    finally:
        if (scratch / _WORK / DIAGNOSTICS).exists():
            for other in set(scratch.iterdir()) - {scratch / _WORK}:
                shutil.rmtree(other, ignore_errors=True)
        else:
            shutil.rmtree(scratch, ignore_errors=True)


def _made_up(engine: Engine, inputs: Inputs, name: str, product: Product, *, scratch: str, seed: int) -> str:
    """Write a made-up input for the product of this name, and give its folder."""
    geography, scale, uri = inputs.geography, inputs.scale, f"{scratch}/made-up"
    if inputs.release:
        if geography:
            raise BadInput("release and geography.path both give the areas to fill. Leave out one of the two.")
        release = open_sealed(inputs.release)
        if release.product.hierarchy != product.hierarchy:
            raise BadInput(f"release has other geolevels than {product.name}. Add product=, or give another.")
        blocks = pa.concat_tables(release.geography_tables())
        further = {name: blocks[name] for name in blocks.column_names[1:]}
        rows = pa.table(product.hierarchy.split(as_arrow(blocks["GEOID"])) | further)
        folder_at(scratch).write("geography.parquet", parquet_bytes(rows, private=True))
        geography = f"{scratch}/geography.parquet"
    if geography is None and is_of_the_census(product):
        scale = scale or defaults.SEARCH_SCALE
    synth(uri, product=name, geography=geography, records=inputs.records, scale=scale, seed=seed, engine=engine)
    return uri


def _earlier(engine: Engine, given: str | None, product: Product, source: str, uri: str, seed: int) -> Release | None:
    """Open the given release. If the product needs one and has none, make it from the input, at `uri`."""
    agreement = agreement_of(product)
    if given is None and agreement.repeats_counts:
        name = agreement.earlier_product
        if name not in presets("product"):
            raise BadInput(f"{product.name} agrees with a release of {name}. Add given.release=, made from input.path.")
        run(source=source, output=uri, options=RunOptions(plan=PlanChoice(product=name), test_seed=seed), engine=engine)
        given = uri
    return open_given(given, product) if given else None
