"""A product whose names collide, or that is past a limit, is refused by its key."""

import pandas as pd
import pytest
import yaml
from helpers import das
from tiny import PRODUCT, write_product

AGE, SEX = PRODUCT["attributes"].values()
WIDE = {"age": {"column": "AGE", "codes": "0..99999"}}
UNITS = {"records": {"table": "units", "kind": "home"}, "exact_totals": "town"}


def with_levels(middle, lowest):
    levels = {"nation": 0, middle: "REGION", lowest: "TOWN"}
    return {
        "geography": PRODUCT["geography"] | {"levels": levels},
        "budget": PRODUCT["budget"] | {"geolevels": dict.fromkeys(levels, "1/3")},
    }


REFUSED = {
    "attributes.age.also: the column TOWN": {"attributes": {"age": AGE | {"also": {"town": [1, 2, 3]}}}},
    "attributes.age.also: a column COUNT": {"attributes": {"age": AGE | {"also": {"Count": [1, 2, 3]}}}},
    "units: the column REGION": UNITS | {"units": {"home": {"where": {"KIND": 1}, "also": {"REGION": "x"}}}},
    "units: the column TOWN": UNITS | {"units": {"home": {"where": {"TOWN": 1}}}},
    "would replace the units' own": UNITS
    | {"units": {"home": {"where": {"KIND": 1}}}, "attributes": {"age": AGE | {"also": {"KIND": [1, 2, 3]}}}},
    "levels: town is there twice": with_levels("town", "Town"),
    "levels: a name has over 200": with_levels("region", "t" * 250),
    "attributes.x: the product has over 300,000 codes": {
        "attributes": {"x": {"levels": {"low": {"A": "0..49999", "B": "0..9999"}}}}
    },
    "attributes.age: the product has over": {"attributes": {"age": {"column": "A", "codes": ["0..99999"] * 900}}},
    "units.home: the product has over": {"units": {"home": {"where": {"A": "0..49999", "B": "0..9999"}}}},
    "structural_zeros[0]: the product's recodes and rules": {
        "attributes": WIDE,
        "structural_zeros": [{"age": ["1..99999"] * 9000}],
    },
    "recodes: there are over 200": {
        "attributes": WIDE,
        "recodes": {f"r{n}": {"of": "age", "starts": [0]} for n in range(999)},
    },
    "attributes: there are over 32": {"attributes": {f"a{n}": {"column": f"A{n}", "codes": [1]} for n in range(70)}},
    "bins[2]: 1e999 is out of range": {"attributes": {"age": {"column": "AGE", "bins": [0, 10, "1e999"]}}},
    "budget.delta: 1e-400 is out of range": {"budget": PRODUCT["budget"] | {"delta": "1e-400"}},
    "this number is too long": {"budget": PRODUCT["budget"] | {"rho": "1" * 5000}},
    "budget.geolevels: the shares are too fine": {
        "budget": PRODUCT["budget"] | {"geolevels": {"nation": "1e-200", "region": "1/2", "town": "0.4" + "9" * 199}}
    },
    "over a trillion": {
        "budget": PRODUCT["budget"] | {"geolevels": {"nation": "1e-90", "region": "1/2", "town": "0.4" + "9" * 89}}
    },
}
ALIASES = "".join(f"\n  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
UNREADABLE = {
    "too large, with its aliases": f"title:\n  - &a0 [x]{ALIASES}\n? *a12\n: 1",
    "nested more than 30 deep": "title: " + "[" * 600 + "]" * 600,
    "a key must be a single word": "? [a, b]\n: 1",
    "recursive": "title: &a [*a]",
    "over the limit of 2,000,000 bytes": "title: " + "x" * 2_000_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_product_is_refused_by_its_key(tmp_path, capsys, message):
    assert das("budget", product=write_product(tmp_path / "p.yaml", **REFUSED[message])) == 2
    assert message.lower() in capsys.readouterr().err.lower()


@pytest.mark.parametrize("message", UNREADABLE)
def test_a_file_is_refused_before_it_is_built(tmp_path, capsys, message):
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(PRODUCT) + UNREADABLE[message])
    assert das("budget", product=tmp_path / "p.yaml") == 2
    assert message in capsys.readouterr().err


def test_a_long_recode_of_a_wide_attribute_is_read(tmp_path):
    groups = {f"g{n}": f"{n}..{n + 9}" for n in range(0, 20_000, 10)}
    sections = {
        "attributes": {"age": {"column": "AGE", "codes": "0..19999"}},
        "recodes": {"r": {"of": "age", "groups": groups}},
    }
    assert das("budget", product=write_product(tmp_path / "p.yaml", **sections)) == 0


@pytest.mark.parametrize("name", ["use", "std_error"])
def test_an_attribute_keeps_its_labels_beside_a_column_of_ours(tiny, name):
    write_product(tiny.product, attributes={"age": AGE, name: SEX | {"labels": ["m", "f"]}})
    asked, made = {"query": name, "geolevel": "nation"}, tiny.folder / "made"
    assert tiny.das("run", noise_test_seed=1) == 0
    assert das("query", release=tiny.out, output=made / "query.csv", **asked) == 0
    assert das("tabulate", release=tiny.out, output=made / "tables", **asked) == 0
    assert tiny.das("special-tab", budget_rho=1, noise_test_seed=1, output=made / "special.csv", **asked) == 0
    assert [pd.read_csv(file)[name].tolist() for file in made.rglob("*.csv")] == [["m", "f"]] * 3
    assert f"{name}_" in pd.read_csv(made / "query.csv")


def test_two_tables_are_not_written_under_one_name(tiny, capsys):
    write_product(tiny.product, recodes={"age_by_sex": {"of": "age", "starts": [0, 1]}})
    assert tiny.das("run") == 0
    assert das("tabulate", release=tiny.out, query="age*sex,age_by_sex", output=tiny.folder / "t") == 2
    assert "would both be written as" in capsys.readouterr().err
