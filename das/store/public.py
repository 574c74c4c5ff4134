"""Writing `public/`: each pack's blocks, and then the files that tie the packs together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.digests import Digests, json_bytes
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_bytes, parquet_table, parquet_writer
from das.model.agreement import agreement_of
from das.model.arrays import Ints, as_arrow, positions
from das.model.codebook import codebook
from das.model.plan import Plan
from das.model.product import Product
from das.model.spine import check_distinct
from das.model.tree import widest_family
from das.store import release as names
from das.store.layout import Layout, PackSpan

_PACK_ANSWERS = 14_000_000  # the aim, which keeps a task within a few hundred megabytes
_PACK_BLOCKS = 5000
_SMALL_BLOCKS_IN_PACK = 15_000  # where most answers are skipped, what a pack costs in itself would count for much
_BLOCKS_PER_CHILD = 16  # a shard above the packs has one child for this many of a pack's blocks
_CHILDREN_BY_TABLES = 150  # the highest aim in a plan of tables, where one county may fill 100,000 cells


@dataclass(frozen=True)
class PackReport:
    """What the task that wrote a pack's public files tells the driver."""

    number: int
    files: Digests = field(default_factory=dict)
    tops: pa.Table | None = None  # None if no block is on the spine
    span: tuple[str, str] = ("", "")  # the first and last GEOID
    blocks: int = 0
    widest_family: int = 1


def pack_size(product: Product) -> int:
    """Choose how many blocks one pack should have."""
    agreement = agreement_of(product)
    most = _PACK_BLOCKS if agreement.measures_all else _SMALL_BLOCKS_IN_PACK
    return max(1, min(most, _PACK_ANSWERS // agreement.usual_answers))


def _children_per_shard(product: Product, blocks_per_pack: int) -> int:
    """Choose how many children one shard above the packs should have."""
    children = max(1, blocks_per_pack // _BLOCKS_PER_CHILD)
    if product.measures_cells:
        return children
    return min(children, _CHILDREN_BY_TABLES)


def units_column(units: Ints) -> pa.Array:
    """Make a column of lists from each block's units by kind."""
    return pa.ListArray.from_arrays(np.arange(len(units) + 1, dtype=np.int32) * units.shape[1], units.ravel())


def write_blocks(plan: Plan, folder: Folder, pack: int, blocks: pa.Table, files: Digests) -> PackReport:
    """Write a pack's invariants, and report them with the `files` that the pack has written already.

    `blocks` is in GEOID order, and has GEOID, a geocode for each level, ordinal, total and units.
    """
    product = plan.product
    check_distinct(product.hierarchy, blocks)
    span = blocks["GEOID"][0].as_py(), blocks["GEOID"][-1].as_py()
    blocks = blocks.sort_by([(level, "ascending") for level in product.hierarchy.levels])
    files = files | folder.put(names.invariants_file(pack), parquet_bytes(blocks, private=plan.private))
    tree = names.pack_tree(product, blocks)
    tops = names.pack_tops(product, blocks, tree[0], pack)
    return PackReport(pack, files=files, tops=tops, span=span, blocks=len(blocks), widest_family=widest_family(tree))


def write_public(
    plan: Plan,
    folder: Folder,
    reports: list[PackReport],
    *,
    exact_totals: Mapping[str, int],
    geography_sha256: str,
    blocks_per_pack: int,
    withheld: Sequence[str] = (),
) -> Digests:
    """Write the files that tie the packs together. Returns their digests, and those of the packs' own.

    `exact_totals` are the invariants, by area, if they lie above the packs.
    """
    product = plan.product
    packs = sorted((report for report in reports if report.tops is not None), key=lambda report: report.number)
    if not packs:
        raise BadInput(f"No {product.hierarchy.levels[-1]} has a unit, so there is nothing to publish. Check units.")
    layout = Layout(
        geography_sha256=geography_sha256,
        withheld_columns=tuple(withheld),
        children_per_shard=_children_per_shard(product, blocks_per_pack),
        blocks=sum(pack.blocks for pack in packs),
        widest_family_in_packs=max(pack.widest_family for pack in packs),
        packs=tuple(PackSpan(pack.number, *pack.span) for pack in packs),
    )
    files = {name: digest for report in reports for name, digest in report.files.items()}
    files |= folder.put(names.PLAN, json_bytes(plan.document()))
    files |= folder.put(names.GEOUNITS, parquet_bytes(_geounits(product, packs, exact_totals), private=plan.private))
    mark = {} if plan.private else {"use": NOT_PRIVATE_MARK}
    files |= folder.put(names.LAYOUT, json_bytes(layout.document() | mark))
    files |= folder.put(names.CODEBOOK, json_bytes(codebook(product) | mark))
    return files | _write_spine(names.PublicFiles(folder, files, plan), packs)


def _geounits(product: Product, packs: list[PackReport], exact_totals: Mapping[str, int]) -> pa.Table:
    """List every geounit of the pack level, in tree order."""
    hierarchy = product.hierarchy
    rows = pa.concat_tables(pack.tops for pack in packs)
    rows = rows.sort_by([(level, "ascending") for level in hierarchy.levels[: hierarchy.pack_level + 1]])
    check_distinct(hierarchy, rows)
    roots = rows[hierarchy.levels[0]].unique().to_pylist()
    if len(roots) > 1:
        raise BadInput(
            f"{product.name} has one {hierarchy.levels[0]} as its root, but the input has {len(roots)} "
            f"({', '.join(roots[:5])}). Run each alone, or use a product with a level above."
        )
    if 0 <= product.exact_level < hierarchy.pack_level:
        area = positions(hierarchy.geocodes(as_arrow(rows["GEOID"]), product.exact_level), list(exact_totals))
        totals = np.array(list(exact_totals.values()))[area]
        rows = rows.set_column(rows.column_names.index("total"), "total", pa.array(totals))
    return rows


def _write_spine(written: names.PublicFiles, packs: list[PackReport]) -> Digests:
    """Write each block's geounit at every level, in GEOID order."""
    columns = ["GEOID", *written.product.hierarchy.levels]
    sink, schema = pa.BufferOutputStream(), pa.schema([(name, pa.string()) for name in columns])
    with parquet_writer(sink, schema, private=written.plan.private) as writer:
        for pack in packs:
            blocks = parquet_table(written.read(names.invariants_file(pack.number)), columns)
            writer.write_table(blocks.sort_by("GEOID"))
    return written.folder.put(names.SPINE, sink.getvalue())
