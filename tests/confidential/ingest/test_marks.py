"""That a release is not private is said inside every file made from it, and every importer passes that on."""

import shutil
import zipfile
from contextlib import chdir
from functools import cache

import pytest
from helpers import das, village, write_input

from das import api

BOTH = "release=[persons,units]"


@pytest.fixture(scope="module")
def publish(tmp_path_factory):
    """A function that puts an input and its two releases in the working directory. Each pair is made only once."""

    @cache
    def made(*keys):
        folder = tmp_path_factory.mktemp("published")
        with chdir(folder):
            write_input("in", village())
            api.run("input.path=in", "output.path=persons", *keys)
            api.run("input.path=in", "output.path=units", "product=pl94_units", "given.release=persons")
        return folder

    return lambda *keys: shutil.copytree(made(*keys), ".", dirs_exist_ok=True)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("keys", [[], ["noise.test_seed=1"]])
def test_every_file_is_marked_just_if_the_release_is_not_private(publish, tmp_path, keys):
    publish(*keys)
    for form in ("mdf_text", "ppmf", "pl94", "bureau_nmf"):
        api.export(BOTH, f"format={form}", f"output.path=made/{form}")
    api.tabulate(BOTH, "query=P1,H1,hispanic", "output.path=made/tables")
    api.query("release=persons", "geolevel=state", "output.path=made/estimates.csv")
    files = [*files_in(tmp_path / "made"), *tmp_path.glob("persons/**/*.parquet"), *tmp_path.glob("units/**/*.parquet")]
    files += [tmp_path / "persons/public" / name for name in ("layout.json", "codebook.json")]
    assert len(files) > 100
    assert {b"NOT PRIVATE" in path.read_bytes() for path in files} == {bool(keys)}


@pytest.mark.parametrize(("written", "again"), [("mdf_text", "mdf"), ("ppmf", "ppmf"), ("pl94", "pl94")])
def test_the_mark_outlasts_a_copy_an_import_and_another_copy(publish, tmp_path, written, again):
    publish("noise.test_seed=1")
    api.export(BOTH, f"format={written}", "output.path=files")
    with zipfile.ZipFile("copy.zip", "w") as archive:
        for path in files_in(tmp_path / "files"):
            if path.name not in ("README.txt", "NOT_PRIVATE.txt"):
                archive.write(path, path.name)
    assert "NOT PRIVATE" in api.import_(f"source.format={again}", "source.path=copy.zip", "output.path=imported")[-1]
    shutil.copytree("imported", "bare", ignore=shutil.ignore_patterns("*.txt"))
    for source in ("imported", "bare"):
        assert api.measure(f"input.path={source}", f"output.path={source}-nmf")["private"] is False


def test_marked_rows_are_found_after_many_others(publish, tmp_path):
    publish("noise.test_seed=1")
    api.export(BOTH, "format=ppmf", "output.path=files")
    (tmp_path / "joined").mkdir()
    for path in (tmp_path / "files").glob("*.csv"):
        header, *rows = path.read_text().splitlines(keepends=True)
        unmarked = "".join(rows).replace(" das: NOT PRIVATE", "")
        (tmp_path / "joined" / path.name).write_text(header + unmarked * 400 + rows[-1])
    assert "NOT PRIVATE" in api.import_("source.format=ppmf", "source.path=joined", "output.path=imported")[-1]


def test_the_note_beside_an_export_is_honoured_too(publish, tmp_path):
    publish()
    api.export(BOTH, "format=ppmf", "output.path=files")
    (tmp_path / "files/NOT_PRIVATE.txt").write_text("NOT PRIVATE: its noise comes from a test seed.")
    api.import_("source.format=ppmf", "source.path=files", "output.path=imported")
    assert api.measure("input.path=imported", "output.path=nmf")["private"] is False


def test_the_bureaus_measurements_keep_the_mark_without_their_note(publish):
    publish("noise.test_seed=1")
    api.export(BOTH, "format=bureau_nmf", "output.path=files")
    shutil.copytree("files/US_Person_PL_PROD", "elsewhere/run")
    keys = "source.format=bureau_nmf", "source.path=elsewhere/run", "source.totals=files/state_totals.csv"
    api.import_(*keys, "output.path=nmf")
    assert api.estimate("release=nmf")["private"] is False


def test_marked_microdata_as_an_input_give_no_private_release(publish, tmp_path, capsys):
    publish("noise.test_seed=1")
    api.export("release=persons", "format=ppmf", "output.path=files")
    (tmp_path / "in/persons.parquet").rename("clean.parquet")
    (tmp_path / "in/persons.csv").write_text((tmp_path / "files/pl94_persons.csv").read_text(), "utf-16")
    assert api.measure("input.path=in", "output.path=from-csv")["private"] is False
    (tmp_path / "in/persons.csv").unlink()
    shutil.copytree("persons/microdata", "in/persons.parquet")
    assert api.measure("input.path=in", "output.path=from-parquet")["private"] is False
    shutil.copy("clean.parquet", "in/persons.parquet/a.parquet")
    assert das("measure", input="in", output="mixed") == 2
    assert "part-00000.parquet is marked as not private" in capsys.readouterr().err
