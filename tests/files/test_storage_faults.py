"""Whichever read or write of a run fails, is cut short or is damaged, the same command then ends in the same release.

By default a seeded sample of the faults is tried. `make test-faults` tries them all.
"""

import itertools
import random

import pytest
from helpers import das
from storage_faults import Injector, break_disk, break_s3
from tiny import tables, write_product

from das import api
from das.confidential.noise.stream import RunKey
from das.files.places import folder_at
from das.store.ledger import open_ledger

SAMPLE = {"disk": 30, "s3": 2}
SHARES = 2  # so that each of two processes takes half of the faults in each place


class Trial:
    def __init__(self, places, product):
        self.source, self.out, self.work, ledger = (folder_at(uri) for uri in places)
        self.account = f"ledger.path={ledger.uri}", "dataset.id=census"
        self.keys = [f"{key}.path={uri}" for key, uri in zip(("input", "output", "work"), places)]
        self.keys += [*self.account, f"product={product}", "lock.seconds=2"]
        self.source.write("persons.csv", tables()["persons"].to_csv(index=False).encode())
        self.source.write("geography.parquet", tables()["geography"].to_parquet())
        self.ledger = open_ledger(ledger.uri, "census")
        self.ledger.set_cap(10)

    def outcome(self):
        """All of a verified release that does not name its run, and how many charges there are."""
        manifest = api.verify(f"release={self.out.uri}", *self.account)
        files = {name: file for name, file in manifest["files"].items() if name.endswith((".parquet", "layout.json"))}
        return manifest | {"files": files}, len(self.ledger.history().charges)


@pytest.mark.parametrize("place", SAMPLE)
@pytest.mark.parametrize("share", range(SHARES))  # varies slowest, or one process would get all of S3
def test_each_read_and_write_is_broken_in_turn(request, tmp_path, monkeypatch, record_property, place, share):
    monkeypatch.setattr(RunKey, "fresh", lambda: RunKey(bytes(range(32))))
    product, numbers = write_product(tmp_path / "tiny.yaml"), itertools.count()
    if place == "s3":
        new_home, breaking = request.getfixturevalue("bucket"), break_s3
    else:
        new_home, breaking = lambda: tmp_path / str(next(numbers)), break_disk

    def broken_run(injector):
        trial = Trial([f"{new_home()}/{name}" for name in ("in", "out", "work", "ledger")], product)
        with monkeypatch.context() as patch:
            breaking(patch, injector)
            return trial, das("run", *trial.keys)

    trial, status = broken_run(counter := Injector())
    expected, faults = trial.outcome(), list(counter.faults())
    assert (status, expected[1]) == (0, 1) and len(faults) > 300
    if not request.config.getoption("--every-fault"):
        faults = random.Random(0).sample(faults, SAMPLE[place])
    record_property("faults_tried", len(faults[share::SHARES]))
    for number, how in faults[share::SHARES]:
        trial, status = broken_run(injector := Injector(number, how))
        what = f"operation {number}, {injector.seen[number]}, {how}"
        if status == 0:
            assert trial.outcome() == expected, what
        assert das("run", *trial.keys) == 0, what
        assert trial.outcome() == expected, what
        assert not trial.work.list(), what
        request.getfixturevalue("capsys").readouterr()
