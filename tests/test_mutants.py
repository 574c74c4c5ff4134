"""`make mutants` is seldom run, so this finds a fault that no longer fits the code."""

from tests.mutants import MUTANTS, ROOT


def test_every_fault_can_still_be_planted():
    for mutant in MUTANTS:
        assert mutant.planted() != (ROOT / "das" / mutant.file).read_text()
