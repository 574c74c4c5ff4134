"""Parse, call and print: the commands that publish from a release."""

from collections.abc import Sequence

from das.cli.engines import engine_of
from das.cli.keys import ExportKeys, QueryKeys, ReplicateKeys, TabulateKeys, WithAreas
from das.cli.parsing import parse
from das.commands import publishing, replicating
from das.commands.arguments import check_some
from das.public.publish.areas import AreaChoice
from das.public.publish.linear_answers import LEAST_DENOMINATOR

_MOST_LISTED = 30  # names of tables


def query(overrides: Sequence[str]) -> int:
    """Carry out `das query`, and give the number of rows."""
    keys = parse(QueryKeys, overrides)
    release, *per = check_some(keys.release)
    answered = publishing.query(
        release,
        keys.output.path,
        areas=areas_of(keys, shapes=keys.shapes.path),
        table=keys.query,
        cells=keys.cells.sum,
        minus=keys.cells.minus,
        over=keys.cells.over,
        definitions=keys.definitions.path,
        per=per,
    )
    print(f"Wrote {answered.rows:,} estimates to {answered.uri}, with standard errors and 90% intervals.")
    print("They are for research use. They are not the official counts, and can be fractional or negative.")
    if keys.cells.over or per:
        ratio = "An average" if per else "A share"
        print(f"{ratio} is blank where its denominator is within {LEAST_DENOMINATOR} standard errors of zero.")
    for sentence in filter(None, [answered.cap_note, *answered.left_out]):
        print(sentence)
    if answered.map_uri:
        print(f"The map is {answered.map_uri}.")
    return answered.rows


def tabulate(overrides: Sequence[str]) -> list[str]:
    """Carry out `das tabulate`, and give the tables' paths."""
    keys = parse(TabulateKeys, overrides)
    written = publishing.tabulate(
        keys.release,
        keys.output.path,
        tables=keys.query,
        areas=areas_of(keys, shapes=keys.shapes.path),
        cells=keys.cells.sum,
        minus=keys.cells.minus,
        over=keys.cells.over,
        definitions=keys.definitions.path,
        replicates=keys.replicates,
        groups=keys.group,
    )
    tables = ", ".join(written.tables)
    if len(written.tables) > _MOST_LISTED:
        tables = f"{len(written.tables)} tables, from {written.tables[0]} to {written.tables[-1]},"
    levels = ", ".join(dict.fromkeys(path.partition("/")[0] for path in written.paths))
    forms = "CSV, Parquet and maps" if keys.shapes.path else "CSV and Parquet"
    print(f"Wrote {tables} for {levels} to {written.uri}, as {forms}.", *written.notes, *written.warnings, sep="\n")
    return written.paths


def replicate(overrides: Sequence[str]) -> int:
    """Carry out `das replicate`, and give the number of replicates."""
    keys = parse(ReplicateKeys, overrides)
    done = replicating.replicate(
        keys.release,
        keys.output.path,
        count=keys.count,
        given_release=keys.given.release,
        given_replicates=keys.given.replicates,
        lock_seconds=keys.lock.seconds,
        engine=engine_of(keys),
    )
    print(f"{done.uri} holds {done.count} replicates, of which this run made {done.made}. They cost no privacy.")
    print("They are simulations, and not a release. For margins of error, give them to `das tabulate` as replicates=.")
    for warning in done.warnings:
        print(warning)
    return done.count


def export(overrides: Sequence[str]) -> list[str]:
    """Carry out `das export`, and give the files' names."""
    keys = parse(ExportKeys, overrides)
    written = publishing.export(keys.release, keys.output.path, layout=keys.format)
    print(f"Wrote {len(written.files):,} files in the {keys.format} layout to {written.uri}.")
    for warning in written.warnings:
        print(warning)
    return written.files


def areas_of(keys: WithAreas, shapes: str | None = None) -> AreaChoice:
    """Gather the keys that name a table's areas."""
    areas = keys.areas
    return AreaChoice(
        geolevel=keys.geolevel, path=areas.path, column=areas.column, within=areas.within, id=areas.id, shapes=shapes
    )
