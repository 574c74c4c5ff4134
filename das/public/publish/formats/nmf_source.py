"""Reading the Bureau's published measurements: their files, their blocks, and the noise that their rows had."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from das.errors import BadInput
from das.files.folder import Folder
from das.files.marks import NOT_PRIVATE_NOTE, is_marked
from das.files.places import file_at, folder_at
from das.files.tables import open_table
from das.files.unreadable import reading
from das.model.arrays import Floats, Ints, as_arrow, positions
from das.model.budget import GAUSSIAN, Noise, variance
from das.model.codes import tidy
from das.model.product import Product
from das.public.publish.formats import nmf_layout as layout

_FILE = re.compile(
    rf"(?P<run>(.*/)?)(?P<level>{'|'.join(layout.LEVELS.values())})\.parquet/(?P<kind>DPQuery|Constraint)/"
    r"(State=(?P<owner>\d{1,3})/)?[^/._][^/]*(?<!\.crc)"
)
_STATE = ("STATE", "STATEFP", "STATEFIP", "TABBLKST", "FIPS", "GEOID")
_POPULATION = ("POP", "POPULATION", "POP100", "P0010001", "TOTAL")
_SAME = 1e-6  # relative: the files may hold variances in 32 bits
_PUERTO_RICO = "72"
_ROWS_AT_A_TIME = 4096


@dataclass(frozen=True)
class BureauRun:
    """The files of one of the Bureau's runs."""

    folder: Folder
    files: dict[tuple[str, str, str], list[str]]  # by our level, kind of row, and state ("" for the nation)
    beside: tuple[str, ...]  # the folders where an export leaves its notes

    @property
    def states(self) -> list[str]:
        """The states whose blocks the files list."""
        return sorted({state for level, kind, state in self.files if (level, kind) == ("block", layout.CONSTRAINTS)})

    @property
    def product(self) -> str:
        """The name of the preset that matches the run."""
        name = self.files["block", layout.CONSTRAINTS, self.states[0]][0]
        with reading(f"{self.folder.uri}/{name}"), self.folder.open(name) as stream:
            table = "units" if "h1" in pq.read_schema(stream).names else "persons"
        has_nation = ("us", layout.QUERIES, "") in self.files
        if self.states == [_PUERTO_RICO] and not has_nation:
            return f"pl94_{table}_pr"
        return f"pl94_{table}"

    def size(self, states: list[str]) -> int:
        """Count the bytes of these states' files."""
        sizes = self.folder.list()
        return sum(sizes[name] for name in self._files_of(states))

    def note(self, name: str) -> str | None:
        """Find the URI of a file that an export left beside the run."""
        for uri in self.beside:
            if folder_at(uri).exists(name):
                return f"{uri}/{name}"
        return None

    def is_private(self, states: list[str]) -> bool:
        """Whether the nation's files and these states' are all free of the mark."""
        if self.note(NOT_PRIVATE_NOTE):
            return False
        return not any(is_marked(self.folder, name) for name in self._files_of(["", *states]))

    def _files_of(self, states: list[str]) -> Iterator[str]:
        for (_, _, state), names in self.files.items():
            if state in states:
                yield from names

    def rows(self, level: str, kind: str, state: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """Read some columns of one kind of row, for a level and a state, in batches."""
        for name in self.files.get((level, kind, state), ()):
            with reading(f"{self.folder.uri}/{name}"), self.folder.open(name) as stream:
                file = pq.ParquetFile(stream)
                if missing := set(columns) - set(file.schema_arrow.names):
                    raise BadInput(f"{self.folder.uri}/{name} has no column {min(missing)}. Check source.format.")
                yield from filter(len, file.iter_batches(_ROWS_AT_A_TIME, columns=columns, use_threads=False))

    def constraint(self, level: str, state: str, name: str, width: int) -> tuple[pa.Array, Ints]:
        """Read a constraint: the geocodes that have it, in order, and its `width` values for each."""
        codes, values = [as_arrow([])], [np.zeros((0, width), np.int64)]
        for rows in self.rows(level, layout.CONSTRAINTS, state, ["geocode", "query_name", "value"]):
            rows = rows.filter(pc.equal(rows["query_name"], name))
            if (rows["value"].value_lengths().to_numpy() != width).any():
                raise BadInput(f"{self.folder.uri}: {name} does not have {width} values. Give a redistricting run.")
            codes.append(as_arrow(rows["geocode"]))
            values.append(rows["value"].flatten().to_numpy().astype(np.int64).reshape(-1, width))
        order = pc.sort_indices(pa.concat_arrays(codes)).to_numpy()
        return pa.concat_arrays(codes).take(order), np.concatenate(values)[order]

    def blocks(self, product: Product, state: str) -> tuple[pa.Array, Ints]:
        """Read the Bureau's code for each block of a state, and its units by kind, as far as the constraints tell."""
        assert product.units
        kinds = product.units.kinds.size
        if product.units.counted is not None:
            codes, totals = self.constraint("block", state, layout.TOTAL, width=1)
            units = np.zeros((len(codes), kinds), np.int64)
            units[:, product.units.counted] = totals[:, 0]
        else:
            codes, lower = self.constraint("block", state, layout.LOWER, width=kinds)
            upper_codes, upper = self.constraint("block", state, layout.UPPER, width=kinds)
            if not codes.equals(upper_codes):
                raise self._bad_constraints(state)
            # A housing unit may be empty, so only the upper bound counts those. A facility has at least one resident.
            housing_units = -(-upper[:, 0] // product.units.most[0])  # rounded up
            units = np.column_stack([housing_units, lower[:, 1:]])
        if not len(codes) or len(codes.unique()) < len(codes):
            raise self._bad_constraints(state)
        return codes, units

    def _bad_constraints(self, state: str) -> BadInput:
        return BadInput(
            f"{self.folder.uri} lacks or repeats constraints for blocks of state {state}. Fetch them again."
        )


def open_run(uri: str) -> BureauRun:
    """Find the files of the one run that is in a folder, or below it."""
    folder = folder_at(uri)
    levels = {theirs: ours for ours, theirs in layout.LEVELS.items()}
    found = list(filter(None, map(_FILE.fullmatch, folder.list())))
    runs = sorted({file["run"] for file in found})
    if len(runs) > 1:
        raise BadInput(f"{folder.uri} holds several runs ({', '.join(runs)}). Name one of them as source.path.")
    files: dict[tuple[str, str, str], list[str]] = {}
    for file in found:
        state = file["owner"].zfill(3)[1:] if file["owner"] else ""  # the first digit marks tribal land
        files.setdefault((levels[file["level"]], file["kind"], state), []).append(file[0])
    home = f"{folder.uri}/{''.join(runs)}".rstrip("/")
    beside = [home]
    if home.count("/") > 2:  # so that it is no bucket, and has a parent
        beside.append(home.rpartition("/")[0])
    run = BureauRun(folder, files, tuple(beside))
    if not run.states:
        raise BadInput(f"{folder.uri} has no Block.parquet/Constraint/State=.../ files. Name a run's folder.")
    return run


def state_totals(uri: str, states: list[str]) -> dict[str, int]:
    """Read each of these states' population from a user's table."""
    table = open_table(*file_at(uri), [*_STATE, *_POPULATION])
    state_column = next((name for name in _STATE if name in table.columns), _STATE[0])
    count_column = next((name for name in _POPULATION if name in table.columns), _POPULATION[0])
    rows: list[tuple[str, str]] = []
    for batch in table.batches([state_column, count_column]):
        rows += zip(tidy(batch[state_column]).to_pylist(), tidy(batch[count_column]).to_pylist())
    totals = {}
    for state in states:
        counts = list({count for code, count in rows if code.zfill(2) == state})
        if len(counts) != 1 or not counts[0].isdecimal():
            raise BadInput(f"{table.uri} does not give one whole {count_column} for state {state}. Correct its row.")
        totals[state] = int(counts[0])
    return totals


@lru_cache(maxsize=4096)
def noise_with(found: float, product: Product | None = None) -> Noise:
    """Find the discrete Gaussian with this variance: one of the product's own, if any is."""
    from scipy.optimize import brentq

    if not (math.isfinite(found) and found >= 0):
        raise BadInput(f"A measurement has the variance {found}. Fetch the files again.")
    if product:
        for noise in _noises_of(product):
            if math.isclose(variance(noise), found, rel_tol=_SAME):
                return noise
    if found > 4:  # from here up, the variance equals the scale to a float's precision
        return Noise(GAUSSIAN, Fraction(found))
    if found < 1e-30:
        raise BadInput("A measurement has no noise. Give measurements that were made at a real budget.")

    def excess(scale: float) -> float:
        return variance(Noise(GAUSSIAN, Fraction(scale))) - found

    return Noise(GAUSSIAN, Fraction(brentq(excess, 1e-3, 5)))


def _noises_of(product: Product) -> Iterator[Noise]:
    """List the noise of every query, at every level and reach."""
    levels = len(product.hierarchy.levels)
    for level in range(levels):
        for reach in range(1, levels - level + 1):
            for query in range(len(product.queries)):
                if noise := product.budget.noise(level, reach, query):
                    yield noise


def largest_spend(run: BureauRun, states: list[str]) -> float:
    """Find rho on the costliest path from the root to a block."""
    spends = []
    for state in states:
        batches = run.rows("block", layout.CONSTRAINTS, state, ["geocode"])
        blocks = pa.concat_arrays([as_arrow(batch["geocode"]) for batch in batches]).unique()
        spent = np.zeros(len(blocks))
        for level in layout.LEVELS:
            spent += _spent_at(run, level, state, blocks)
        spends.append(spent.max())
    return max(spends)


def _spent_at(run: BureauRun, level: str, state: str, blocks: pa.Array) -> Floats:
    """Give the rho that was spent on each block's geounit at one level."""
    batches = list(run.rows(level, layout.QUERIES, "" if level == "us" else state, ["geocode", "variance"]))
    if not batches:
        return np.zeros(len(blocks))
    variances = np.hstack([batch["variance"].to_numpy(zero_copy_only=False) for batch in batches])
    distinct, which = np.unique(variances, return_inverse=True)
    costs = np.array([float(noise_with(float(each)).cost(records_changed=1)) for each in distinct])[which]
    geounits = pa.concat_arrays([as_arrow(batch["geocode"]).fill_null("") for batch in batches]).dictionary_encode()
    spent = np.bincount(geounits.indices.to_numpy(), weights=costs)
    if level == "us":
        return np.full(len(blocks), spent[0])
    ancestors = pc.utf8_slice_codeunits(blocks, 0, len(geounits[0].as_py()))
    at = positions(ancestors, geounits.dictionary)
    return np.where(at >= 0, spent[at], 0)
