"""Sealed measurements in the Bureau's layout: one Parquet file for each level, kind of row and part of a state."""

import itertools
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das import progress
from das.engine.walk import climb
from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_table, parquet_writer, part
from das.model.arrays import Ints, Texts, as_arrow, as_texts, positions, sum_by
from das.model.budget import GAUSSIAN, gaussian_chances
from das.model.product import Product
from das.model.schema import Query
from das.model.tree import Geounits, Shard, Tree
from das.public.publish.formats import nmf_layout as layout
from das.store.release import Release, level_file

_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_NATION = ""  # the Bureau's code for it


@dataclass(frozen=True)
class _Rows:
    """Some rows of one kind, for geounits of one level."""

    level: int
    kind: str  # `layout.QUERIES` or `layout.CONSTRAINTS`
    table: pa.Table


@dataclass(frozen=True)
class _Constraint:
    """One constraint on each of some geounits."""

    description: dict[str, object]
    sign: str
    values: Ints  # by geounit, then answer


def export_nmf(release: Release, output: Folder) -> None:
    """Write one run's folder, and add a persons release's state totals to their file."""
    product = release.product
    if product.namesake not in layout.RUNS or product.budget.mechanism != GAUSSIAN:
        raise BadInput(f"format=bureau_nmf holds only {', '.join(layout.RUNS)}, with discrete Gaussian noise.")
    tree, packs, names = release.upper_tree(), release.shards()[-1], product.hierarchy.levels
    codes = _upper_codes(product, tree)
    pack_rows = [positions(shard.geounits.geocodes, tree[-1].geocodes) for shard in packs]
    pack_codes = [codes[-1][rows] for rows in pack_rows]
    pack_units = np.concatenate([_summed_units(pack.tree, pack.units)[0] for pack in map(release.pack, packs)])
    units = _summed_units(tree, pack_units[np.argsort(np.hstack(pack_rows))])
    upper: list[_Rows] = []
    for geounits in tree[:-1]:
        upper += _level_rows(release, geounits, geounits.shards, codes[geounits.level], units[geounits.level])

    state_level = names.index("state")
    with progress.stage(f"Writing {layout.RUNS[product.namesake]}"):
        if names[0] == "us":
            _write(release, output, [_NATION], iter(upper))
        for state in sorted({_state_of(code) for code in codes[state_level]}):
            owners = [code for code in codes[state_level] if _state_of(code) == state]
            lower = _state_rows(release, state, packs, pack_codes)
            _write(release, output, owners, itertools.chain(upper, lower))
    if product.table == "persons":
        _add_state_totals(release, output, tree[state_level])


def _add_state_totals(release: Release, output: Folder, states: Geounits) -> None:
    text = "STATE,POP\n"
    if output.exists(layout.STATE_TOTALS):
        text = output.read(layout.STATE_TOTALS).decode()
    if not release.plan.private:
        text = f"# {NOT_PRIVATE_MARK}\n{text}"
    lines = sorted({f"{area},{total}\n" for area, total in zip(states.areas, states.totals)})
    output.put(layout.STATE_TOTALS, (text + "".join(lines)).encode())


def _state_of(code: str) -> str:
    """Give the state in one of the Bureau's codes. The digit before it is 1 on tribal land, and otherwise 0."""
    return code[1:3]


def _upper_codes(product: Product, tree: Tree) -> list[Texts]:
    """Give the Bureau's codes for each level from the root to the packs'."""
    codes = []
    above = np.array([""], object)
    for geounits in tree:
        above = _codes(product.hierarchy.levels[geounits.level], geounits, above)
        codes.append(above)
    return codes


def _codes(level: str, geounits: Geounits, above: Texts) -> Texts:
    """Give the Bureau's codes for geounits, from those of the level above."""
    ranks = 1 + np.arange(len(geounits)) - np.searchsorted(geounits.parents, geounits.parents)  # among siblings
    if level == "block_group" and ranks.max() >= 10 * len(_DIGITS):
        raise BadInput("A tract has 360 block groups or more, which the layout cannot number. Use the release's nmf/.")
    ending = {
        "us": lambda geocode, rank: "",
        "state": lambda geocode, rank: ("1" if geocode.endswith("-AIAN") else "0") + geocode[:2],
        "county": lambda geocode, rank: f"10{geocode[2:5]}1",
        "tract": lambda geocode, rank: f"{rank:04d}",
        "block_group": lambda geocode, rank: f"{_DIGITS[rank // 10]}{rank % 10}",
        "block": lambda geocode, rank: f"{geocode[:12]}{geocode[11:]}",  # the block group's digit comes twice
    }[level]
    endings = list(map(ending, geounits.geocodes, ranks.tolist()))
    return above[geounits.parents] + np.array(endings, object)


def _summed_units(tree: Tree, lowest: Ints) -> list[Ints]:
    """Add up the units of each level's geounits, highest level first."""
    return climb(tree, lowest, lambda parents, children, units: sum_by(units, children.parents, len(parents)))


def _state_rows(release: Release, state: str, packs: list[Shard], pack_codes: list[Texts]) -> Iterator[_Rows]:
    """Make the rows of every pack that has some of a state. `pack_codes` are those of each one's top geounits."""
    for shard, codes in zip(packs, pack_codes):
        if any(_state_of(code) == state for code in codes):
            yield from _pack_rows(release, shard, codes)


def _pack_rows(release: Release, shard: Shard, codes: Texts) -> Iterator[_Rows]:
    pack = release.pack(shard)
    for geounits, units in zip(pack.tree, _summed_units(pack.tree, pack.units)):
        if geounits.level > shard.level:
            codes = _codes(release.product.hierarchy.levels[geounits.level], geounits, codes)
        yield from _level_rows(release, geounits, np.array([shard.number]), codes, units)


def _level_rows(release: Release, geounits: Geounits, shards: Ints, codes: Texts, units: Ints) -> Iterator[_Rows]:
    """Make the rows of these geounits: their measurements, from the files of `shards`, and then their constraints."""
    product, level = release.product, geounits.level
    for shard in np.unique(shards).tolist():
        name = level_file("nmf", product, level, shard)
        if name in release.files:
            yield _Rows(level, layout.QUERIES, _query_rows(product, parquet_table(release.read(name)), geounits, codes))
    for constraint in _constraints(product, geounits, units):
        yield _Rows(level, layout.CONSTRAINTS, _constraint_rows(constraint, codes))


def _query_rows(product: Product, measured: pa.Table, geounits: Geounits, codes: Texts) -> pa.Table:
    descriptions = [_describe(product, query, layout.query_name(query)) for query in product.queries]
    queries = positions(measured["query"], [query.name for query in product.queries])
    geocodes = as_arrow(codes[positions(measured["geocode"], geounits.geocodes)])
    table = pa.Table.from_pylist(descriptions).take(queries).add_column(0, "geocode", geocodes)
    return table.append_column("value", _every_answer(product, measured, queries)).append_column(
        "variance", measured["variance"]
    )


def _every_answer(product: Product, measured: pa.Table, queries: Ints) -> pa.ChunkedArray | pa.Array:
    """Give each row's values. The layout cannot leave out an impossible answer, nor give it another variance.

    Such an answer is known to be zero, so measuring it would have given pure noise. It gets simulated noise.
    """
    if "answer" not in measured.column_names:
        return measured["value"]
    sizes = np.array([query.size for query in product.queries])[queries]
    starts, known = np.append(0, np.cumsum(sizes)), pc.list_flatten(measured["value"]).to_numpy()
    rng = np.random.default_rng(zlib.crc32(known))  # so that every export of a release is the same
    scales = as_arrow(measured["scale"]).dictionary_encode()
    scale_of_answer = np.repeat(scales.indices.to_numpy(), sizes)
    values = np.empty(starts[-1], np.int32)
    for number, scale in enumerate(scales.dictionary.to_pylist()):
        places = np.flatnonzero(scale_of_answer == number)
        values[places] = _simulated_noise(rng, float(Fraction(scale)), len(places))
    rows = pc.list_parent_indices(measured["answer"].combine_chunks()).to_numpy()
    values[starts[rows] + pc.list_flatten(measured["answer"]).to_numpy()] = known
    return pa.ListArray.from_arrays(starts.astype(np.int32), values)


def _simulated_noise(rng: np.random.Generator, scale: float, count: int) -> Ints:
    """Draw from the discrete Gaussian in floating point. This hides nothing, so it need not be exact."""
    values, chances = gaussian_chances(scale, furthest=1 + int(9 * scale**0.5))
    return rng.choice(values, count, p=chances)


def _constraint_rows(constraint: _Constraint, codes: Texts) -> pa.Table:
    offsets = np.arange(len(codes) + 1, dtype=np.int32) * constraint.values.shape[1]
    values = pa.ListArray.from_arrays(offsets, constraint.values.ravel())
    one_row = pa.Table.from_pylist([constraint.description | {"sign": constraint.sign}])
    table = one_row.take(np.zeros(len(codes), int))
    return table.add_column(0, "geocode", as_arrow(codes)).append_column("value", values)


def _describe(product: Product, query: Query, name: str) -> dict[str, object]:
    """Give the columns that describe a query: its name, how it divides each attribute, and its shape."""
    axes = {axis.attribute: axis for axis in query.axes}
    description: dict[str, object] = {"query_name": name}
    shape = []
    for number, attribute in enumerate(product.schema.attributes):
        if number in axes:
            description[attribute.name] = "detailed" if query.name == "detailed" else axes[number].name
            shape.append(axes[number].size)
        else:
            description[attribute.name] = "*"
            shape.append(1)
    return description | {"query_shape": shape}


def _constraints(product: Product, geounits: Geounits, units: Ints) -> Iterator[_Constraint]:
    """List the invariants of these geounits, as the Bureau states them."""
    assert product.units
    total = _describe(product, product.schema.query("total"), layout.TOTAL)
    if product.units.counted is not None:
        yield _Constraint(total, "=", units[:, [product.units.counted]])
        return
    yield _Constraint(_describe(product, product.types, layout.LOWER), ">=", units * product.units.least)
    yield _Constraint(_describe(product, product.types, layout.UPPER), "<=", units * product.units.most)
    nursing = {"query_name": "nurse_nva_0_con", "hhgq": "gqNursingTotal", "votingage": "nonvoting"}
    yield _Constraint(total | nursing, "=", np.zeros((len(units), 1), np.int64))
    if geounits.level == 0:
        yield _Constraint(total, "=", geounits.totals[:, None])


def _write(release: Release, output: Folder, owners: list[str], batches: Iterator[_Rows]) -> None:
    """Write the files of `owners`, which are the codes of one state's geounits, or of the nation. Skips other rows.

    A level with no rows keeps its folder and gets no file, since some readers of the layout fail on an empty one.
    """
    schemas, folders = _schemas(release.product), _folders(release.product, owners)
    writers = {}
    with ExitStack() as stack:
        for rows in batches:
            schema = schemas[rows.kind]
            row_owners = pc.utf8_slice_codeunits(rows.table["geocode"], 0, 3)
            for owner in set(owners).intersection(as_texts(row_owners.unique())):
                place = rows.level, rows.kind, owner
                if place not in writers:
                    stream = stack.enter_context(output.writing(f"{folders[place]}/{part(0)}"))
                    writer = parquet_writer(stream, schema, private=release.plan.private, compression="snappy")
                    writers[place] = stack.enter_context(writer)
                own = rows.table.filter(pc.equal(row_owners, owner))
                writers[place].write_table(own.select(schema.names).cast(schema))
    for place in folders.keys() - writers.keys():
        output.make_folder(folders[place])


def _schemas(product: Product) -> dict[str, pa.Schema]:
    """Give the columns of each kind of row."""
    texts = ["geocode", "query_name", *(attribute.name for attribute in product.schema.attributes)]
    heading = [*((name, pa.string()) for name in texts), ("query_shape", pa.list_(pa.int32()))]
    return {
        layout.QUERIES: pa.schema([*heading, ("value", pa.list_(pa.int32())), ("variance", pa.float64())]),
        layout.CONSTRAINTS: pa.schema([*heading, ("value", pa.list_(pa.int64())), ("sign", pa.string())]),
    }


def _folders(product: Product, owners: list[str]) -> dict[tuple[int, str, str], str]:
    """Name the folders of `owners`, by level, kind of row and owner."""
    folders = {}
    for level, name in enumerate(product.hierarchy.levels):
        for kind, owner in itertools.product((layout.QUERIES, layout.CONSTRAINTS), owners):
            folder = f"{layout.RUNS[product.namesake]}/{layout.LEVELS[name]}.parquet/{kind}"
            if name == "us" and owner == _NATION:
                folders[level, kind, owner] = folder
            elif name != "us" and owner != _NATION:
                folders[level, kind, owner] = f"{folder}/State={owner}"
    return folders
