"""Writing `public/`: each pack's blocks, and then the files that tie the packs together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.model.arrays import Ints, as_arrow, positions
from das.model.codebook import codebook
from das.model.partition import answers_by_part
from das.model.plan import FORMAT_VERSION, Plan
from das.model.product import MAX_RECORDS, Product, too_many_records
from das.model.spine import check_distinct
from das.model.tree import widest_family
from das.store import release as names
from das.store.files import NOT_PRIVATE_MARK, Digests, Folder, json_bytes, parquet_bytes, parquet_table, parquet_writer

_PACK_ANSWERS = 14_000_000  # the aim, which keeps a task within a few hundred megabytes
_PACK_BLOCKS = 5000
_USUAL_PARTS = 4  # of a given partition that one block has records in


@dataclass(frozen=True)
class PackReport:
    number: int
    files: Digests = field(default_factory=dict)
    tops: pa.Table | None = None  # None if no block is on the spine
    span: tuple[str, str] = ("", "")  # the first and last GEOID
    blocks: int = 0
    widest_family: int = 1
    totals: Counter[str] = field(default_factory=Counter)  # by area above the packs; confidential until summed
    surplus: Counter[str] = field(default_factory=Counter)  # records beyond a given release's, by its exact areas


def pack_size(product: Product) -> int:
    """In blocks."""
    answers = sum(query.size for query in product.queries)
    if product.partition:
        answers = min(answers, _USUAL_PARTS * int(answers_by_part(product).max()))
    return max(1, min(_PACK_BLOCKS, _PACK_ANSWERS // answers))


def units_column(units: Ints) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(units) + 1, dtype=np.int32) * units.shape[1], units.ravel())


def write_blocks(
    plan: Plan, folder: Folder, pack: int, blocks: pa.Table, totals: Counter[str], files: Digests
) -> PackReport:
    """`blocks` is in GEOID order, and has GEOID, a geocode for each level, ordinal, total and units."""
    product = plan.product
    check_distinct(product.hierarchy, blocks)
    span = blocks["GEOID"][0].as_py(), blocks["GEOID"][-1].as_py()
    blocks = blocks.sort_by([(level, "ascending") for level in product.hierarchy.levels])
    files = files | folder.put(names.invariants_file(pack), parquet_bytes(blocks, private=plan.private))
    tree = names.pack_tree(product, blocks)
    tops = names.pack_tops(product, blocks, tree[0], pack)
    return PackReport(pack, files, tops, span, len(blocks), widest_family(tree), totals)


def write_public(
    plan: Plan,
    folder: Folder,
    reports: list[PackReport],
    geography_sha256: str,
    blocks_per_pack: int,
    withheld: Sequence[str] = (),
) -> Digests:
    """Write the files that tie the packs together. Returns their digests, and those of the packs' own."""
    product = plan.product
    packs = sorted((report for report in reports if report.tops is not None), key=lambda report: report.number)
    if not packs:
        raise BadInput(f"No {product.hierarchy.levels[-1]} has a unit, so there is nothing to publish. Check units.")
    layout = {
        "format_version": FORMAT_VERSION,
        "geography_sha256": geography_sha256,
        "withheld_columns": list(withheld),
        "children_per_shard": max(1, blocks_per_pack // 16),
        "blocks": sum(pack.blocks for pack in packs),
        "widest_family_in_packs": max(pack.widest_family for pack in packs),
        "packs": [{"number": pack.number, "first": pack.span[0], "last": pack.span[1]} for pack in packs],
    }
    files = {name: digest for report in reports for name, digest in report.files.items()}
    files |= folder.put(names.PLAN, json_bytes(plan.document()))
    files |= folder.put(names.GEOUNITS, parquet_bytes(_geounits(product, packs), private=plan.private))
    mark = {} if plan.private else {"use": NOT_PRIVATE_MARK}
    files |= folder.put(names.LAYOUT, json_bytes(layout | mark))
    files |= folder.put(names.CODEBOOK, json_bytes(codebook(product) | mark))
    return files | _write_spine(names.Release(folder, plan, files), packs)


def _geounits(product: Product, packs: list[PackReport]) -> pa.Table:
    """Every geounit of the pack level, in tree order. Of the true totals, only the invariants get in."""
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
    totals: Counter[str] = Counter()
    for pack in packs:
        totals.update(pack.totals)
    if totals.total() > MAX_RECORDS:
        raise too_many_records(product.table)
    if 0 <= product.exact_level < hierarchy.pack_level:
        area = positions(hierarchy.geocodes(as_arrow(rows["GEOID"]), product.exact_level), list(totals))
        rows = rows.set_column(
            rows.column_names.index("total"), "total", pa.array(np.array(list(totals.values()))[area])
        )
    return rows


def _write_spine(written: names.Release, packs: list[PackReport]) -> Digests:
    columns = ["GEOID", *written.product.hierarchy.levels]
    sink, schema = pa.BufferOutputStream(), pa.schema([(name, pa.string()) for name in columns])
    with parquet_writer(sink, schema, private=written.plan.private) as writer:
        for pack in packs:
            blocks = parquet_table(written.read(names.invariants_file(pack.number)), columns)
            writer.write_table(blocks.sort_by("GEOID"))
    return written.folder.put(names.SPINE, sink.getvalue())
