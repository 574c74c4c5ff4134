"""Reports, baselines and sweeps."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import PERSON, das, geoid, in_order, read, village, write_input

from das import api

HOSTILE = "<img src=x onerror=alert(1)>$a$"


def evaluated(source, releases, output, *more):
    metrics = api.evaluate(
        f"input.path={source}", f"release=[{','.join(map(str, releases))}]", f"output.path={output}", *more
    )
    return metrics["products"]["pl94_persons"]["releases"]


def test_the_figures_are_those_of_the_independent_check(real_data, tmp_path):
    source = real_data / "providence_2018"
    api.run(f"input.path={source}", f"output.path={tmp_path}/out", "spine=bureau2020", "spark.blocks_per_task=150")
    check = [sys.executable, real_data.parent / "tools/check_release.py", source, tmp_path / "out"]
    subprocess.run([*check, "--json", tmp_path / "check.json"], capture_output=True)
    found = evaluated(source, [tmp_path / "out"], tmp_path / "report")["out"]
    theirs = json.loads((tmp_path / "check.json").read_text())
    ours = [found["areas"][name.split()[0]]["tables"][name.split()[1]]["error_per_area"] for name in list(theirs)[:-3]]
    ours += [found["blocks"][name] for name in ("bias_under_10", "bias_largest_tenth", "bias_enclaves")]
    assert ours == pytest.approx(list(theirs.values()))


def test_the_metrics_match_pandas_and_the_noise_matches_das_query(nation, release, tmp_path):
    found = evaluated(nation, [release], tmp_path / "report")["persons"]["areas"]
    geography = read(nation, "geography.parquet").set_index("GEOID")
    truth, ours = (
        rows.assign(block=geoid(rows)) for rows in (read(nation, "persons.parquet"), read(release, "microdata"))
    )
    blocks = read(release, "public/spine.parquet").GEOID
    t, p = (rows[rows.CENRACE == "02"].block.value_counts().reindex(blocks, fill_value=0) for rows in (truth, ours))
    d, relative = p - t, ((p - t) / t)[t > 0]
    expected = {
        "mae": d.abs().mean(),
        "rmse": np.sqrt((d**2).mean()),
        "bias": d.mean(),
        "outliers": (relative.abs() > 0.1).sum(),
    }
    expected["mape"] = 100 * relative.abs().sum() / len(t)
    assert {key: found["block"]["groups"]["Black or African American alone"][key] for key in expected} == pytest.approx(
        expected
    )
    for name, keys in (("block", ["geolevel=block"]), ("SLDL", ["areas.column=SLDL", "areas.within=state"])):
        api.query(f"release={release}", f"output.path={tmp_path}/{name}.csv", *keys)
        estimates = pd.read_csv(tmp_path / f"{name}.csv", dtype={"area": str}).set_index("area").estimate
        area = {"block": lambda codes: codes, "SLDL": lambda codes: codes.str[:2] + "-" + codes.map(geography.SLDL)}[
            name
        ]
        noise = estimates.sub(area(truth.block).value_counts(), fill_value=0)[area(blocks).unique()]
        assert found[name]["sources"]["noise"]["rmse"] == pytest.approx(np.sqrt((noise**2).mean()), abs=1e-4)
    assert sorted(path.name for path in (tmp_path / "report").iterdir()) == ["metrics.json", "report.html"]


def test_a_report_is_confidential_self_contained_and_escaped(tmp_path, capsys):
    tables = village()
    tables["geography"]["PLACE"] = [HOSTILE, "b"] * 3
    for size in range(1, 45):  # enough blocks for every plot
        place = dict(zip(PERSON, ["44", "003", "020100", f"{2000 + size}"]))
        more = {"persons": tables["persons"][: size % 12], "units": tables["units"][:1]}
        tables |= {name: pd.concat([tables[name], rows.assign(**place)]) for name, rows in more.items()}
        tables["geography"].loc[100 + size] = ["".join(place.values()), "b"]
    source, report = write_input(tmp_path / "in", tables), tmp_path / "report/report.html"
    api.run(f"input.path={source}", f"output.path={tmp_path}/out", "noise.test_seed=1", "budget.rho=0.1")
    assert das("evaluate", input=source, release=tmp_path / "out", output=tmp_path / "out/public/report") == 2
    assert "is a release" in capsys.readouterr().err
    for left_by_a_kill in ("_UNFINISHED", "counts/truth"):
        (report.parent / left_by_a_kill).parent.mkdir(exist_ok=True)
        (report.parent / left_by_a_kill).touch()
    evaluated(source, [tmp_path / "out"], report.parent)
    assert not (report.parent / "counts").exists()
    assert capsys.readouterr().out == f"The report is CONFIDENTIAL:\n{report}\n"
    assert report.parent.stat().st_mode & 0o077 == 0
    page = report.read_text()
    assert "CONFIDENTIAL" in page and "&lt;img src=x" in page and HOSTILE not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        pytest.skip("there is no Chromium to open it in")
    # The probe reads the page from outside, since the page itself may run no script.
    (tmp_path / "probe.html").write_text(
        """<iframe src="report/report.html" onload="document.title = [...this.contentDocument.images]
        .map(image => image.naturalWidth > 0).join()"></iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files" + " --no-sandbox" * (os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}/profile", "--host-resolver-rules=MAP * ~NOTFOUND"]
    shown = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=90
    )
    assert b"<title>true,true,true</title>" in shown.stdout


def test_another_input_is_refused(release, tmp_path):
    assert das("evaluate", input=write_input(tmp_path / "in", village()), release=release, output=tmp_path / "r") == 2
    assert not list(tmp_path.glob("r/*"))


def test_a_swap_moves_whole_households_and_keeps_the_totals(nation, tmp_path):
    tables = {name: read(nation, f"{name}.parquet") for name in ("persons", "units", "geography")}
    truth = tables["persons"]
    # Each household has one race, and the Hispanic ones have three members.
    truth["MAFID"] = geoid(truth) + (truth.groupby(geoid(truth)).cumcount() // 3).astype(str)
    truth["CENRACE"] = [f"{1 + number % 63:02d}" for number in pd.factorize(truth.MAFID)[0]]
    whole = truth.groupby("MAFID").MAFID.transform("size") == 3
    truth.loc[~whole, "CENHISP"], truth.loc[whole, "CENHISP"] = "1", "2"
    source = write_input(tmp_path / "in", tables)
    assert das("baseline", method="swap", swap_rate=0.5, input=source, output=tmp_path / "swap") == 0
    found = read(tmp_path, "swap/microdata")
    for kept in (PERSON[:6], ["TABBLKST", *PERSON[4:]]):
        assert in_order(found, kept).equals(in_order(truth, kept))
    assert (found[found.CENHISP == "2"].groupby([geoid(found), "CENRACE"]).size() % 3 == 0).all()
    stayed = pd.concat([rows.groupby(PERSON).size() for rows in (truth, found)], axis=1).fillna(0).min(axis=1).sum()
    assert 0.45 < stayed / len(truth) < 0.65
    assert das("verify", release=tmp_path / "swap") == 2


@pytest.mark.parametrize(("product", "table"), [("pl94_persons", "persons"), ("pl94_units", "units")])
def test_block_by_block_without_noise_is_the_input(tmp_path, product, table):
    source, rows = write_input(tmp_path / "in", village()), village()[table]
    assert (
        das("baseline", method="block_by_block", product=product, budget_rho=10**6, input=source, output=tmp_path / "b")
        == 0
    )
    assert in_order(read(tmp_path, "b/microdata"), list(rows)).equals(in_order(rows, list(rows)))


def test_a_sweep_finds_what_is_known(nation, tmp_path):
    keys = f"input.path={nation}", f"output.path={tmp_path}", "sweep.rho=0.1,10", "sweep.geolevel=county"
    keys += "sweep.estimators=topdown,block_by_block,swap", "sweep.table=cenrace", "sweep.repeats=1", "sweep.steps=1"
    assert das("sweep", *keys) == 2
    found = api.sweep(*keys, "input.public=true", "sweep.target=3")
    topdown, alone = ([point["mean"] for point in found["curves"][name]] for name in ("topdown", "block_by_block"))
    assert (
        len(topdown) == 3
        and topdown == sorted(topdown, reverse=True)
        and alone[-1] > topdown[-1]
        and alone[0] > 10 * topdown[0]
    )
    assert found["smallest_budget"]["topdown"] == (1 if topdown[1] <= 3 else 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "sweep.csv", "sweep.json"]
