"""Checking that the measurements are the plan's rows and answers, and adding up what their own scales spend."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from das.engine.walk import climb
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, distinct_rows
from das.model.budget import Noise, variance
from das.model.kernels import kernel
from das.model.plan import Plan
from das.model.product import Product
from das.model.tree import Geounits, Shard, Tree
from das.public.estimate.measurements import Measurements
from das.public.release.findings import Findings
from das.public.release.reading import places_of
from das.store import release as names
from das.store.nmf import TEXT_COLUMNS
from das.store.release import Release

# Imported scales are worked out from rounded variances, and the nation's are left out with some of its states.
_IMPORTED_SLACK = Fraction(10_001, 10_000)


def budget_faults(plan: Plan, upper: Tree, shards: list[Shard], findings: list[Findings]) -> list[str]:
    """Add up, from the scales in the NMF alone, what each path from the root to a block has spent.

    `upper` runs from the root to the packs' level, and `findings` has what each of `shards` spends.
    """
    spent_in_shard: list[dict[str, set[Fraction]]] = [{} for _ in upper]  # by level, then geocode
    for shard, found in zip(shards, findings):
        spent_in_shard[shard.level] |= found.spent

    def own(geounits: Geounits) -> list[set[Fraction]]:
        return [spent_in_shard[geounits.level][geocode] for geocode in geounits.geocodes]

    def step(parents: Geounits, children: Geounits, below: list[set[Fraction]]) -> list[set[Fraction]]:
        return extend_paths(own(parents), below, children.parents)

    by_level = climb(upper, own(upper[-1]), step)
    spent = by_level[0][0]  # from the root
    budget = plan.product.budget
    if spent == {budget.total} or (plan.is_imported and max(spent) <= budget.total * _IMPORTED_SLACK):
        return []
    return [f"the NMF's scales spend {budget.unit} from {min(spent)} to {max(spent)}, and the plan says {budget.total}"]


def extend_paths(own: list[set[Fraction]], below: list[set[Fraction]], parents: Ints) -> list[set[Fraction]]:
    """Give what the paths down from each parent spend, from its own cost and the paths down from its children."""
    beneath: list[set[Fraction]] = [set() for _ in own]
    for parent, spent in zip(parents.tolist(), below):
        beneath[parent] |= spent
    return [{cost + rest for cost in costs for rest in rests} for costs, rests in zip(own, beneath)]


def own_costs(release: Release, shard: Shard, geounits: Geounits, found: Findings) -> list[set[Fraction]]:
    """Find what each geounit's own rows spend, and check that they are the rows of the plan, no more and no fewer."""
    product = release.product
    name = names.level_file("nmf", product, geounits.level, shard.number)
    if name not in release.files:
        return [{Fraction(0)}] * len(geounits)
    noises, which = _checked_noises(release, name, geounits, found)

    if not release.plan.is_imported and (which != _planned_noises(product, geounits, noises)).any():
        found.faults.append(f"{name} has scales that are not the plan's")

    # Most geounits are measured alike, so each pattern is worked out once.
    firsts, pattern_of = distinct_rows(which)
    costs = []
    for numbers in which[firsts].tolist():
        spent = (noises[number].cost(product.budget.records_changed) for number in numbers if number >= 0)
        costs.append({sum(spent, Fraction(0))})
    return [costs[pattern] for pattern in pattern_of.tolist()]


def _planned_noises(product: Product, geounits: Geounits, noises: list[Noise]) -> Ints:
    """Give the place in `noises` of the plan's, by geounit and query: -1 for none, and -2 if it is not there."""
    places: dict[Noise | None, int] = {None: -1, **{noise: place for place, noise in enumerate(noises)}}
    planned = np.full((len(geounits), len(product.queries)), -1)
    for rows, own in geounits.by_noise(product.budget):
        planned[rows] = [places.get(noise, -2) for noise in own]
    return planned


def _checked_noises(release: Release, name: str, geounits: Geounits, found: Findings) -> tuple[list[Noise], Ints]:
    """Check the rows of one file. Returns its distinct noises and, by geounit and query, which one was used, or -1."""
    product = release.product
    file = pq.ParquetFile(pa.BufferReader(found.checked(release, name)), read_dictionary=TEXT_COLUMNS)
    table = file.read([*TEXT_COLUMNS, "variance"], use_threads=False)
    rows = table.unify_dictionaries().combine_chunks().to_batches()[0]
    row, query = places_of(rows, geounits, product)
    if min(row.min(), query.min()) < 0 or rows["mechanism"].dictionary.to_pylist() != [product.budget.mechanism]:
        raise ValueError("a row has an unknown geocode, query or mechanism")
    noises = [Noise(product.budget.mechanism, Fraction(scale)) for scale in rows["scale"].dictionary.to_pylist()]
    noise_of_row = rows["scale"].indices.to_numpy()
    which = np.full((len(geounits), len(product.queries)), -1)
    which[row, query] = noise_of_row

    values = _count_values(file)
    sizes = np.array([each.size for each in product.queries])
    lacks_answers = agreement_of(product).measures_all and values != sizes[query].sum()
    repeats_a_row = (which >= 0).sum() != len(rows)
    if repeats_a_row or lacks_answers:
        found.faults.append(f"{name} repeats a row, or has the wrong number of answers")
    variances = np.array([variance(noise) for noise in noises])
    if not np.allclose(rows["variance"].to_numpy(), variances[noise_of_row], rtol=1e-9, atol=0):
        found.faults.append(f"{name} has a variance that does not follow from its scale")
    return noises, which


def _count_values(file: pq.ParquetFile) -> int:
    """Count the noisy answers in a file from its metadata, without reading them."""
    column = file.schema_arrow.names.index("value")
    return sum(file.metadata.row_group(group).column(column).num_values for group in range(file.num_row_groups))


def answer_faults(product: Product, geounits: Geounits, measured: Measurements, given: Histograms) -> list[str]:
    """Where only some answers are measured, find a geounit whose answers are not those that public facts call for."""
    for number, query in enumerate(product.queries):
        rows = np.flatnonzero(measured.weights[:, number])
        expected = agreement_of(product).measured_answers(query, given[rows]) if len(rows) else None
        if expected is None:
            continue
        spans = measured.offsets[rows, number], measured.ends[rows, number]
        wrong = _first_to_differ(measured.numbers, *spans, expected[0], expected[1].astype(np.int64))
        if wrong >= 0:
            return [f"{geounits.geocodes[rows[wrong]]} has other answers to {query.name} than the plan calls for"]
    return []


@kernel()
def _first_to_differ(numbers: Ints, starts: Ints, ends: Ints, expected: Ints, expected_starts: Ints) -> int:
    """Find the first geounit whose span of `numbers` is not its span of `expected`, or -1."""
    for i in range(len(starts)):
        if not np.array_equal(numbers[starts[i] : ends[i]], expected[expected_starts[i] : expected_starts[i + 1]]):
            return i
    return -1
