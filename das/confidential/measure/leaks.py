"""Finding columns of the geography that repeat the confidential counts. A release would publish them without noise.

This catches mistakes, such as a table of blocks that came with its population. It cannot show that a column is public.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from das.confidential.measure.truth import TrueCounts
from das.engine.tasks import Engine
from das.errors import BadInput
from das.model.arrays import (
    Floats,
    Histograms,
    Ints,
    as_arrow,
    merge_cells,
    merge_rows,
    sum_by,
)
from das.model.neighbours import counts_persons
from das.model.product import Product
from das.model.schema import Query
from das.store.release import Release

_AGREEMENT = 0.75  # of the areas where either is not zero: a count from an earlier edit of the file still shows most
_LEAST_RECORDS = 5  # that must agree, since a few small numbers agree by chance
_ODDS = 16  # against agreeing with one of a product's many cells by chance
_LARGEST_TABLE = 10_000  # in answers
_BLOCKS_AT_A_TIME = 30_000
_LARGEST_AREAS = 10  # of each column, whose counts are added up across tasks
_LARGEST_TABLE_ACROSS_TASKS = 500
_LEAST_CORRELATION = 0.3  # with the units, for a column to seem to count something in them
_PERSONS_PER_UNIT = 10  # few blocks have more
_NUMBER = r"^(\d{1,3}([, .']\d{3})+|\d{1,10})([.,]0+)?$"
_SCIENTIFIC = r"^\d(\.\d+)?[eE]\+?0?\d$"
_POPULATION = re.compile(r"(\w*_|TOT|TOTAL)?(POP(ULATION)?|PERSONS|VAP)_?\d*|P\d{7}|P\d_\d{3}N")
_OCCUPANCY = re.compile(r"(\w*_)?(OCC(UPIED)?|VAC(ANT)?|HOUSEHOLDS)_?\d*|H00[13]000[23]|H1_00[23]N")


@dataclass(frozen=True)
class _Areas:
    """The blocks that share each of a column's largest values. If the column counts something, those are its areas."""

    values: Floats
    units: Ints
    answers: Histograms


@dataclass(frozen=True)
class _Found:
    """What one task finds in its blocks."""

    repeating: set[str]  # the columns that repeat this run's counts
    following: set[str]  # those that seem to count the other table
    largest: dict[str, _Areas]


def check_named_columns(product: Product, columns: Sequence[str], earlier: Release | None) -> None:
    """Refuse columns, kept only by default, that may repeat counts which this run does not take and cannot compare."""
    withheld = earlier.layout().withheld_columns if earlier else ()
    for name in columns:
        if name in withheld:
            cause = "was withheld from given.release"
        elif product.households:
            cause = "cannot be compared with the population, of which a cap counts only part"
        elif not counts_persons(product) and _POPULATION.fullmatch(name):
            cause = "seems to count persons"
        elif product.table != "units" and product.units and _OCCUPANCY.fullmatch(name):
            cause = "seems to count occupied or vacant units"
        else:
            continue
        raise _unless_named(name, cause)


def _unless_named(column: str, cause: str) -> BadInput:
    return BadInput(
        f"The geography's column {column} {cause}, and would be published without noise. Name the columns to keep "
        f"with geography.publish=COLUMN,... Name {column} too only if it is public."
    )


def check_columns(engine: Engine, truth: TrueCounts, columns: Sequence[str], *, are_named: bool) -> None:
    """Refuse if one of these columns of the counted geography repeats a total, or a cell of a table.

    Unless the user has named the columns, refuse one that seems to count the other confidential table too.
    """
    if not columns:
        return
    packs, blocks = truth.public.pack_numbers(), truth.public.layout().blocks
    tasks = min(len(packs), 1 + blocks // _BLOCKS_AT_A_TIME)
    batches = [batch.tolist() for batch in np.array_split(packs, tasks)]
    task = partial(_examine, truth, columns)
    found = engine.map("Checking the geography's columns", task, batches, size=truth.size)
    exact_totals = np.concatenate([geounits.totals for geounits in truth.public.upper_tree()])
    repeating = [
        name
        for name in columns
        if any(name in each.repeating for each in found)
        or _repeats_across_tasks(truth.product, [each.largest[name] for each in found], exact_totals)
    ]
    if repeating:
        others = f" (as with {', '.join(repeating[1:])})" if repeating[1:] else ""
        raise BadInput(
            f"The geography's column {repeating[0]} repeats confidential counts{others}, and would be published "
            "without noise. Remove it, or choose what to keep with geography.publish=COLUMN,... or =none."
        )
    following = [name for name in columns if any(name in each.following for each in found)]
    if following and not are_named:
        counted = "some of each area's units" if counts_persons(truth.product) else "persons"
        raise _unless_named(following[0], f"seems to count {counted}")


def _examine(truth: TrueCounts, columns: Sequence[str], numbers: list[int]) -> _Found:
    """Compare the columns with the counts of these consecutive packs."""
    product, packs = truth.product, [truth.of_pack(number) for number in numbers]
    geography = pa.concat_tables(pack.geography for pack in packs)
    counts = sparse.vstack([pack.counts for pack in packs], format="csr")
    units = np.concatenate([pack.units for pack in packs])
    values = {name: _numbers(as_arrow(geography[name])) for name in columns}
    for own in values.values():
        if _is_invariant(own, _invariants(units, None)):
            own[:] = np.nan  # or it would match the blocks where some confidential count is the same
    repeating = set()
    for area, is_exact in _groupings(product, geography):
        areas = int(area.max()) + 1
        totals = sum_by(counts.sum(axis=1), area, areas)
        invariants = _invariants(sum_by(units, area, areas), totals if is_exact else None)
        suspects = {name: _by_area(own, area, areas) for name, own in values.items()}
        suspects = {name: own for name, own in suspects.items() if _is_suspect(own, totals, invariants)}
        if suspects:
            answers = _answers(product, merge_rows(counts, area, areas), _LARGEST_TABLE)
            repeating |= {name for name, own in suspects.items() if _repeats(own, answers, is_exact=is_exact)}
    return _Found(
        repeating=repeating,
        following={name for name, own in values.items() if _follows_units(product, own, units)},
        largest={name: _largest_areas(product, own, counts, units) for name, own in values.items()},
    )


def _largest_areas(product: Product, values: Floats, counts: Histograms, units: Ints) -> _Areas:
    """Add up the blocks that share each of a column's largest values.

    A value that is among the largest of all is among the largest of every task that has it, so its sum is whole.
    """
    largest = np.unique(values[values > 0])[-_LARGEST_AREAS:]
    blocks = np.flatnonzero(np.isin(values, largest))
    area = np.searchsorted(largest, values[blocks])
    answers = _answers(product, merge_rows(counts[blocks], area, len(largest)), _LARGEST_TABLE_ACROSS_TASKS)
    return _Areas(largest, sum_by(units[blocks], area, len(largest)), answers)


def _repeats_across_tasks(product: Product, pieces: list[_Areas], exact_totals: Ints) -> bool:
    """Whether a column's largest values are counts of their areas, each of which may span many tasks."""
    values, area = np.unique(np.concatenate([piece.values for piece in pieces]), return_inverse=True)
    largest = np.arange(len(values))[-_LARGEST_AREAS:]
    if np.isin(values[largest], exact_totals).all():
        return False
    units = sum_by(np.concatenate([piece.units for piece in pieces]), area, len(values))[largest]
    answers = merge_rows(sparse.vstack([piece.answers for piece in pieces], format="csr"), area, len(values))[largest]
    totals = answers[:, [0]].toarray().ravel()
    if not _is_suspect(values[largest], totals, _invariants(units, None)):
        return False
    return _repeats(values[largest], answers, is_exact=product.exact_level == product.hierarchy.lowest)


def _follows_units(product: Product, values: Floats, units: Ints) -> bool:
    """Whether a column rises and falls with the blocks' units, as their residents or their occupied number would."""
    filled = ~np.isnan(values)
    values, units = values[filled], units[filled]
    if product.units is None or not filled.any():
        return False
    sizes = units.sum(axis=1)
    if counts_persons(product):
        is_bounded = (values <= sizes).all()
    else:
        is_bounded = np.mean(values <= _PERSONS_PER_UNIT * sizes) >= _AGREEMENT
    if not is_bounded or np.ptp(values) == 0 or np.ptp(sizes) == 0:
        return False
    by_chance = 4 / np.sqrt(len(values))  # four standard errors
    return bool(np.corrcoef(np.log1p(values), np.log1p(sizes))[0, 1] >= max(_LEAST_CORRELATION, by_chance))


def _numbers(texts: pa.Array) -> Floats:
    """Read whole numbers as people write them, and give NaN for the rest."""
    coded = texts.dictionary_encode()
    digits = pc.replace_substring_regex(coded.dictionary, r"[.,]0{1,2}$|[.,]0{4,}$|\D", "")
    numbers = pc.if_else(pc.match_substring_regex(coded.dictionary, _NUMBER), digits, None).cast(pa.float64())
    is_scientific = pc.match_substring_regex(coded.dictionary, _SCIENTIFIC)
    numbers = pc.coalesce(numbers, pc.if_else(is_scientific, coded.dictionary, None).cast(pa.float64()))
    return numbers.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()]


def _groupings(product: Product, geography: pa.Table) -> Iterator[tuple[Ints, bool]]:
    """Each block's area at every level and in every column, and whether those areas' totals are invariants."""
    geoids = as_arrow(geography["GEOID"])
    by_level = [
        product.hierarchy.geocodes(geoids, level).dictionary_encode().indices.to_numpy()
        for level in range(len(product.hierarchy.levels))
    ]

    def is_exact(area: Ints) -> bool:
        return product.exact_level >= 0 and _are_unions(area, by_level[product.exact_level])

    for area in by_level:
        yield area, is_exact(area)
    for name in geography.column_names[1:]:
        area = as_arrow(geography[name]).dictionary_encode().indices.to_numpy()
        if area.max() > 0:  # or it is the root again
            yield area, is_exact(area)


def _are_unions(area: Ints, smaller: Ints) -> bool:
    """Whether each area is made of whole `smaller` ones."""
    return not np.isnan(_by_area(area.astype(float), smaller, int(smaller.max()) + 1)).any()


def _by_area(values: Floats, area: Ints, areas: int) -> Floats:
    """The value that each area's blocks share. All are NaN if the blocks of some area differ."""
    shared = np.empty(areas)
    shared[area] = values
    if np.array_equal(shared[area], values, equal_nan=True):
        return shared
    return np.full(areas, np.nan)


def _invariants(units: Ints, exact_totals: Ints | None) -> list[Ints]:
    """List the counts that are exact anyway. The first kind or two of unit are housing, and the rest facilities."""
    found = [*units.T, *np.cumsum(units, axis=1).T, units[:, 1:].sum(axis=1)]
    return found if exact_totals is None else [*found, exact_totals]


def _is_invariant(values: Floats, invariants: list[Ints]) -> bool:
    is_empty = np.isnan(values)
    return any(((values == invariant) | is_empty).all() for invariant in invariants)


def _is_suspect(values: Floats, totals: Ints, invariants: list[Ints]) -> bool:
    """Whether the numbers are small enough to be counts, and are not just an invariant."""
    if _is_invariant(values, invariants):
        return False
    counted = values > 0
    return bool(counted.any() and np.mean(values[counted] <= totals[counted]) >= _AGREEMENT)


def _answers(product: Product, counts: Histograms, largest_table: int) -> Histograms:
    """Tabulate by area: the total, the product's tables, and each axis with and without its first level."""
    tables = [Query("total", ()), *(query for query in product.tables if 1 < query.size <= largest_table)]
    pieces = _tabulated(product, counts, tables)
    total = pieces[0]
    # Recodes are added up from their attributes, which have far fewer entries than the cells.
    attributes = [Query(axis.name, (axis,)) for axis in product.schema.query("detailed").axes]
    by_attribute = _tabulated(product, counts, attributes)
    for axis in product.schema.axes:
        levels = merge_cells(by_attribute[axis.attribute], np.array(axis.groups, np.int32), axis.size)
        pieces += [_narrow(levels), _narrow(total - levels[:, [0]])]
    return sparse.hstack(pieces, format="csr")


def _tabulated(product: Product, counts: Histograms, queries: list[Query]) -> list[Histograms]:
    return [_narrow(merge_cells(counts, product.answers(query), query.size)) for query in queries]


def _narrow(counts: Histograms) -> Histograms:
    """Hold one task's counts in 32 bits, since a detailed product's tables of blocks have millions of entries."""
    arrays = tuple(array.astype(np.int32) for array in (counts.data, counts.indices, counts.indptr))
    return sparse.csr_array(arrays, shape=counts.shape)


def _used_columns(counts: Histograms) -> Ints:
    return np.flatnonzero(np.bincount(counts.indices))


def _repeats(values: Floats, answers: Histograms, *, is_exact: bool) -> bool:
    """Whether the numbers agree with one of the answers in most areas where they are given. Exact totals aside."""
    if len(np.unique(values[~np.isnan(values)])) == 1:
        # One number will agree with some cell by chance, and a small one with a total.
        if np.nanmax(values) < 2 * _LEAST_RECORDS:
            return False
        answers = answers[:, [0]]
    theirs, width = np.repeat(values, np.diff(answers.indptr)), answers.shape[1]
    agrees = theirs == answers.data
    areas_agreeing = np.bincount(answers.indices[agrees], minlength=width)
    records_agreeing = np.bincount(answers.indices[agrees], answers.data[agrees], width)
    areas_not_zero = (values > 0).sum() + np.bincount(answers.indices[theirs == 0], minlength=width)
    # A cell that has nothing to do with a number n equals it about once in 4 (n + 1) times.
    log_odds = np.bincount(answers.indices[agrees], np.log(4 * (1.0 + answers.data[agrees])), width)
    is_beyond_chance = log_odds >= np.log(_ODDS * max(len(_used_columns(answers)), 1))
    is_beyond_chance[0] = not is_exact  # the total is not one of many
    is_close = (areas_agreeing >= _AGREEMENT * areas_not_zero) & (records_agreeing >= _LEAST_RECORDS)
    return bool((is_close & is_beyond_chance).any())
