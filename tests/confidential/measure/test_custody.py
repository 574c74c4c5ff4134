"""True counts stay on the confidential side, and go when their work ends."""

import re
from contextlib import suppress
from unittest.mock import Mock

import pytest
from helpers import ROOT

from das.confidential.measure.counting import counted
from das.confidential.measure.truth import TrueCounts, truth_file
from das.engine.tasks import IN_PROCESS
from das.errors import DasError
from das.files.checked import CheckedFiles
from das.files.places import folder_at
from das.model.plan import Plan
from das.model.product_yaml import parse_product
from das.model.spine import SpineRule
from das.store.products import product_document


@pytest.fixture
def counting(tiny):
    document = product_document(str(tiny.product))
    plan = Plan(parse_product(document, "tiny"), document, SpineRule(), None, ())
    return counted(IN_PROCESS, plan, str(tiny.source), folder_at(str(tiny.work), confidential=True))


def test_what_is_handed_to_public_code_cannot_read_the_truth(counting):
    assert not issubclass(TrueCounts, CheckedFiles)
    with counting as truth:
        assert truth.of_pack(0).counts.sum() == 150
        public = truth.public
        assert public.layout().blocks == 5
        assert all(name.startswith("public/") for name in (*public.files, *public.folder.list()))
        for name in (truth_file(0), f"public/../{truth_file(0)}"):
            with pytest.raises(DasError, match="is missing"):
                public.with_files(truth.digests).read(name)


def test_no_code_outside_the_confidential_folder_names_true_counts_or_the_key():
    secret = re.compile(r"\b(TrueCounts|TruePack|RunKey|Binding|read_key|count_input|custody)\b|key\.json")
    naming = [path for path in (ROOT / "das").rglob("*.py") if secret.search(path.read_text())]
    assert naming
    assert [path for path in naming if "confidential" not in path.relative_to(ROOT).parts] == []


@pytest.mark.parametrize("ending", [KeyboardInterrupt, DasError("refused"), None])
def test_the_counts_go_however_the_block_ends(tiny, counting, ending):
    with suppress(KeyboardInterrupt, DasError), counting:
        assert list(tiny.work.glob("counts/*/truth/*"))
        if ending:
            raise ending
    assert not list(tiny.work.rglob("*.parquet"))


@pytest.mark.parametrize(
    ("command", "step", "keys"),
    [
        ("check", "das.confidential.measure.counting.count_pack", {}),
        ("run", "das.confidential.measure.counting.write_public", {}),
        ("run", "das.confidential.measure.stages.measure", {}),
        ("baseline", "das.confidential.measure.truth.read_mdf", {"method": "block_by_block"}),
    ],
)
def test_the_text_of_an_unforeseen_error_reaches_only_the_diagnostics(tiny, monkeypatch, capsys, command, step, keys):
    monkeypatch.setattr(step, Mock(side_effect=ValueError("Wombat")))
    assert tiny.das(command, **keys) == 1
    said = "".join(capsys.readouterr())
    assert "ValueError while handling confidential data" in said and "Wombat" not in said
    (error,) = tiny.folder.glob("out*/diagnostics/error-*")
    assert "Wombat" in error.read_text()
