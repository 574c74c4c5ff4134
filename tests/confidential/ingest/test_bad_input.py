"""Bad input exits 2 before any noise is drawn, and what is said never quotes it."""

import pandas as pd
import pytest
from helpers import das, das_process, snapshot, village, write_input

PLANTED = "7531"


def with_row(table, **changes):
    def change(tables):
        rows = tables[table]
        return tables | {table: pd.concat([rows, rows[:1].assign(**changes)], ignore_index=True)}

    return change


CASES = {
    "has no column CENRACE": lambda tables: tables | {"persons": tables["persons"].drop(columns="CENRACE")},
    "has no units table": lambda tables: {name: rows for name, rows in tables.items() if name != "units"},
    "CENRACE is blank or holds an unknown code": with_row("persons", CENRACE=PLANTED),
    "VOTING_AGE is blank or holds an unknown code": with_row("persons", VOTING_AGE=None),
    "block that the geography does not list": with_row("persons", TABBLK=PLANTED),
    "TABBLK is blank, or is not a code of 4 digits": with_row("units", TABBLK=f"x{PLANTED}"),
    "no unit of their type": with_row("persons", GQTYPE_PL="5"),
    "a facility with no resident": with_row("units", RTYPE="4", GQTYPE_PL="1", HH_STATUS="0"),
    "structural zero": with_row("persons", TABBLK="2000", GQTYPE_PL="3", VOTING_AGE="1"),
    "more than once": with_row("geography"),
}


@pytest.mark.parametrize("message", CASES)
def test_a_bad_table_is_refused(tmp_path, capfd, message):
    source = write_input(tmp_path / "in", CASES[message](village()))
    assert das("run", input=source, output=tmp_path / "out") == 2
    said = "".join(capfd.readouterr()).replace(str(tmp_path), "")
    assert message in said
    assert PLANTED not in said
    assert not (tmp_path / "out").exists()
    assert all(name.startswith("diagnostics/") for name in snapshot(tmp_path / "out.work"))


def test_a_planted_value_reaches_only_the_private_diagnostics(tmp_path):
    """In a process of its own, so that all that the workers print is seen too."""
    source = write_input(tmp_path / "in", with_row("persons", CENRACE="Wombat")(village()))
    done = das_process("check", f"input.path={source}", "output.path=out", "engine=local", cwd=tmp_path)
    assert done.returncode == 2
    assert "Wombat" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert str(tmp_path / "out.work/diagnostics") in done.stderr
    assert "Wombat" in (tmp_path / "out.work/diagnostics/rows.csv").read_text()
    assert (tmp_path / "out.work").stat().st_mode & 0o777 == 0o700
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.work"]


def test_a_ragged_csv_row_is_not_quoted(tmp_path, capfd):
    source = write_input(tmp_path / "in", village(), "csv")
    with (source / "persons.csv").open("a") as file:
        file.write("44,Wombat\n")
    assert das("run", input=source, output=tmp_path / "out") == 2
    said = "".join(capfd.readouterr())
    assert "more or fewer cells" in said
    assert "Wombat" not in said


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget.roh=1", "Did you mean budget.rho?"),
        ("budget.rho=-1", "above 0"),
        ("budget.epsilon=1", "takes budget.rho"),
        ("budget.mechanism=geometric", "Set budget.epsilon"),
        ("product=pl94_person", "Did you mean pl94_persons?"),
        ("estimator=best", "Choose from"),
        ("noise.test_seed=x", "not a number"),
        ("rho", "key=value"),
        ("work.path={out}/work", "overlap"),
        ("input.path={out}-none", "Check input.path"),
    ],
)
def test_a_bad_key_is_refused(nation, tmp_path, capsys, override, message):
    out = tmp_path / "out"
    assert das("run", f"input.path={nation}", f"output.path={out}", override.format(out=out)) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_never_overwritten(nation, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    assert das("run", input=nation, output=tmp_path / "out") == 2
    assert das("run", input=nation, output=tmp_path / "new", work=tmp_path / "out") == 2
    assert das("synth", output=tmp_path / "out") == 2
    assert snapshot(tmp_path) == before


def test_check_draws_no_noise_and_leaves_nothing(nation, tmp_path):
    assert das("check", input=nation, output=tmp_path / "out") == 0
    assert not list(tmp_path.iterdir())
