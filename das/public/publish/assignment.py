"""The area that each block is in, under each of one or more plans."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.model.arrays import Ints, Texts, as_arrow, distinct_rows, positions
from das.model.codes import BLANK_WORDS
from das.model.schema import canonical
from das.public.publish.blocks import as_bytes

_MOST_NAMES = 3  # shown for one area


@dataclass(frozen=True)
class Assignment:
    """Some plans, each of which puts a block in one area or in none. Areas are numbered on from plan to plan."""

    plans: tuple[str, ...]
    starts: Ints  # the number of each plan's first area, and then the number of areas in all
    codes: pa.Array  # of the areas, in order
    geoids: Texts  # of every block, as bytes, in order
    areas: Ints  # by plan, then block; -1 for a block in none
    names: pa.Array | None = None  # of the areas, where the geography has them

    def __len__(self) -> int:
        return len(self.codes)

    def areas_of(self, geoids: Texts) -> Ints:
        """Look up the areas of some of the release's blocks, by plan and then block."""
        return self.areas[:, np.searchsorted(self.geoids, as_bytes(as_arrow(geoids)))]

    def plan_of(self, areas: Ints) -> Ints:
        """Give the number of the plan that each of these areas belongs to."""
        return np.searchsorted(self.starts, areas, side="right") - 1

    def labels(self, areas: Ints, *, with_plan: bool) -> dict[str, pa.Array]:
        """Make the columns that begin a table with a row for each of these areas."""
        columns = {}
        if with_plan:
            columns["plan"] = pa.array(self.plans, pa.string()).take(self.plan_of(areas))
        columns["area"] = self.codes.take(areas)
        if self.names is not None:
            columns["area_name"] = self.names.take(areas)
        return columns

    def between(self, start: int, stop: int) -> "Assignment":
        """Keep the areas from `start` up to `stop`, and their plans. They are numbered from 0 again."""
        first, last = self.plan_of(np.array([start, stop - 1]))
        areas = self.areas[first : last + 1]
        return Assignment(
            plans=self.plans[first : last + 1],
            starts=np.clip(self.starts[first : last + 2], start, stop) - start,
            codes=self.codes[start:stop],
            geoids=self.geoids,
            areas=np.where((start <= areas) & (areas < stop), areas - start, -1),
            names=None if self.names is None else self.names[start:stop],
        )

    def each_plan(self) -> dict[str, "Assignment"]:
        """Give each plan alone, by its name."""
        return {plan: self.between(*self.starts[at : at + 2]) for at, plan in enumerate(self.plans)}

    def with_names(self, names: pa.Array) -> "Assignment":
        """Name the areas of the one plan, from a name beside each block. An area whose blocks differ shows several."""
        coded = names.dictionary_encode()
        texts, areas = coded.dictionary.to_pylist(), self.areas[0]
        found: list[list[str]] = [[] for _ in range(len(self))]
        for block in distinct_rows(np.column_stack([areas, coded.indices.to_numpy()]))[0]:
            if areas[block] >= 0 and (text := texts[coded.indices[block].as_py()]):
                found[areas[block]].append(text)
        shown = [own if len(own) <= _MOST_NAMES else [*own[:_MOST_NAMES], "..."] for own in found]
        return replace(self, names=pa.array([" / ".join(own) for own in shown], pa.string()))


@dataclass(frozen=True)
class Districting:
    """One plan's areas."""

    name: str
    codes: pa.Array  # in order
    areas: Ints  # of each block, or -1


def assignment_of(geoids: pa.Array, plans: Sequence[Districting]) -> Assignment:
    """Put plans of the same blocks together."""
    starts = np.cumsum([0, *(len(plan.codes) for plan in plans)])
    areas = np.empty((len(plans), len(geoids)), np.int32)
    for number, plan in enumerate(plans):
        areas[number] = np.where(plan.areas >= 0, plan.areas + starts[number], -1)
    return Assignment(
        plans=tuple(plan.name for plan in plans),
        starts=starts,
        codes=pa.concat_arrays([plan.codes for plan in plans]),
        geoids=as_bytes(geoids),
        areas=areas,
    )


def districts(spellings: pa.Array) -> tuple[pa.Array, Ints]:
    """Give the distinct areas that some codes name, sorted as numbers, and each code's area, or -1 for a blank.

    Codes keep their spelling, unless two spell one number, as `001` and `1` do. Then all lose their leading zeros.
    """
    lengths = pc.min_max(pc.binary_length(spellings))
    if lengths["min"] == lengths["max"] and pc.all(pc.ascii_is_decimal(spellings)).as_py():  # there may be millions
        codes = spellings.unique().sort()
        return codes, positions(spellings, codes)
    written = [_without_exponent(code) for code in spellings.to_pylist()]
    if all(canonical(code).isdecimal() or code.lower() in BLANK_WORDS for code in written):
        written = ["" if code.lower() in BLANK_WORDS else code for code in written]
    if len(set(map(canonical, written))) < len(set(written)):
        written = [canonical(code) for code in written]
    codes = pa.array(sorted(set(written) - {""}, key=_as_numbers), pa.string())
    return codes, positions(written, codes)


def _without_exponent(code: str) -> str:
    """Write a whole number such as 9.000000e+00 plainly, as NumPy does not."""
    if re.fullmatch(r"\d\.\d+[eE]\+0\d", code) and float(code).is_integer():
        return str(int(float(code)))
    return code


def _as_numbers(code: str) -> tuple[list[str], str]:
    """Give a key by which Ward 2 sorts before Ward 10."""
    pieces = re.split(r"([0-9]+)", code)
    pieces[1::2] = [digits.zfill(40) for digits in pieces[1::2]]
    return pieces, code
