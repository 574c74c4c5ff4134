"""Every record of the input is counted, or the input is refused."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pyarrow.parquet as pq
import pytest
from helpers import das, read, write_input
from tiny import GEOMETRIC, PERSONS, PRODUCT, tables, write_product

from das.confidential.ingest import count
from das.files import pinned, s3
from das.files.digests import digest
from das.files.places import folder_at
from das.store import microdata

BODY = bytes(range(256)) * 40


@pytest.fixture
def flaky_server(monkeypatch):
    """A server of one object on loopback, which hangs up early on as many downloads as `cuts` says."""
    state = {"cuts": 0, "version": '"1"', "states_length": True}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, length=None):
            self.send_response(200 if self.headers.get("If-Match", state["version"]) == state["version"] else 412)
            if self.command == "HEAD" or state["states_length"]:
                self.send_header("Content-Length", str(length or len(BODY)))
            self.send_header("ETag", state["version"])
            self.end_headers()

        def do_GET(self):
            first, last = map(int, self.headers.get("Range", f"bytes=0-{len(BODY) - 1}")[6:].split("-"))
            self.do_HEAD(last + 1 - first)
            state["cuts"] -= 1
            self.wfile.write(BODY[first : last + 1 - 100 * (state["cuts"] >= 0)])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(s3, "client", lambda: client)
        monkeypatch.setattr(s3, "_FIRST_WAIT", 0)
        yield state
        server.shutdown()


@pytest.mark.parametrize("states_length", [True, False])
def test_a_download_that_ends_early_is_tried_again_and_never_taken_for_the_file(flaky_server, states_length):
    """Where a proxy leaves the length out of its reply, boto3 has nothing to check the body against."""
    flaky_server["states_length"] = states_length
    folder = folder_at("s3://bucket")
    for how, expected in ((folder.read, BODY), (folder.digest, digest(BODY)), (lambda n: folder.open(n).read(), BODY)):
        flaky_server["cuts"] = 3
        assert how("file") == expected
        flaky_server["cuts"] = 100
        with pytest.raises(OSError, match="only part"):
            how("file")


def test_an_object_that_is_replaced_while_it_is_open_is_not_read(flaky_server):
    stream = folder_at("s3://bucket").open("file")
    flaky_server["version"] = '"2"'
    with pytest.raises(OSError, match="was replaced"):
        stream.read()


def as_parts(tiny, **parts):
    (tiny.source / "persons.csv").unlink()
    for name, rows in parts.items():
        (tiny.source / "persons.parquet" / name).mkdir(parents=True)
        rows.to_parquet(tiny.source / "persons.parquet" / name / "part.parquet")
    return tiny.source / "persons.parquet"


def after(monkeypatch, name, change):
    """Make a change once, just after the counting function `name` has first run."""
    real, changes = getattr(count, name), [change]

    def changing(*arguments):
        result = real(*arguments)
        if changes:
            changes.pop()()
        return result

    monkeypatch.setattr(count, name, changing)


def test_a_file_that_is_replaced_between_reads_is_refused_even_with_its_size_and_time(tiny, monkeypatch, capsys):
    file = tiny.source / "persons.csv"
    status = file.stat()

    def replace():
        file.write_text(file.read_text().replace("west,e,0", "west,e,1"))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    monkeypatch.setattr(pinned, "CHUNK_BYTES", 100)
    after(monkeypatch, "pack_areas", replace)
    assert tiny.das("run") == 2 and tiny.is_untouched()
    assert "persons.csv changed while it was being read" in capsys.readouterr().err
    assert tiny.das("run") == 0 and len(read(tiny.out, "microdata")) == PERSONS


def test_a_part_that_arrives_during_the_count_is_noticed(tiny, monkeypatch, capsys):
    parts = as_parts(tiny, a=tables()["persons"])
    after(monkeypatch, "decode", lambda: tables()["persons"].to_parquet(parts / "late.parquet"))
    assert tiny.das("run") == 2 and tiny.is_untouched()
    assert "changed while it was being read" in capsys.readouterr().err


def test_linked_folders_are_read_and_each_only_once(tiny):
    persons = tables()["persons"]
    parts = as_parts(tiny, a=persons[:40], b=persons[40:])
    (parts / "b").rename(tiny.folder / "elsewhere")
    for name, target in {"b": tiny.folder / "elsewhere", "A again": parts / "a", "loop": parts}.items():
        (parts / name).symlink_to(target)
    assert tiny.das("run") == 0
    assert len(read(tiny.out, "microdata")) == PERSONS


def test_a_link_to_nothing_is_refused(tiny, capsys):
    (as_parts(tiny, a=tables()["persons"]) / "b").symlink_to(tiny.folder / "unmounted")
    assert tiny.das("run") == 2 and tiny.is_untouched()
    assert "persons.parquet/b is gone, or is a link to nothing" in capsys.readouterr().err


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(tiny, monkeypatch):
    parts, real = as_parts(tiny, a=tables()["persons"], b=tables()["persons"]), os.scandir

    def scandir(path):
        if path == parts / "b":
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert tiny.das("run") == 1 and tiny.is_untouched()


@pytest.mark.parametrize("counted", ["a", "b"])
def test_parts_that_differ_in_count_are_refused_by_name(tiny, capsys, counted):
    persons = tables()["persons"]
    as_parts(tiny, **{"a": persons, "b": persons} | {counted: persons.assign(count=100)})
    assert tiny.das("run") == 2 and tiny.is_untouched()
    said = capsys.readouterr().err
    assert "a/part.parquet and" in said and "b/part.parquet differ" in said and "COUNT" in said


def test_a_place_column_named_count_is_a_place(tiny):
    geography = {"columns": ["REGION", "COUNT"], "levels": {"nation": 0, "region": "REGION", "town": "COUNT"}}
    write_product(tiny.product, geography=geography)
    for name, rows in tables().items():
        rows.assign(COUNT=rows.pop("TOWN").map(ord)).to_csv(tiny.source / f"{name}.csv", index=False)
    assert tiny.das("run") == 0 and len(read(tiny.out, "microdata")) == PERSONS


def test_too_many_records_are_refused_as_such(tiny, capsys):
    tables()["persons"][:3].assign(COUNT=900_000_000).to_csv(tiny.source / "persons.csv", index=False)
    assert tiny.das("check") == 2
    assert "more than 2,000,000,000 records" in capsys.readouterr().err


def test_microdata_are_written_and_verified_in_batches(tiny, monkeypatch):
    assert tiny.das("run") == 0
    monkeypatch.setattr(microdata, "_BATCH_VALUES", 4 * 7)
    assert das("verify", release=tiny.out) == 0
    assert das("estimate", release=tiny.out, output=tiny.folder / "batched") == 0
    assert read(tiny.folder, "batched/microdata").equals(read(tiny.out, "microdata"))
    assert pq.read_metadata(tiny.folder / "batched/microdata/part-00000.parquet").row_group(0).num_rows == 7


@pytest.mark.parametrize("exact_totals", ["nation", "region", None])
@pytest.mark.parametrize("budget", [PRODUCT["budget"], GEOMETRIC | {"epsilon": 20}])
def test_a_given_release_of_other_records_is_refused(tiny, capsys, exact_totals, budget):
    """Where no total is exact, the right input is refused with a chance of at most 1e-12."""
    write_product(tiny.product, exact_totals=exact_totals, budget=budget)
    assert das("run", product=tiny.product, input=tiny.source, output=tiny.folder / "first") == 0
    given = {"product": "tiny", "agrees_on": ["sex"]}
    write_product(tiny.product, name="second", exact_totals=None, given=given)
    assert tiny.das("check", given_release=tiny.folder / "first") == 0
    persons = tables()["persons"]
    if exact_totals == "region":  # as many, but one in another region
        persons.loc[0, ["REGION", "TOWN"]] = "west", "e"
    else:
        persons = persons[1:] if exact_totals else persons[::2]
    persons.to_csv(tiny.source / "persons.csv", index=False)
    assert tiny.das("run", given_release=tiny.folder / "first") == 2 and tiny.is_untouched()
    assert "count different things" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["_late/b.parquet", ".b.parquet", "_temporary/0/b.parquet", "latest.parquet"])
def test_a_hidden_part_or_a_second_name_for_one_is_refused(tiny, capsys, name):
    (tiny.source / "persons.csv").unlink()
    parts = write_input(tiny.source / "persons.parquet", {"a": tables()["persons"]})
    for marker in ("_SUCCESS", ".a.parquet.crc", "._a.parquet"):
        (parts / marker).touch()
    assert tiny.das("check") == 0
    (parts / name).parent.mkdir(parents=True, exist_ok=True)
    (parts / name).symlink_to(parts / "a.parquet")
    assert tiny.das("run") == 2 and name in capsys.readouterr().err and tiny.is_untouched()


@pytest.mark.parametrize(("above", "status"), [("north,a,0,1", 2), ("Census,2020,,", 0), ("Area,Town,Years,Sex 2", 0)])
def test_a_record_above_the_header_is_not_taken_for_a_title(tiny, capsys, above, status):
    path = tiny.source / "persons.csv"
    path.write_text(f"{above}\n{path.read_text()}")
    assert tiny.das("check") == status and ("above its header" in capsys.readouterr().err) == bool(status)
