"""Finding columns of the geography that repeat the confidential counts. A release would publish them without noise.

This catches mistakes, such as a table of blocks that came with its population. It cannot show that a column is public.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from das.errors import BadInput
from das.measure.truth import Truth
from das.model.arrays import Floats, Histograms, Ints, as_arrow, entry_rows, merge_cells, merge_rows, sum_by
from das.model.product import Product
from das.model.schema import Query
from das.spark import Cluster
from das.store.release import Release

_AGREEMENT = 0.9  # of the areas where either is not zero: a count from an earlier edit of the file still shows most
_LEAST_RECORDS = 5  # that must agree, since a few small numbers agree by chance
_LARGEST_TABLE = 10_000  # in answers
_BLOCKS_AT_A_TIME = 30_000
_NUMBER = r"^(\d{1,3}([, .']\d{3})+|\d{1,10})([.,]0+)?$"
_POPULATION = re.compile(r"(TOT(AL)?_?)?POP(ULATION|100|10|20)?|PERSONS|VAP|P\d{7}|P\d_\d{3}N")


def check_named_columns(product: Product, columns: Sequence[str], given: Release | None) -> None:
    """Refuse columns, kept only by default, that may repeat counts which this run does not take and cannot compare."""
    withheld = given.layout().get("withheld_columns", []) if given else []
    for name in columns:
        if name in withheld:
            cause = "was withheld from given.release"
        elif product.table != "persons" and _POPULATION.fullmatch(name):
            cause = "seems to count persons"
        else:
            continue
        raise BadInput(
            f"The geography's column {name} {cause}, and would be published without noise. Name the columns to keep "
            f"with geography.publish=COLUMN,... Name {name} too only if it is public."
        )


def check_columns(cluster: Cluster, truth: Truth, columns: Sequence[str]) -> None:
    """Refuse if one of these columns of the counted geography repeats a total, or a cell of a table."""
    if not columns:
        return
    packs, blocks = truth.packs(), truth.counted.layout()["blocks"]
    runs = np.array_split(packs, min(len(packs), 1 + blocks // _BLOCKS_AT_A_TIME))
    task = partial(_repeating_columns, truth, columns)
    found = cluster.map("Checking the geography's columns", task, [run.tolist() for run in runs], len(runs) == 1)
    if repeating := [name for name in columns if any(name in each for each in found)]:
        raise BadInput(
            f"The geography's column {', '.join(repeating)} repeats confidential counts, and would be published "
            "without noise. Remove it from the geography, or name the others with geography.publish=COLUMN,..."
        )


def _repeating_columns(truth: Truth, columns: Sequence[str], numbers: list[int]) -> set[str]:
    """The columns that repeat a count in these consecutive packs, at any level or in the areas of another column."""
    with truth.diagnostics.withholding():
        product, packs = truth.product, [truth.pack(number) for number in numbers]
        geography = pa.concat_tables(pack.geography for pack in packs)
        counts = sparse.vstack([pack.counts for pack in packs], format="csr")
        units = np.concatenate([pack.units for pack in packs])
        values = {name: _numbers(as_arrow(geography[name])) for name in columns}
        found = set()
        for area, is_exact in _groupings(product, geography):
            areas = int(area.max()) + 1
            totals = sum_by(counts.sum(axis=1), area, areas)
            invariants = _invariants(sum_by(units, area, areas), totals if is_exact else None)
            suspects = {name: _by_area(own, area, areas) for name, own in values.items()}
            suspects = {name: own for name, own in suspects.items() if _is_suspect(own, totals, invariants)}
            if suspects:
                answers = _answers(product, merge_rows(counts, area, areas))
                found |= {name for name, own in suspects.items() if _repeats(own, answers)}
        return found


def _numbers(texts: pa.Array) -> Floats:
    """Whole numbers as people write them, and NaN for the rest."""
    coded = texts.dictionary_encode()
    digits = pc.replace_substring_regex(coded.dictionary, r"[.,]0{1,2}$|[.,]0{4,}$|\D", "")
    numbers = pc.if_else(pc.match_substring_regex(coded.dictionary, _NUMBER), digits, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()]


def _groupings(product: Product, geography: pa.Table) -> Iterator[tuple[Ints, bool]]:
    """Each block's area at every level and in every column, and whether those areas' totals are invariants."""
    geoids = as_arrow(geography["GEOID"])
    for level in range(len(product.hierarchy.levels)):
        yield (
            product.hierarchy.geocodes(geoids, level).dictionary_encode().indices.to_numpy(),
            level <= product.exact_level,
        )
    for name in geography.column_names[1:]:
        area = as_arrow(geography[name]).dictionary_encode().indices.to_numpy()
        if area.max() > 0:  # or it is the root again
            yield area, product.exact_level == product.hierarchy.lowest


def _by_area(values: Floats, area: Ints, areas: int) -> Floats:
    """The value that each area's blocks share. All are NaN if the blocks of some area differ."""
    shared = np.empty(areas)
    shared[area] = values
    return shared if np.array_equal(shared[area], values, equal_nan=True) else np.full(areas, np.nan)


def _invariants(units: Ints, exact_totals: Ints | None) -> list[Ints]:
    """Counts that are published exactly anyway. The first kind or two of unit are housing, and the rest facilities."""
    found = [*units.T, *np.cumsum(units, axis=1).T, units[:, 1:].sum(axis=1)]
    return found if exact_totals is None else [*found, exact_totals]


def _is_suspect(values: Floats, totals: Ints, invariants: list[Ints]) -> bool:
    """Whether the numbers are small enough to be counts, and are not just an invariant."""
    filled = ~np.isnan(values)
    if any(np.array_equal(values[filled], invariant[filled]) for invariant in invariants):
        return False
    counted = values > 0
    return bool(counted.any() and np.mean(values[counted] <= totals[counted]) >= _AGREEMENT)


def _answers(product: Product, counts: Histograms) -> Histograms:
    """By area: the total first, then the cells of the product's tables, and all but the first level of each axis."""
    total = merge_cells(counts, np.zeros(product.schema.size, np.int32), 1)
    pieces = [total]
    for query in product.tables:
        if 1 < query.size <= _LARGEST_TABLE:
            pieces.append(merge_cells(counts, product.answers(query), query.size))
    for axis in product.schema.axes:
        levels = merge_cells(counts, product.answers(Query(axis.name, (axis,))), axis.size)
        pieces += [levels, total - levels[:, [0]]]
    return sparse.hstack(pieces, format="csr")


def _repeats(values: Floats, answers: Histograms) -> bool:
    """Whether the numbers agree with one of the answers in nearly every area where they are given."""
    if len(np.unique(values[~np.isnan(values)])) == 1:
        # One number will agree with some cell by chance, and a small one with a total.
        if np.nanmax(values) < 2 * _LEAST_RECORDS:
            return False
        answers = answers[:, [0]]
    theirs, width = values[entry_rows(answers)], answers.shape[1]
    agrees = theirs == answers.data
    areas_agreeing = np.bincount(answers.indices[agrees], minlength=width)
    records_agreeing = np.bincount(answers.indices[agrees], answers.data[agrees], width)
    areas_not_zero = (values > 0).sum() + np.bincount(answers.indices[theirs == 0], minlength=width)
    return bool(((areas_agreeing >= _AGREEMENT * areas_not_zero) & (records_agreeing >= _LEAST_RECORDS)).any())
