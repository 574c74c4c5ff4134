"""`das.protect` on tables in memory: the folder's release, under the folder's checks and privacy rules."""

import shlex
import traceback
from unittest.mock import Mock

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, values, village, write_input
from helpers import das as command
from tiny import tables

import das
from das.confidential.measure import run
from das.files.disk import LocalFolder

FORMS = {
    "pandas": lambda rows: rows,
    "arrow": pa.Table.from_pandas,
    "numbers": lambda rows: rows.astype("int64"),
    "floats": lambda rows: rows.astype(float),
    "categories": lambda rows: rows.astype("category"),
    "shuffled, with an index": lambda rows: rows.sample(frac=1, random_state=1).set_index(rows.columns[0]),
    "lower case": lambda rows: rows.rename(columns=str.lower),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    assert command("run", input=write_input(folder / "in", village()), output=folder / "out", noise_test_seed=1) == 0
    return folder / "out"


def protect(tiny, **arguments):
    usual = {"product": tiny.product, "output": tiny.out, "ledger": tiny.folder / "ledger", "dataset": "census"}
    return das.protect(**tables() | usual | arguments)


@pytest.mark.parametrize("form", FORMS)
def test_tables_give_the_folders_release_and_nothing_is_printed_or_left(expected, tmp_path, capfd, form):
    capfd.readouterr()
    given = {name: FORMS[form](rows) for name, rows in village().items()}
    release = das.protect(**given, output=tmp_path / "out", test_seed=1)
    for kind in ("nmf", "mdf"):
        assert values(release.path, kind) == values(expected, kind)
    assert release.geography().equals(das.open_release(expected).geography())
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_paths_and_tables_mix(expected, tmp_path):
    source = write_input(tmp_path / "in", village(), "csv")
    given = village() | {"units": source / "units.csv", "geography": str(source / "geography.csv")}
    assert values(das.protect(**given, output=tmp_path / "out", test_seed=1).path, "nmf") == values(expected, "nmf")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"persons": tables()["persons"].assign(AGE="SECRET")}, "attributes.age"),
        ({"persons": tables()["persons"].drop(columns="SEX")}, "has no column SEX"),
        ({"persons": [["SECRET"]]}, "is a list"),
        ({"geography": None}, "geography="),
        ({"geografy": tables()["geography"]}, "geografy is no argument"),
        ({"geography": tables()["geography"].assign(N=[10, 20, 30, 40, 50])}, "repeats confidential counts"),
        ({"rho": "lots"}, "rho"),
        ({"dataset": None}, "both"),
    ],
)
def test_a_fault_is_refused_before_anything_is_spent_and_quotes_no_value(tiny, arguments, message):
    with pytest.raises(das.BadInput, match=message) as refusal:
        protect(tiny, **arguments)
    assert "SECRET" not in "".join(traceback.format_exception(refusal.value))
    assert tiny.is_untouched()


def test_the_ledger_charges_once_and_a_second_call_warns_that_it_read_nothing(tiny):
    assert protect(tiny, rho=0.1).is_private
    with pytest.warns(das.DasWarning, match="No record was read") as caught:
        protect(tiny, rho="1/10")
    assert caught[0].filename == __file__
    with pytest.raises(das.LedgerRefusal):
        protect(tiny, output=tiny.folder / "second")
    assert [charge["rho"] for charge in tiny.charges()] == ["1/10"]


def test_only_counts_outlast_the_reading_and_the_status_finishes_the_run_without_the_tables(tiny, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "_seal", Mock(side_effect=KeyboardInterrupt))
        protect(tiny)
    assert not list(tiny.work.rglob("persons.parquet"))
    status = das.status(tiny.out)
    assert (status.state, status.charged, status.key_remains, status.counts_remain) == ("stopped", True, True, True)
    with pytest.raises(das.BadInput, match="To go on"):
        das.open_release(tiny.out)
    assert command(*shlex.split(status.command)[1:]) == 0
    assert das.open_release(tiny.out).table()["count"].tolist() == [150] and len(tiny.charges()) == 1


def test_a_column_that_is_not_read_is_never_written_to_disk(tiny, monkeypatch):
    written = []
    put = LocalFolder.put
    monkeypatch.setattr(LocalFolder, "put", lambda *given: written.append(given[1:]) or put(*given))
    protect(tiny, persons=tables()["persons"].assign(NAME="SECRET"))
    copies = [pq.read_table(pa.BufferReader(data)) for name, data in written if "persons.parquet" in name]
    assert [copy.column_names for copy in copies] == [["REGION", "TOWN", "AGE", "SEX"]]


def test_a_table_from_a_release_that_is_not_private_makes_none_that_is(tiny):
    seeded = das.protect(**tables(), product=tiny.product, output=tiny.folder / "seeded", test_seed=1)
    file = next((tiny.folder / "seeded/microdata").glob("*.parquet"))
    for number, persons in enumerate([seeded.microdata(), pq.read_table(file), pd.read_parquet(file.parent), file]):
        given = tables() | {"persons": persons}
        with pytest.warns(das.DasWarning, match="NOT PRIVATE"):
            assert not das.protect(**given, product=tiny.product, output=tiny.folder / str(number)).is_private


def test_units_that_were_made_up_from_persons_keep_their_mark_in_pandas(tmp_path):
    village()["persons"].assign(RTYPE=3).query("GQTYPE_PL == '0'").to_csv(tmp_path / "ppmf.csv", index=False)
    keys = {"source_format": "ppmf", "source_path": tmp_path / "ppmf.csv", "source_infer_units": "true"}
    assert command("import", output=tmp_path / "in", **keys) == 0
    given = {name: pd.read_parquet(tmp_path / f"in/{name}.parquet") for name in village()}
    with pytest.warns(das.DasWarning, match="NOT PRIVATE"):
        assert not das.protect(**given, output=tmp_path / "out").is_private


def test_tables_that_are_given_for_sealed_measurements_are_said_to_be_unread(tiny):
    assert tiny.das("measure") == 0
    with pytest.warns(das.DasWarning, match="not read"):
        assert protect(tiny, persons=tables()["persons"][:10]).table()["count"].tolist() == [150]


def test_the_public_names_are_those_in_the_docs():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in das.__all__ if f"das.{name}" not in page or not getattr(das, name).__doc__] == []
    assert [name for name in vars(das.Release) if not name.startswith("_") and f"release.{name}" not in page] == []
