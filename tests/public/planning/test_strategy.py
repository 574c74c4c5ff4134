import itertools

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import das, geoid, read, write_input

from das import api


def test_the_chosen_plan_beats_the_production_plan_and_detailed_only():
    errors = api.strategy("workload.tables=P1,P2,P3,P4,P5")["overall"]
    assert errors["chosen"] < errors["current"] < errors["detailed only"]


@pytest.mark.parametrize("budget", [{"rho": 1}, {"mechanism": "geometric", "epsilon": 1}])
def test_the_closed_form_is_the_exact_pass_on_a_regular_tree(tmp_path, budget):
    product = {
        "name": "regular",
        "geography": {"columns": ["S", "T"], "levels": {"root": 0, "s": "S", "t": "T"}},
        "attributes": {"a": {"column": "A", "codes": "0..3"}, "b": {"column": "B", "codes": "0..2"}},
        "recodes": {"half": {"of": "a", "groups": {"low": "0..1", "high": "2..3"}}},
        "exact_totals": "s",
        "budget": budget
        | {"geolevels": dict.fromkeys(("root", "s", "t"), "1/3"), "queries": {"detailed": "1/2", "b": "1/2"}},
    }
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(product, sort_keys=False))
    areas = pd.DataFrame(itertools.product("xy", "abc"), columns=["S", "T"])
    source = write_input(tmp_path / "in", {"geography": areas, "persons": areas.assign(A="1", B="2")})
    assert das("measure", product=tmp_path / "p.yaml", input=source, output=tmp_path / "nmf") == 0
    keys = f"product={tmp_path}/p.yaml", "workload.tables=half*b:3,a", "workload.geolevels=s,t:2"
    regular, exact = api.strategy(*keys, "workload.areas=1,2,6"), api.strategy(*keys, f"release={tmp_path}/nmf")
    for plan in ("current", "detailed only"):  # the two searches allow differently for only children
        assert regular["overall"][plan] == pytest.approx(exact["overall"][plan])
    assert exact["overall"]["chosen"] < min(exact["overall"]["current"], exact["overall"]["detailed only"])


def test_predicted_errors_match_simulation(nation, release, tmp_path):
    """Each ratio rests on 18,000 or more cells, so chance moves it by about 0.6%: a false alarm is below 1e-9."""
    predicted = api.strategy(f"release={release}", "workload.tables=P1,P2", f"output.path={tmp_path}/plan.yaml")[
        "errors"
    ]
    assert das("measure", product=tmp_path / "plan.yaml", input=nation, output=tmp_path / "nmf") == 0
    persons, blocks = read(nation, "persons.parquet"), read(release, "public/spine.parquet").GEOID
    for table, cell in (("cenrace", 0), ("hispanic*cenrace", 63 * (persons.CENHISP == "2"))):
        api.query(
            f"release={tmp_path}/nmf", "geolevel=block", f"query={table}", f"output.path={tmp_path}/{len(table)}.csv"
        )
        rows = pd.read_csv(tmp_path / f"{len(table)}.csv", dtype={"area": str})
        errors = rows[rows.area.isin(blocks)].estimate.to_numpy().reshape(len(blocks), -1).copy()
        np.subtract.at(errors, (blocks.searchsorted(geoid(persons)), cell + persons.CENRACE.astype(int) - 1), 1)
        assert errors.size >= 18_000
        assert np.sqrt((errors**2).mean()) == pytest.approx(predicted["block"][table]["chosen"], rel=0.05)
