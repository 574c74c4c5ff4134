"""Checking that the measurements are the plan's rows and answers, and adding up what their own scales spend."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, distinct_rows, merge_cells
from das.model.budget import Noise, variance
from das.model.plan import Plan
from das.model.tree import Geounits, Shard
from das.public.release.findings import Findings
from das.public.release.reading import places_of, read_measurements
from das.store import release as names
from das.store.nmf import TEXT_COLUMNS
from das.store.release import Release


def budget_faults(plan: Plan, shards: list[Shard], findings: list[Findings]) -> list[str]:
    """Add up, from the scales in the NMF alone, what each path from the root to a block has spent."""
    paths: dict[tuple[int, str], set[Fraction]] = {}
    for shard, found in zip(shards, findings):
        own = [found.spent[geocode] for geocode in shard.geounits.geocodes]
        if shard.children is not None:
            own = extend(
                own, [paths[shard.level + 1, code] for code in shard.children.geocodes], shard.children.parents
            )
        paths |= {(shard.level, geocode): spent for geocode, spent in zip(shard.geounits.geocodes, own)}
    budget, spent = plan.product.budget, paths[0, shards[-1].geounits.geocodes[0]]
    # Imported scales are worked out from rounded variances, and the nation's are left out with some of its states.
    if spent == {budget.total} or (plan.is_imported and max(spent) <= budget.total * Fraction(10_001, 10_000)):
        return []
    return [f"the NMF's scales spend {budget.unit} from {min(spent)} to {max(spent)}, and the plan says {budget.total}"]


def extend(own: list[set[Fraction]], below: list[set[Fraction]], parents: Ints) -> list[set[Fraction]]:
    beneath: list[set[Fraction]] = [set() for _ in own]
    for parent, spent in dict.fromkeys(zip(parents.tolist(), map(frozenset, below))):
        beneath[parent] |= spent
    return [{a + b for a in here for b in there} for here, there in zip(own, beneath)]


def own_costs(release: Release, shard: Shard, geounits: Geounits, found: Findings) -> list[set[Fraction]]:
    """What each geounit's own rows spend. They must also be the rows of the plan, no more and no fewer."""
    product = release.product
    name = names.level_file("nmf", product, geounits.level, shard.number)
    if name not in release.files:
        return [{Fraction(0)}] * len(geounits)
    file = pq.ParquetFile(pa.BufferReader(found.checked(release, name)), read_dictionary=TEXT_COLUMNS)
    rows = (
        file.read([*TEXT_COLUMNS, "variance"], use_threads=False).unify_dictionaries().combine_chunks().to_batches()[0]
    )
    row, query = places_of(rows, geounits, product)
    if min(row.min(), query.min()) < 0 or rows["mechanism"].dictionary.to_pylist() != [product.budget.mechanism]:
        raise ValueError("a row has an unknown geocode, query or mechanism")
    noises = [Noise(product.budget.mechanism, Fraction(scale)) for scale in rows["scale"].dictionary.to_pylist()]
    scale = rows["scale"].indices.to_numpy()
    used = np.full((len(geounits), len(product.queries)), -1)
    used[row, query] = scale
    value_column = file.schema_arrow.names.index("value")
    values = sum(file.metadata.row_group(g).column(value_column).num_values for g in range(file.num_row_groups))
    sizes = np.array([q.size for q in product.queries])
    lacks_answers = agreement_of(product).measures_all and values != sizes[query].sum()
    if (used >= 0).sum() != len(rows) or lacks_answers:
        found.faults.append(f"{name} repeats a row, or has the wrong number of answers")
    if not np.allclose(rows["variance"].to_numpy(), np.array([variance(noise) for noise in noises])[scale], 1e-9, 0):
        found.faults.append(f"{name} has a variance that does not follow from its scale")
    used = np.column_stack([geounits.reach, used])
    first, pattern = distinct_rows(used)
    costs = []
    for reach, *scales in used[first].tolist():
        actual = [noises[i] if i >= 0 else None for i in scales]
        if not release.plan.is_imported and actual != [
            product.budget.noise(geounits.level, reach, q) for q in range(len(scales))
        ]:
            found.faults.append(f"{name} has scales that are not the plan's")
        costs.append({sum((noise.cost for noise in actual if noise), Fraction(0))})
    return [costs[i] for i in pattern.tolist()]


def answer_faults(release: Release, shard: Shard, geounits: Geounits, counts: Histograms) -> list[str]:
    """Where only some answers are measured, find a geounit whose answers are not those that its counts call for."""
    product, agreement = release.product, agreement_of(release.product)
    if agreement.measures_all:
        return []
    measured = read_measurements(release, geounits, [shard.number])
    given = merge_cells(counts, product.answers(agreement.held), agreement.held.size)
    for number, query in enumerate(product.queries):
        rows = np.flatnonzero(measured.weights[:, number])
        expected_answers = agreement.measured_answers(query, given[rows])
        assert expected_answers is not None
        answers, starts = expected_answers
        for row, expected in zip(rows, np.split(answers, starts[1:-1])):
            if not np.array_equal(
                measured.numbers[measured.offsets[row, number] : measured.ends[row, number]], expected
            ):
                return [f"{geounits.geocodes[row]} has other answers to {query.name} than the given release calls for"]
    return []
