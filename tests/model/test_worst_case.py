"""Each figure that is stated, against every pair of neighbours and the scales in the NMF itself."""

import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import das, read, write_input
from tiny import write_product

from das import api
from das.model.budget import epsilon_of
from das.model.figures import digits_up, up

LEVELS = ["nation", "state", "tract", "group", "block"]
CELLS = list(itertools.product(range(3), range(2)))
ANSWERS = {
    "total": lambda age, sex: 0,
    "adult": lambda age, sex: age > 0,
    "sex": lambda age, sex: sex,
    "detailed": lambda age, sex: (age, sex),
}


def random_census(rng):
    """A tree in which about half of the areas are only children, and a third of the blocks are tribal."""

    def shares(count):
        weights = rng.integers(1, 30, count)
        return [f"{weight}/{weights.sum()}" for weight in weights]

    geoids = [""]
    for _ in LEVELS[1:]:
        geoids = [f"{above}{n}" for above in geoids for n in range(1, rng.choice([2, 2, 3, 4]))]
    geoids = sorted(rng.permutation(geoids)[:12])
    product = {
        "name": "random",
        "geography": {"columns": {"ID": 4}, "levels": {name: digits for digits, name in enumerate(LEVELS)}},
        "attributes": {"age": {"column": "AGE", "codes": "0..2"}, "sex": {"column": "SEX", "codes": "0..1"}},
        "recodes": {"adult": {"of": "age", "starts": [0, 1]}},
        "exact_totals": [None, "nation", "state", "state", "block"][rng.integers(5)],
        "budget": {
            **({"rho": "7/3"} if rng.random() < 0.7 else {"mechanism": "geometric", "epsilon": "7/3"}),
            "geolevels": dict(zip(LEVELS, shares(len(LEVELS)))),
            "queries": dict(zip(ANSWERS, map(list, zip(*(shares(len(ANSWERS)) for _ in LEVELS))))),
        },
    }
    geography = pd.DataFrame({"ID": geoids})
    geography["AIANHH"] = rng.choice(["0100", "9999", "9999"], len(geoids))
    geography["PLACE"] = rng.choice(["70000", "80000"], len(geoids))
    return product, geography


def loss_between(release):
    """A function from two records, each a block and a cell, to the rho or epsilon that the NMF's rows spend on them."""
    rows, spine = read(release, "nmf"), read(release, "public/spine.parquet").set_index("GEOID")
    scales = {(row.geolevel, row.geocode, row.query): Fraction(row.scale) for row in rows.itertuples()}
    per_answer = Fraction(1, 2) if rows.mechanism[0] == "discrete_gaussian" else 1
    counted_in = {
        (block, cell): {
            (level, path[level], query, answer(*cell)) for level in LEVELS for query, answer in ANSWERS.items()
        }
        for block, path in spine.iterrows()
        for cell in CELLS
    }
    # Whole numbers of one small unit add up far faster than fractions do.
    unit = Fraction(1, math.lcm(*((per_answer / scale).denominator for scale in scales.values())))
    units = {measured: int(per_answer / scale / unit) for measured, scale in scales.items()}
    return lambda a, b: unit * sum(units.get(at[:3], 0) for at in counted_in[a] ^ counted_in[b])


@pytest.mark.parametrize("spine", ["standard", "optimized", "bureau2020"])
@pytest.mark.parametrize("seed", range(12))
def test_each_figure_is_that_of_the_worst_pair_of_neighbours(tmp_path, capsys, seed, spine):
    product, geography = random_census(np.random.default_rng(seed))
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(product, sort_keys=False))
    source = write_input(tmp_path / "in", {"geography": geography, "persons": geography.assign(AGE=1, SEX=0)}, "csv")
    plan, places = (
        (f"product={tmp_path}/p.yaml", f"spine={spine}"),
        (f"input.path={source}", f"output.path={tmp_path}/out"),
    )
    api.check(*plan, *places)
    checked = capsys.readouterr().out
    api.run(*plan, *places, f"spark.blocks_per_task={1 + seed % 2 * 99}")
    loss, blocks = loss_between(tmp_path / "out"), list(geography.ID)
    exact = LEVELS.index(product["exact_totals"] or "nation")
    pairs = [
        (a, b) for a, b in itertools.combinations(itertools.product(blocks, CELLS), 2) if a[0][:exact] == b[0][:exact]
    ]
    worst = {
        "by_attribute": {
            name: max(loss(a, b) for a, b in pairs if a[0] == b[0] and a[1][1 - i] == b[1][1 - i])
            for i, name in enumerate(("age", "sex"))
        },
        "location_within": {
            name: max(losses)
            for digits, name in list(enumerate(LEVELS))[exact:]
            if (losses := [loss(a, b) for a, b in pairs if a[1] == b[1] and a[0][:digits] == b[0][:digits]])
        },
    }
    assert max(loss(a, b) for a, b in pairs) <= Fraction(7, 3)

    stated, in_advance = api.budget(f"release={tmp_path}/out"), api.budget(*plan)
    page = (tmp_path / "out/certificate.html").read_text()
    for kind, losses in worst.items():
        assert {name: Fraction(each["share"]) * Fraction(7, 3) for name, each in stated[kind].items()} == losses
        for name, spent in losses.items():
            epsilon = epsilon_of(spent, Fraction(1, 10**10)) if "rho" in product["budget"] else float(spent)
            printed = re.search(rf"<tr><td>{name}</td>(<td[^/]*/?\d*</td>){{2}}<td class=\"n\">([\d.]+)<", page)[2]
            assert epsilon <= float(printed) < epsilon + 0.01 and f"{name} {printed}" in checked
            assert in_advance[kind][name]["epsilon"] >= epsilon
    assert list(in_advance["location_within"]) == LEVELS[exact:-1]


def test_without_a_geography_the_figure_for_an_attribute_is_that_of_the_worst_tree():
    found = api.budget()
    levels = list(found["geolevels"].values())
    on_race = [
        sum(Fraction(q["share"]) for name, q in at["queries"].items() if "cenrace" in name or name == "detailed")
        for at in levels
    ]
    spends = []
    for is_only_child in itertools.product((False, True), repeat=len(levels) - 1):
        measured_at = itertools.accumulate((0 if only else n for n, only in enumerate((False, *is_only_child))), max)
        spends.append(sum(Fraction(level["share"]) * on_race[at] for level, at in zip(levels, measured_at)))
    assert Fraction(found["by_attribute"]["cenrace"]["share"]) == max(spends)


def test_the_real_figures_that_were_once_too_low(real_data, tmp_path, capsys):
    assert das("check", input=real_data / "perry_al_2010ppmf", output=tmp_path / "out") == 0
    assert re.search(r"cenrace 14\.9[67]", capsys.readouterr().out)
    assert das("check", input=real_data / "alaska_2000", output=tmp_path / "out", spine="bureau2020") == 0
    assert re.search(r"block_group 16\.(89|90)", capsys.readouterr().out)


def test_no_figure_is_stated_for_a_move_that_the_invariants_forbid(capsys):
    assert api.budget("product=pl94_units")["location_within"] == {}
    said = capsys.readouterr().out
    assert "move within" not in said and "given release" not in said and "one housing unit" in said
    for product in ("pl94_persons", "dhc_persons"):
        assert list(api.budget(f"product={product}")["location_within"]) == ["state", "county", "tract", "block_group"]
    assert "given release of pl94_persons" in capsys.readouterr().out


def test_figures_are_rounded_up(capsys):
    assert [up(17.141), up(0.1 * 11, 1), up(1.1), up(1234.2, 0)] == ["17.15", "1.1", "1.10", "1,235"]
    assert [digits_up(Fraction(1, 3)), digits_up(1e-10), digits_up(Fraction(1, 5))] == ["0.333334", "1e-10", "0.2"]
    api.budget()
    assert "rho = 2.55623 (zCDP), so epsilon = 17.15 at" in capsys.readouterr().out


def test_a_counted_unit_cannot_move_even_without_exact_totals(tmp_path):
    units = {"units": {"home": {"where": {"KIND": 1}}}, "records": {"table": "units", "kind": "home"}}
    found = api.budget(f"product={write_product(tmp_path / 'homes.yaml', **units)}")
    assert found["location_within"] == {} and "but not its town" in found["neighbours"]
