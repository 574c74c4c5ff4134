"""From the bound counts to the Noisy Measurement File, on a walk up the tree. Every task can be repeated."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from das import __version__
from das.confidential.measure.group_stages import measure_levels
from das.confidential.measure.key import Binding, read_key
from das.confidential.measure.truth import TrueCounts
from das.confidential.measure.work import KEY
from das.confidential.noise import sampler
from das.confidential.noise.mechanism import measure
from das.engine.tasks import Engine, only_read
from das.engine.walk import climb, walk_up
from das.files.digests import Digest, Digests, digest
from das.files.folder import Folder
from das.files.parquet import parquet_bytes, parquet_table, part
from das.model.arrays import Histograms, as_arrow, entry_rows, histograms, positions
from das.model.neighbours import guarantee_of
from das.model.plan import FORMAT_VERSION
from das.model.tree import Geounits, Shard, add_up
from das.store.nmf import nmf_bytes, nmf_rows
from das.store.release import EMPTY_GROUPS, PLAN, PublicFiles, geography_file, given_file, invariants_file, level_file


@dataclass(frozen=True)
class _Measured:
    """What the task for a shard has written.

    Its sums have a row for each of its geounits: the true histogram, and then the given counts.
    """

    published: Digests
    sums: Digests  # in the work folder, for the level above
    columns: int  # of the sums


def measure_all(engine: Engine, binding: Binding, output: Folder) -> dict[str, Any]:
    """See that every file of `public/` and `nmf/` is as the key and the counts make it. Returns the seal for them."""
    public, account = binding.counts.public, binding.account
    files = _publish(public, output, [PLAN])
    suppression = {}
    if public.product.groups:
        of_groups = measure_levels(engine, binding, output)
        files |= of_groups.files
        suppression[EMPTY_GROUPS] = of_groups.empty_groups
    else:
        visit = partial(_measure_shard, binding, output)
        for level in walk_up(engine, public.product, public.shards(), visit, doing="Measuring"):
            for measured in level:
                files |= measured.published
    files |= _publish(public, output, [name for name in public.files if name not in files])
    return {
        "format_version": FORMAT_VERSION,
        "das_version": __version__,
        "sampler_version": sampler.VERSION,
        "plan_sha256": public.plan.digest,
        "private": public.plan.private,
        "guarantee": guarantee_of(public.product),
        "key_id": binding.key_id,
        "ledger": account and {"dataset": account["dataset"], "revision": account["revision"]},
        **suppression,
        "files": dict(sorted(files.items())),
    }


def damaged_files(engine: Engine, output: Folder, files: Digests) -> list[str]:
    """Read every file back, and name those that are not as they were written."""
    size = only_read(sum(file["bytes"] for file in files.values()))
    whole = engine.map("Reading the measurements back", partial(_holds, output), list(files.items()), size=size)
    return [name for name, is_whole in zip(files, whole) if not is_whole]


def _holds(output: Folder, file: tuple[str, Digest]) -> bool:
    return output.holds(*file)


def _publish(public: PublicFiles, output: Folder, names: list[str]) -> Digests:
    """Copy public files from the work folder to the release."""
    for name in names:
        output.ensure(name, public.read(name))
    return {name: public.files[name] for name in names}


def _measure_shard(binding: Binding, output: Folder, shard: Shard, below: list[_Measured]) -> _Measured:
    """Measure a shard's geounits and, in a pack, every level below them."""
    counts, public, number = binding.counts, binding.counts.public, shard.number
    files: Digests = {}
    if shard.children is None:
        own_files = (invariants_file(number), geography_file(number), given_file(number))
        files |= _publish(public, output, [name for name in own_files if name in public.files])
        pack = public.pack(shard)
        blocks = sparse.hstack([counts.of_blocks(number, pack.tree[-1].geocodes), pack.given], format="csr")
        tree, sums = pack.tree, climb(pack.tree, blocks, add_up)
    else:
        tree, sums = (
            (shard.geounits,),
            [add_up(shard.geounits, shard.children, _read_sums(counts, shard.children, below))],
        )
    for geounits, own_sums in reversed(list(zip(tree, sums))):
        files |= _measure_geounits(binding, output, number, geounits, own_sums)
    written = _write_sums(counts, shard, sums[0])
    if not counts.work.exists(KEY):  # a straggler, whose run has been sealed and cleared meanwhile
        counts.subfolder.delete()
    return _Measured(files, written, columns=sums[0].shape[1])


def _measure_geounits(binding: Binding, output: Folder, shard: int, geounits: Geounits, sums: Histograms) -> Digests:
    """Write one file of the NMF. One that is already there is kept only if it is what the key draws."""
    if not geounits.reach.any():
        return {}
    plan = binding.counts.plan
    truth, given = sums[:, : plan.product.schema.size], sums[:, plan.product.schema.size :]
    rows = nmf_rows(measure(read_key(binding), plan.product, geounits, truth, given))
    name, data = level_file("nmf", plan.product, geounits.level, shard), nmf_bytes(rows, private=plan.private)
    if output.create(name, data):
        return {name: digest(data)}
    if not plan.private and output.holds(name, unmarked := digest(nmf_bytes(rows, private=True))):
        return {name: unmarked}  # as the earliest runs wrote it
    return output.ensure(name, data)


def _write_sums(counts: TrueCounts, shard: Shard, sums: Histograms) -> Digests:
    geocodes = pa.DictionaryArray.from_arrays(entry_rows(sums).astype(np.int32), as_arrow(shard.geounits.geocodes))
    entries = pa.table({"geocode": geocodes, "column": sums.indices, "count": sums.data})
    return counts.write_secret(f"sums/{shard.level}/{part(shard.number)}", parquet_bytes(entries, private=False))


def _read_sums(counts: TrueCounts, geounits: Geounits, below: list[_Measured]) -> Histograms:
    """Read these geounits' sums. The files may hold those of other geounits too."""
    files = {name: found for measured in below for name, found in measured.sums.items()}
    pieces = map(parquet_table, map(counts.including(files).read_secret, files))
    entries = pa.concat_tables(pieces, promote_options="permissive")  # SciPy chooses the width of each one's numbers
    rows = positions(entries["geocode"], geounits.geocodes)
    columns, values = (entries[name].to_numpy()[rows >= 0] for name in ("column", "count"))
    return histograms(rows[rows >= 0], columns, values, (len(geounits), below[0].columns))
