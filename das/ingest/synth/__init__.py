"""A made-up nation in the shape of the 2020 United States. The same seed gives the same files on any cluster."""

from collections import Counter
from functools import partial

from das.ingest.synth.areas import Tracts, lay_out_blocks, plan_nation
from das.ingest.synth.people import populate
from das.spark import Cluster
from das.store.files import Folder, parquet_bytes, part
from das.store.outputs import empty_folder_at

_TRACTS_PER_FILE = 120


def write_nation(cluster: Cluster, uri: str, scale: float, seed: int, states: int | None) -> dict[str, int]:
    return write_tracts(cluster, uri, plan_nation(scale, seed, states), seed)


def write_tracts(cluster: Cluster, uri: str, nation: Tracts, seed: int) -> dict[str, int]:
    folder = empty_folder_at(uri)
    starts = range(0, len(nation.county), _TRACTS_PER_FILE)
    runs = list(enumerate(nation.take(slice(start, start + _TRACTS_PER_FILE)) for start in starts))
    written = cluster.map("Making up a nation", partial(_write_run, folder, seed), runs, on_driver=len(runs) <= 4)
    sizes = sum(written, Counter())
    areas = {"states": len(set(nation.state)), "counties": len(set(zip(nation.state, nation.county)))}
    return {**areas, "tracts": len(nation.county), **sizes}


def _write_run(folder: Folder, seed: int, run: tuple[int, Tracts]) -> Counter[str]:
    number, tracts = run
    blocks = lay_out_blocks(tracts, seed, number)
    persons, units = populate(tracts, blocks, seed, number)
    for name, table in (("geography", blocks.geography), ("units", units), ("persons", persons)):
        coded = [column for column in table.column_names if column != "MAFID"]
        data = parquet_bytes(
            table, private=True, use_dictionary=coded, column_encoding={"MAFID": "DELTA_BINARY_PACKED"}
        )
        folder.write(f"{name}.parquet/{part(number)}", data)
    return Counter(blocks=len(blocks.geography), units=len(units), persons=len(persons))
