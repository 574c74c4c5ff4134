"""Reading the Bureau's published measurements: their files, their blocks, and the noise that their rows had."""

import itertools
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
from das.model.arrays import Ints, as_arrow, positions
from das.model.budget import GAUSSIAN, Noise, variance
from das.model.codes import tidy
from das.model.product import Product
from das.public.publish.formats import nmf_layout as layout

_FILE = re.compile(
    rf"(?P<run>(.*/)?)(?P<level>{'|'.join(layout.LEVELS.values())})\.parquet/(?P<kind>DPQuery|Constraint)/"
    r"(State=(?P<part>\d{1,3})/)?[^/._][^/]*(?<!\.crc)"
)
_STATE = ("STATE", "STATEFP", "STATEFIP", "TABBLKST", "FIPS", "GEOID")
_POPULATION = ("POP", "POPULATION", "POP100", "P0010001", "TOTAL")
_SAME = 1e-6  # relative: the files may hold variances in 32 bits


@dataclass(frozen=True)
class BureauRun:
    folder: Folder
    files: dict[tuple[str, str, str], list[str]]  # by our level, kind of row, and state ("" for the nation)
    beside: tuple[str, ...]  # the folders where an export leaves its notes

    @property
    def states(self) -> list[str]:
        return sorted({state for level, kind, state in self.files if (level, kind) == ("block", layout.CONSTRAINTS)})

    @property
    def product(self) -> str:
        name = self.files["block", layout.CONSTRAINTS, self.states[0]][0]
        with reading(f"{self.folder.uri}/{name}"), self.folder.open(name) as stream:
            table = "units" if "h1" in pq.read_schema(stream).names else "persons"
        return f"pl94_{table}" + "_pr" * (self.states == ["72"] and ("us", layout.QUERIES, "") not in self.files)

    def size(self, states: list[str]) -> int:
        """The bytes of these states' files."""
        sizes = self.folder.list()
        return sum(sizes[name] for (_, _, state), names in self.files.items() if state in states for name in names)

    def note(self, name: str) -> str | None:
        return next((f"{uri}/{name}" for uri in self.beside if folder_at(uri).exists(name)), None)

    def is_private(self, states: list[str]) -> bool:
        """Whether the nation's files and these states' are all free of the mark."""
        names = (name for (_, _, state), names in self.files.items() if state in ("", *states) for name in names)
        return self.note(NOT_PRIVATE_NOTE) is None and not any(is_marked(self.folder, name) for name in names)

    def rows(self, level: str, kind: str, state: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for name in self.files.get((level, kind, state), ()):
            with reading(f"{self.folder.uri}/{name}"), self.folder.open(name) as stream:
                file = pq.ParquetFile(stream)
                if missing := set(columns) - set(file.schema_arrow.names):
                    raise BadInput(f"{self.folder.uri}/{name} has no column {min(missing)}. Check source.format.")
                yield from filter(len, file.iter_batches(4096, columns=columns, use_threads=False))

    def constraint(self, level: str, state: str, name: str, width: int) -> tuple[pa.Array, Ints]:
        """The geocodes that have it, in order, and its values."""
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
        """The Bureau's code for each block of a state, and its units by kind, as far as the constraints tell."""
        assert product.units
        kinds = product.units.kinds.size
        if product.units.counted is not None:
            codes, totals = self.constraint("block", state, layout.TOTAL, 1)
            units = totals * (np.arange(kinds) == product.units.counted)
        else:
            (codes, lower), (others, upper) = (
                self.constraint("block", state, c, kinds) for c in (layout.LOWER, layout.UPPER)
            )
            codes = codes if codes.equals(others) else codes[:0]
            units = np.column_stack([-(-upper[: len(codes), 0] // product.units.most[0]), lower[: len(codes), 1:]])
        if not len(codes) or len(codes.unique()) < len(codes):
            raise BadInput(
                f"{self.folder.uri} lacks or repeats constraints for blocks of state {state}. Fetch them again."
            )
        return codes, units


def open_run(uri: str) -> BureauRun:
    folder = folder_at(uri)
    levels = {theirs: ours for ours, theirs in layout.LEVELS.items()}
    found = list(filter(None, map(_FILE.fullmatch, folder.list())))
    runs = sorted({file["run"] for file in found})
    if len(runs) > 1:
        raise BadInput(f"{folder.uri} holds several runs ({', '.join(runs)}). Name one of them as source.path.")
    files: dict[tuple[str, str, str], list[str]] = {}
    for file in found:
        state = file["part"].zfill(3)[1:] if file["part"] else ""
        files.setdefault((levels[file["level"]], file["kind"], state), []).append(file[0])
    home = f"{folder.uri}/{''.join(runs)}".rstrip("/")
    run = BureauRun(folder, files, (home, *([home.rpartition("/")[0]] if home.count("/") > 2 else [])))
    if not run.states:
        raise BadInput(f"{folder.uri} has no Block.parquet/Constraint/State=.../ files. Name a run's folder.")
    return run


def state_totals(uri: str, states: list[str]) -> dict[str, int]:
    table = open_table(*file_at(uri), [*_STATE, *_POPULATION])
    columns = [next((name for name in names if name in table.columns), names[0]) for names in (_STATE, _POPULATION)]
    rows = [row for batch in table.batches(columns) for row in zip(*(tidy(c).to_pylist() for c in batch.columns))]
    totals = {}
    for state in states:
        given = {count for code, count in rows if code.zfill(2) == state}
        if len(given) != 1 or not min(given).isdecimal():
            raise BadInput(f"{table.uri} does not give one whole {columns[1]} for state {state}. Correct its row.")
        totals[state] = int(min(given))
    return totals


@lru_cache(maxsize=4096)
def noise_with(found: float, product: Product | None = None) -> Noise:
    """The discrete Gaussian with this variance: one of the product's own, if any is."""
    from scipy.optimize import brentq

    if not (math.isfinite(found) and found >= 0):
        raise BadInput(f"A measurement has the variance {found}. Fetch the files again.")
    for noise in _noises_of(product) if product else ():
        if math.isclose(variance(noise), found, rel_tol=_SAME):
            return noise
    if found > 4:
        return Noise(GAUSSIAN, Fraction(found))
    if found < 1e-30:
        raise BadInput("A measurement has no noise. Give measurements that were made at a real budget.")
    return Noise(GAUSSIAN, Fraction(brentq(lambda s: variance(Noise(GAUSSIAN, Fraction(s))) - found, 1e-3, 5)))


def _noises_of(product: Product) -> Iterator[Noise]:
    for level, end in itertools.combinations(range(len(product.hierarchy.levels) + 1), 2):
        yield from filter(None, (product.budget.noise(level, end - level, q) for q in range(len(product.queries))))


def largest_spend(run: BureauRun, states: list[str]) -> float:
    """Rho on the costliest path from the root to a block."""
    spends = []
    for state in states:
        codes = pa.concat_arrays(
            [as_arrow(b["geocode"]) for b in run.rows("block", layout.CONSTRAINTS, state, ["geocode"])]
        ).unique()
        spent = np.zeros(len(codes))
        for level in layout.LEVELS:
            if found := list(run.rows(level, layout.QUERIES, "" if level == "us" else state, ["geocode", "variance"])):
                distinct, which = np.unique(
                    np.hstack([b["variance"].to_numpy(False) for b in found]), return_inverse=True
                )
                costs = np.array([float(noise_with(float(each)).cost) for each in distinct])[which]
                owners = pa.concat_arrays([as_arrow(b["geocode"]).fill_null("") for b in found]).dictionary_encode()
                ancestors = pc.utf8_slice_codeunits(codes, 0, len(owners[0].as_py()))
                at = np.zeros(len(codes), int) if level == "us" else positions(ancestors, owners.dictionary)
                spent += np.append(np.bincount(owners.indices.to_numpy(), costs), 0)[at]
        spends.append(spent.max())
    return max(spends)
