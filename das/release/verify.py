"""Checking a release against its own digests, invariants and budget. No confidential data is needed."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from das.errors import DasError
from das.estimate.repair import outside_bounds
from das.model.arrays import Histograms, Ints, distinct_rows, entry_rows, merge_cells, merge_rows, positions, sum_by
from das.model.bounds import block_bounds
from das.model.budget import Noise, variance
from das.model.partition import measured_answers
from das.model.plan import Plan
from das.model.product import Product
from das.model.tree import Geounits, Shard
from das.release.reading import read_measurements
from das.spark import Cluster
from das.store import release as names
from das.store.mdf import read_mdf
from das.store.microdata import holds_records, microdata_table
from das.store.nmf import TEXT_COLUMNS
from das.store.release import Pack, Release

_PACKS_WITHOUT_SPARK = 24  # a state is checked in less time than Spark takes to start
_SHOWN = 10


class VerificationFailure(DasError):
    pass


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    read: set[str] = field(default_factory=set)  # the files whose digests have been checked
    spent: dict[str, set[Fraction]] = field(default_factory=dict)  # by geocode: on each path from it to a block
    tally: Counter[str] = field(default_factory=Counter)


def verify(cluster: Cluster, release: Release) -> Counter[str]:
    """A tally of the records and of the blocks outside their bounds. Raises `VerificationFailure` with every fault."""
    _refuse(release, _file_faults(release))
    shards_by_level = release.shards()
    on_driver = len(shards_by_level[-1]) <= _PACKS_WITHOUT_SPARK
    shards = [shard for level in reversed(shards_by_level) for shard in level]
    findings = cluster.map("Verifying", partial(_check_shard, release), shards, on_driver)
    faults = [fault for found in findings for fault in found.faults]
    unread = release.files.keys() - {name for found in findings for name in found.read}
    faults += [
        f"{name} has been altered" for name in sorted(unread) if release.folder.digest(name) != release.files[name]
    ]
    expected = {names.CERTIFICATE, names.SEAL}
    strays = (name for name in sorted(unread - expected) if not name.startswith("public/"))
    _refuse(release, faults or [f"{name} is not part of the plan" for name in strays])
    _refuse(release, _seal_faults(release) + _budget_faults(release.plan, shards, findings))
    return sum((found.tally for found in findings), Counter())


def _refuse(release: Release, faults: list[str]) -> None:
    faults = list(dict.fromkeys(faults))
    if faults:
        more = [f"and {len(faults) - _SHOWN} more"] if len(faults) > _SHOWN else []
        listed = "".join(f"\n  - {fault}" for fault in faults[:_SHOWN] + more)
        raise VerificationFailure(
            f"{release.folder.uri} fails verification:{listed}\nDo not publish it. Restore it from a copy."
        )


def _file_faults(release: Release) -> list[str]:
    sizes = release.folder.list()
    sizes.pop(names.MANIFEST, None)
    faults = [f"{name} is an extra file" for name in sizes if name not in release.files]
    for name, listed in release.files.items():
        if name not in sizes:
            faults.append(f"{name} is missing")
        elif sizes[name] != listed["bytes"]:
            faults.append(f"{name} has been {'truncated' if sizes[name] < listed['bytes'] else 'altered'}")
    return faults


def _seal_faults(release: Release) -> list[str]:
    if missing := [name for name in (names.SEAL, names.CERTIFICATE) if name not in release.files]:
        return [f"{name} is missing" for name in missing]
    sealed = names.read_document(release.folder, names.SEAL)["files"]
    measured = {name for name in release.files if name.startswith(("public/", "nmf/")) and name != names.SEAL}
    changed = (name for name in sorted(measured | sealed.keys()) if sealed.get(name) != release.files.get(name))
    return [f"{name} is not as it was sealed" for name in changed]


def _budget_faults(plan: Plan, shards: list[Shard], findings: list[Findings]) -> list[str]:
    """Add up, from the scales in the NMF alone, what each path from the root to a block has spent."""
    paths: dict[tuple[int, str], set[Fraction]] = {}
    for shard, found in zip(shards, findings):
        own = [found.spent[geocode] for geocode in shard.geounits.geocodes]
        if shard.children is not None:
            own = _extend(
                own, [paths[shard.level + 1, code] for code in shard.children.geocodes], shard.children.parents
            )
        paths |= {(shard.level, geocode): spent for geocode, spent in zip(shard.geounits.geocodes, own)}
    budget, spent = plan.product.budget, paths[0, shards[-1].geounits.geocodes[0]]
    # Imported scales are worked out from rounded variances, and the nation's are left out with some of its states.
    if spent == {budget.total} or (plan.is_imported and max(spent) <= budget.total * Fraction(10_001, 10_000)):
        return []
    return [f"the NMF's scales spend {budget.unit} from {min(spent)} to {max(spent)}, and the plan says {budget.total}"]


def _extend(own: list[set[Fraction]], below: list[set[Fraction]], parents: Ints) -> list[set[Fraction]]:
    beneath: list[set[Fraction]] = [set() for _ in own]
    for parent, spent in dict.fromkeys(zip(parents.tolist(), map(frozenset, below))):
        beneath[parent] |= spent
    return [{a + b for a in here for b in there} for here, there in zip(own, beneath)]


def _check_shard(release: Release, shard: Shard) -> Findings:
    found = Findings()
    try:
        pack = release.pack(shard) if shard.children is None else None
        tree = pack.tree if pack else (shard.geounits, shard.children or shard.geounits)
        counts = release.own_histograms(shard)
        if shard.level == 0:
            counts = _read_level(release, shard, shard.geounits, found)
            found.faults += _total_faults(release.product, shard.geounits, counts)
        found.faults += _answer_faults(release, shard, shard.geounits, counts)
        for parents, children in itertools.pairwise(tree):
            below = _read_level(release, shard, children, found)
            if (merge_rows(below, children.parents, len(parents)) != counts).nnz:
                level = release.product.hierarchy.levels[parents.level]
                found.faults.append(f"the MDF at {level} is not the sum of the level below")
            found.faults += _total_faults(release.product, children, below)
            found.faults += _answer_faults(release, shard, children, below) if pack else []
            counts = below
        measured = tree if pack else tree[:1]
        spent = _costs(release, shard, measured[-1], found)
        for parents, children in reversed(list(itertools.pairwise(measured))):
            spent = _extend(_costs(release, shard, parents, found), spent, children.parents)
        found.spent = dict(zip(shard.geounits.geocodes, spent))
        if pack:
            _check_blocks(release, shard, pack, counts, found)
    except DasError as error:
        found.faults.append(str(error).removeprefix(f"{release.folder.uri}/").split(". ")[0])
    except (ValueError, KeyError, TypeError, ZeroDivisionError, pa.ArrowException) as error:
        level = release.product.hierarchy.levels[shard.level]
        found.faults.append(f"a file of {level} part {shard.number} is malformed ({error})")
    return found


def _read(release: Release, name: str, found: Findings) -> bytes:
    found.read.add(name)
    return release.read(name)


def _read_level(release: Release, shard: Shard, geounits: Geounits, found: Findings) -> Histograms:
    name = names.level_file("mdf", release.product, geounits.level, shard.number)
    counts = read_mdf(release.product.schema, [_read(release, name, found)], geounits.geocodes, others=False)
    if (counts.data < 0).any():
        found.faults.append(f"{name} has a negative count")
    return counts


def _total_faults(product: Product, geounits: Geounits, counts: Histograms) -> list[str]:
    if geounits.level != product.exact_level:
        return []
    group, first = geounits.area_groups()
    wrong = sum_by(counts.sum(axis=1), group, len(first)) != geounits.totals[first]
    return [f"the total of {area} is not its invariant" for area in geounits.areas[first][wrong]]


def _costs(release: Release, shard: Shard, geounits: Geounits, found: Findings) -> list[set[Fraction]]:
    """What each geounit's own rows spend. They must also be the rows of the plan, no more and no fewer."""
    product = release.product
    name = names.level_file("nmf", product, geounits.level, shard.number)
    if name not in release.files:
        return [{Fraction(0)}] * len(geounits)
    file = pq.ParquetFile(pa.BufferReader(_read(release, name, found)), read_dictionary=TEXT_COLUMNS)
    rows = (
        file.read([*TEXT_COLUMNS, "variance"], use_threads=False).unify_dictionaries().combine_chunks().to_batches()[0]
    )
    row = positions(rows["geocode"].dictionary, geounits.geocodes)[rows["geocode"].indices.to_numpy()]
    query = positions(rows["query"].dictionary, [q.name for q in product.queries])[rows["query"].indices.to_numpy()]
    if min(row.min(), query.min()) < 0 or rows["mechanism"].dictionary.to_pylist() != [product.budget.mechanism]:
        raise ValueError("a row has an unknown geocode, query or mechanism")
    noises = [Noise(product.budget.mechanism, Fraction(scale)) for scale in rows["scale"].dictionary.to_pylist()]
    scale = rows["scale"].indices.to_numpy()
    used = np.full((len(geounits), len(product.queries)), -1)
    used[row, query] = scale
    value_column = file.schema_arrow.names.index("value")
    values = sum(file.metadata.row_group(g).column(value_column).num_values for g in range(file.num_row_groups))
    sizes = np.array([q.size for q in product.queries])
    if (used >= 0).sum() != len(rows) or not (product.partition or values == sizes[query].sum()):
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


def _check_blocks(release: Release, shard: Shard, pack: Pack, counts: Histograms, found: Findings) -> None:
    """Bounds and zeros that hold in every block hold above, since each level is the sum of the one below."""
    product, geoids = release.product, pack.tree[-1].geocodes
    found.read.add(names.invariants_file(shard.number))
    bounds = block_bounds(product, pack.units, pack.residents)
    outside = outside_bounds(product, counts, bounds)
    if pack.given is None:
        found.faults += [f"{geoid} breaks the bounds that its units set" for geoid in geoids[outside]]
    else:
        differing = np.unique(entry_rows(_parts(product, counts) != pack.given))
        found.faults += [f"{geoid} does not agree with the given release" for geoid in geoids[differing]]
    if not product.possible_cells()[counts.indices].all():
        found.faults.append("a record falls in a structural zero")
    name = names.microdata_file(shard.number)
    records = microdata_table(product, geoids, counts, pack.units)
    if not holds_records(_read(release, name, found), records):
        found.faults.append(f"{name} is not the MDF's lowest level as records")
    found.tally = Counter(records=int(counts.sum()), outside=int(outside.sum()))


def _parts(product: Product, counts: Histograms) -> Histograms:
    return merge_cells(counts, product.answers(product.held), product.held.size)


def _answer_faults(release: Release, shard: Shard, geounits: Geounits, counts: Histograms) -> list[str]:
    """With a given partition, just the answers that it leaves possible are measured."""
    product = release.product
    if not product.partition:
        return []
    measured = read_measurements(release, geounits, [shard.number])
    given = _parts(product, counts)
    for number, query in enumerate(product.queries):
        rows = np.flatnonzero(measured.weights[:, number])
        answers, starts = measured_answers(product, query, given[rows])
        for row, expected in zip(rows, np.split(answers, starts[1:-1])):
            if not np.array_equal(
                measured.numbers[measured.offsets[row, number] : measured.ends[row, number]], expected
            ):
                return [f"{geounits.geocodes[row]} has other answers to {query.name} than the given release calls for"]
    return []
