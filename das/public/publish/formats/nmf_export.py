"""Sealed measurements in the Bureau's layout: one Parquet file for each level, kind of row and part of a state."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das import progress
from das.engine.walk import climb
from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_table, parquet_writer, part
from das.model.arrays import Ints, Texts, as_arrow, as_texts, positions, sum_by
from das.model.budget import GAUSSIAN
from das.model.product import Product
from das.model.schema import Query
from das.model.tree import Geounits, Shard, Tree
from das.public.publish.formats import nmf_layout as layout
from das.store.release import Release, level_file

_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
Rows = tuple[int, str, pa.Table]  # a level, a kind of row, and the rows


def export_nmf(release: Release, output: Folder) -> None:
    """Write one run's folder, and add a persons release's state totals to their file."""
    product = release.product
    if product.name not in layout.RUNS or product.budget.mechanism != GAUSSIAN:
        raise BadInput(f"format=bureau_nmf holds only {', '.join(layout.RUNS)}, with discrete Gaussian noise.")
    tree = release.upper_tree()
    packs = release.shards()[-1]
    names = product.hierarchy.levels
    codes = [np.array([""], object)]
    for geounits in tree:
        codes.append(_codes(names[geounits.level], geounits, codes[-1]))
    tracts = [positions(shard.geounits.geocodes, tree[-1].geocodes) for shard in packs]
    units = np.concatenate([_summed_units(pack.tree, pack.units)[0] for pack in map(release.pack, packs)])
    upper = [
        rows
        for geounits, own, summed in zip(
            tree[:-1], codes[1:], _summed_units(tree, units[np.argsort(np.hstack(tracts))])
        )
        for rows in _level_rows(release, geounits, geounits.shards, own, summed)
    ]
    states = codes[1 + names.index("state")]
    with progress.stage(f"Writing {layout.RUNS[product.name]}"):
        _write(release, output, [""] * (names[0] == "us"), iter(upper))
        for state in sorted({code[1:] for code in states}):
            lower = (
                rows
                for shard, at in zip(packs, tracts)
                if any(code[1:3] == state for code in codes[-1][at])
                for rows in _pack_rows(release, shard, codes[-1][at])
            )
            _write(release, output, [code for code in states if code[1:] == state], itertools.chain(upper, lower))
    if product.table == "persons":
        exact = tree[names.index("state")]
        lines = sorted({f"{area},{total}\n" for area, total in zip(exact.areas, exact.totals)})
        text = output.read(layout.STATE_TOTALS).decode() if output.exists(layout.STATE_TOTALS) else "STATE,POP\n"
        if not release.plan.private:
            text = f"# {NOT_PRIVATE_MARK}\n{text}"
        output.put(layout.STATE_TOTALS, (text + "".join(lines)).encode())


def _codes(level: str, geounits: Geounits, above: Texts) -> Texts:
    ranks = 1 + np.arange(len(geounits)) - np.searchsorted(geounits.parents, geounits.parents)
    if level == "block_group" and ranks.max() >= 360:
        raise BadInput("A tract has 360 block groups or more, which the layout cannot number. Use the release's nmf/.")
    added = {
        "us": lambda code, rank: "",
        "state": lambda code, rank: f"{int(code.endswith('-AIAN'))}{code[:2]}",
        "county": lambda code, rank: f"10{code[2:5]}1",
        "tract": lambda code, rank: f"{rank:04d}",
        "block_group": lambda code, rank: f"{_DIGITS[rank // 10]}{rank % 10}",
        "block": lambda code, rank: f"{code[:12]}{code[11:]}",
    }[level]
    return above[geounits.parents] + np.array(list(map(added, geounits.geocodes, ranks.tolist())), object)


def _summed_units(tree: Tree, lowest: Ints) -> list[Ints]:
    """Add up the units of each level's geounits, highest level first."""
    return climb(tree, lowest, lambda parents, children, units: sum_by(units, children.parents, len(parents)))


def _pack_rows(release: Release, shard: Shard, codes: Texts) -> Iterator[Rows]:
    pack = release.pack(shard)
    for geounits, units in zip(pack.tree, _summed_units(pack.tree, pack.units)):
        if geounits.level > shard.level:
            codes = _codes(release.product.hierarchy.levels[geounits.level], geounits, codes)
        yield from _level_rows(release, geounits, np.array([shard.number]), codes, units)


def _level_rows(release: Release, geounits: Geounits, shards: Ints, codes: Texts, units: Ints) -> Iterator[Rows]:
    product, level = release.product, geounits.level
    for name in (level_file("nmf", product, level, shard) for shard in np.unique(shards).tolist()):
        if name in release.files:
            rows = parquet_table(release.read(name))
            query = positions(rows["query"], [query.name for query in product.queries])
            described = pa.Table.from_pylist([_describe(product, q, layout.query_name(q)) for q in product.queries])
            table = described.take(query).add_column(
                0, "geocode", as_arrow(codes[positions(rows["geocode"], geounits.geocodes)])
            )
            yield (
                level,
                layout.QUERIES,
                table.append_column("value", rows["value"]).append_column("variance", rows["variance"]),
            )
    for description, sign, values in _constraints(product, geounits, units):
        lists = pa.ListArray.from_arrays(np.arange(len(codes) + 1, dtype=np.int32) * values.shape[1], values.ravel())
        table = pa.Table.from_pylist([description | {"sign": sign}]).take(np.zeros(len(codes), int))
        yield level, layout.CONSTRAINTS, table.add_column(0, "geocode", as_arrow(codes)).append_column("value", lists)


def _describe(product: Product, query: Query, name: str) -> dict[str, object]:
    axes = [{axis.attribute: axis for axis in query.axes}.get(i) for i in range(len(product.schema.attributes))]
    words = ("*" if axis is None else "detailed" if query.name == "detailed" else axis.name for axis in axes)
    return {
        "query_name": name,
        **dict(zip((attribute.name for attribute in product.schema.attributes), words)),
        "query_shape": [axis.size if axis else 1 for axis in axes],
    }


def _constraints(product: Product, geounits: Geounits, units: Ints) -> Iterator[tuple[dict[str, object], str, Ints]]:
    assert product.units
    total = _describe(product, product.schema.query("total"), layout.TOTAL)
    if product.units.counted is not None:
        yield total, "=", units[:, [product.units.counted]]
        return
    yield _describe(product, product.types, layout.LOWER), ">=", units * product.units.least
    yield _describe(product, product.types, layout.UPPER), "<=", units * product.units.most
    nursing = {"query_name": "nurse_nva_0_con", "hhgq": "gqNursingTotal", "votingage": "nonvoting"}
    yield total | nursing, "=", np.zeros((len(units), 1), np.int64)
    if geounits.level == 0:
        yield total, "=", geounits.totals[:, None]


def _write(release: Release, output: Folder, parts: list[str], rows: Iterator[Rows]) -> None:
    """The files of these parts of a state, or of the nation for "".

    A level with no rows keeps its folder and gets no file, since some readers of the layout fail on an empty one.
    """
    product, names = release.product, release.product.hierarchy.levels
    texts = ("geocode", "query_name", *(attribute.name for attribute in product.schema.attributes))
    heading = [*((name, pa.string()) for name in texts), ("query_shape", pa.list_(pa.int32()))]
    schemas = {
        layout.QUERIES: pa.schema([*heading, ("value", pa.list_(pa.int32())), ("variance", pa.float64())]),
        layout.CONSTRAINTS: pa.schema([*heading, ("value", pa.list_(pa.int64())), ("sign", pa.string())]),
    }
    folders = {}
    for (level, name), kind, code in itertools.product(enumerate(names), schemas, parts):
        if (name == "us") == (code == ""):
            folder = f"{layout.RUNS[product.name]}/{layout.LEVELS[name]}.parquet/{kind}"
            folders[level, kind, code] = f"{folder}/State={code}" if code else folder
    writers = {}
    with ExitStack() as stack:
        for level, kind, table in rows:
            owner = pc.utf8_slice_codeunits(table["geocode"], 0, 3)
            for code in set(parts).intersection(as_texts(owner.unique())):
                if (place := (level, kind, code)) not in writers:
                    stream = stack.enter_context(output.writing(f"{folders[place]}/{part(0)}"))
                    writer = parquet_writer(stream, schemas[kind], private=release.plan.private, compression="snappy")
                    writers[place] = stack.enter_context(writer)
                own = table.filter(pc.equal(owner, code)).select(schemas[kind].names)
                writers[place].write_table(own.cast(schemas[kind]))
    for place in folders.keys() - writers.keys():
        output.make_folder(folders[place])
