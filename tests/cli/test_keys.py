"""The keys' declarations, the help that is made from them, and how values are read."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest
from helpers import ROOT, das
from hydra import compose, initialize
from omegaconf import OmegaConf

from das import api
from das.cli import main
from das.cli.declaring import key, keys_of
from das.cli.keys import COMMANDS, BudgetKeys, ImportKeys, RunKeys, StrategyKeys, SynthKeys, TabulateKeys
from das.cli.parsing import parse, stored
from das.cli.usage import usage
from das.engine import choice
from das.errors import BadInput

RELEASED = json.loads((ROOT / "tests/frozen/version1.json").read_text())["keys"]
FOLDERS = "input.path=IN", "output.path=OUT"
REAL_DEFAULT_ENGINE = choice._default


def modules_loaded_by(*arguments):
    program = "import sys; from das.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_lists_every_key_with_the_default_that_hydra_holds(name, capsys):
    assert main([name, "--help"]) == 0
    lines = dict(re.findall(r"^  (\S+) +(.*)$", capsys.readouterr().out.partition("example:")[0], re.MULTILINE))
    keys = keys_of(COMMANDS[name].config)
    assert list(lines) == list(keys)
    for each in keys.values():
        default = OmegaConf.select(stored(COMMANDS[name].config), each.path, default="required")
        if default == "required":
            assert lines[each.name].endswith("(required)")
        elif default:
            assert lines[each.name].endswith(f"(default: {default})")


def test_a_new_field_is_in_the_help_with_no_other_change():
    @dataclass
    class Painted(SynthKeys):
        """Paint an input."""

        colour: str = key("of the houses", "red")
        seed: int = key("of the paint", 7)

    text = usage(replace(COMMANDS["synth"], config=Painted))
    assert text.startswith("das synth: paint an input\n")
    assert re.search(r"colour +of the houses \(default: red\)", text)
    assert re.search(r"seed +of the paint \(default: 7\)", text)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_released_key_is_still_taken_and_so_is_the_example(name):
    config = COMMANDS[name].config
    example = [override.replace("'", "") for override in COMMANDS[name].example.split()]
    parse(config, example)
    required = [f"{each.name}=X" for each in keys_of(config).values() if each.is_required]
    words = {"spine": "optimized", "profile": "production", "format": "json", "budget.delta": "1e-9"}
    words |= dict.fromkeys(("input.public", "source.infer_units"), "true") | {"audit.runs": "200", "lock.seconds": "9"}
    words |= {"audit.coverage": "1/2", "swap.rate": "1/2"}
    for released in RELEASED.get(name, []):
        assert parse(config, [*required, f"{released}={words.get(released, '2')}"]) != parse(config, required)


def test_every_command_but_the_ledger_takes_an_engine():
    assert [name for name, command in COMMANDS.items() if "engine" not in keys_of(command.config)] == ["ledger"]


@pytest.mark.parametrize("text", ["06", "0.10", "a,b=c", "[a]", "a b", "${product}", "???", "a\\b\\", "'", "true", "é"])
def test_a_value_stays_as_it_was_typed(text):
    assert parse(RunKeys, [*FOLDERS, f"work.path={text}"]).work.path == text
    assert parse(RunKeys, [*FOLDERS, f'+work.path="{text}"']).work.path == text


def test_numbers_are_exact_and_the_last_value_counts():
    keys = parse(RunKeys, [*FOLDERS, "budget.rho=x", "budget.rho=0.1", "noise.test_seed=-1_000", "work.path=null"])
    assert (keys.budget.rho, keys.noise.test_seed, keys.work.path) == ("1/10", -1000, None)
    assert parse(RunKeys, FOLDERS).budget.rho is None


def test_lists():
    def releases(text):
        return parse(TabulateKeys, [f"release={text}", "output.path=OUT"]).release

    assert (releases("[A, 'B']"), releases("A,B"), releases("'[A]'")) == (("A", "B"), ("A,B",), ("[A]",))
    for text in ("A,B", "[A,B]"):
        assert parse(BudgetKeys, ["spine=optimized", f"spine.follow={text}"]).spine.follow == ("A", "B")
    keys = parse(ImportKeys, ["source.format=F", "source.path=P", "output.path=OUT", "source.states=06,44,06"])
    assert keys.source.states == ("06", "44")
    workload = parse(StrategyKeys, ["workload.tables=P1,total:4", "workload.areas=1,5,5"]).workload
    assert (workload.tables, workload.areas) == ({"P1": 1, "total": 4}, (1, 5, 5))


@pytest.mark.parametrize(("text", "columns"), [("", ()), ("none", ()), ("null", None), ("A,B", ("A", "B"))])
def test_an_empty_list_of_columns_to_publish_is_not_the_default(text, columns):
    assert parse(RunKeys, [*FOLDERS, f"geography.publish={text}"]).geography.publish == columns


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget.roh=1", "`das run` has no key budget.roh. Did you mean budget.rho?"),
        ("spine.name=optimized", "has no key spine.name"),
        ("verbose", "'verbose' is not of the form key=value"),
        ("input.path=", "input.path is required"),
        ("product=", "product is required"),
        ("profile=", "profile: '' is not allowed"),
        ("spine=optimised", "Did you mean optimized?"),
        ("engine=lokal", "Did you mean local?"),
        ("local.workers=0", "from 1 to 1,024"),
        ("budget.rho=0", "budget.rho: 0 is not allowed"),
        ("work.path=${a", "Check their quotes"),
    ],
)
def test_a_bad_override_is_refused_with_its_remedy(override, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        api.run(*FOLDERS, override)


def test_a_program_that_uses_hydra_is_not_disturbed():
    with initialize(version_base="1.3"):
        assert api.budget("budget.rho=1/2")["rho_exact"] == "1/2"
        assert compose("das_budget", ["product=pl94_units"]).product == "pl94_units"
        assert parse(BudgetKeys, []).product == "pl94_persons"


def test_the_help_loads_nothing_heavy():
    assert not modules_loaded_by("run", "--help") & {"numpy", "pyarrow", "hydra", "omegaconf", "pyspark"}


def test_a_run_loads_no_other_command(tiny):
    keys = f"input.path={tiny.source}", f"output.path={tiny.out}", f"product={tiny.product}"
    loaded = modules_loaded_by("run", *keys, "engine=local", "local.workers=1")
    others = {"das.confidential.studies", "das.confidential.ingest.formats", "das.public.publish", "das.synth"}
    assert not loaded & (others | {"matplotlib", "boto3", "pyspark"})


def test_no_java_is_told_once_and_only_where_there_may_be_tasks(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(choice, "_default", REAL_DEFAULT_ENGINE)
    monkeypatch.setattr(choice, "has_session", lambda: False)
    monkeypatch.setattr(choice, "java_fault", lambda: "There is no Java")
    assert das("budget") == das("audit", audit_tests="privacy_loss", audit_runs=100) == 0
    assert "Java" not in capsys.readouterr().err
    digest = api.budget()["plan_sha256"]
    runs = [{"name": name, "product": "pl94_persons", "plan.digest": digest} for name in ("first", "second")]
    folders = {name: str(tmp_path / name) for name in ("inputs", "releases", "work", "ledger")}
    (tmp_path / "schedule.yaml").write_text(json.dumps(folders | {"runs": runs}))
    assert das("scheduled", schedule_path=tmp_path / "schedule.yaml") == 0
    assert capsys.readouterr().err.count("There is no Java") == 1
    assert das("scheduled", schedule_path=tmp_path / "schedule.yaml", engine="local") == 0
    assert "Java" not in capsys.readouterr().err
