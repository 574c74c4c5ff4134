"""Writing a made-up nation as an input folder. Each task makes one piece of it, from a random stream of its own."""

from collections import Counter
from functools import partial

from das.engine.tasks import Engine
from das.files.folder import Folder
from das.files.outputs import new_output
from das.files.parquet import parquet_bytes, part
from das.files.places import folder_at
from das.store.group_lists import Lists
from das.store.release import check_not_in_a_release
from das.synth import groups
from das.synth.areas import Tracts, lay_out_blocks, plan_nation
from das.synth.people import populate

_TRACTS_PER_FILE = 120
_BYTES_PER_TRACT = 250_000  # of its rows, in memory


def write_nation(
    engine: Engine, uri: str, scale: float, seed: int, states: int | None, lists: Lists | None = None
) -> dict[str, int]:
    """Make up a nation at `scale` times the real one's size, and write it. Returns how many it has of each thing."""
    return write_tracts(engine, uri, plan_nation(scale, seed, states), seed, lists)


def write_tracts(engine: Engine, uri: str, nation: Tracts, seed: int, lists: Lists | None = None) -> dict[str, int]:
    """Fill tracts with blocks, units and persons, and write them. Returns how many there are of each thing.

    Their detailed codes are those of `lists`, or else of made-up ones.
    """
    check_not_in_a_release(uri)
    starts = range(0, len(nation.county), _TRACTS_PER_FILE)
    pieces = [(number, nation.take(slice(start, start + _TRACTS_PER_FILE))) for number, start in enumerate(starts)]
    with new_output(
        folder_at(uri), writes=["geography.parquet", "units.parquet", "persons.parquet", groups.FOLDER]
    ) as folder:
        book = groups.begin_lists(folder, lists)
        size = len(nation.county) * _BYTES_PER_TRACT
        written = engine.map("Making up a nation", partial(_write_piece, folder, book, seed), pieces, size=size)
    return {
        "states": len(set(nation.state)),
        "counties": len(set(zip(nation.state, nation.county))),
        "tracts": len(nation.county),
        **sum(written, Counter()),
    }


def _write_piece(folder: Folder, book: groups.CodeBook, seed: int, piece: tuple[int, Tracts]) -> Counter[str]:
    """Make up one piece's three tables, write them, and count their rows."""
    number, tracts = piece
    blocks = lay_out_blocks(tracts, seed, number)
    persons, units = populate(tracts.leaning, blocks, book, seed, number)
    for name, table in (("geography", blocks.geography), ("units", units), ("persons", persons)):
        coded = [column for column in table.column_names if column != "MAFID"]
        data = parquet_bytes(
            table, private=True, use_dictionary=coded, column_encoding={"MAFID": "DELTA_BINARY_PACKED"}
        )
        folder.write(f"{name}.parquet/{part(number)}", data)
    return Counter(blocks=len(blocks.geography), units=len(units), persons=len(persons))
