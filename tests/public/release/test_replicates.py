"""`das replicate`, and the margins that its replicates give the official counts."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import das, read, snapshot
from scipy import stats
from small_census import BLOCKS, Census
from tiny import Tiny, tables, write_product

from das import BadInput, DasWarning, open_release, protect
from das.public.estimate import basis
from das.public.release import replicating

COUNT = 4
pytestmark = pytest.mark.filterwarnings("ignore:With fewer than 10 replicates")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A charged release whose input is gone, with its replicates."""
    tiny = Tiny(tmp_path_factory.mktemp("replicated"))
    assert tiny.das("run") == 0
    shutil.rmtree(tiny.source)
    tiny.before, tiny.replicates = snapshot(tiny.folder), tiny.folder / "replicates"
    assert das("replicate", release=tiny.out, output=tiny.replicates, count=COUNT) == 0
    return tiny


def simulated(folder, number, kind):
    return read(folder, f"replicate-{number:03d}/{kind}").astype({"geocode": str})


def errors(folder, figure, count=COUNT):
    """Each replicate's errors in a figure of the rows of block counts, straight from the files."""
    gaps = [
        figure(simulated(folder, number, "rerun")).sub(figure(simulated(folder, number, "start")), fill_value=0)
        for number in range(1, count + 1)
    ]
    return pd.concat(gaps, axis=1).sort_index()


def margins_of(gaps):
    return (stats.t.ppf(0.95, gaps.count(axis=1)) * np.sqrt((gaps**2).mean(axis=1))).to_numpy()


def test_replicates_need_no_input_spend_nothing_and_change_nothing_else(made):
    after = {name: data for name, data in snapshot(made.folder).items() if "replicates" not in str(name)}
    assert after == made.before and len(made.charges()) == 1
    assert not list(made.folder.glob("*.staging"))
    starts = [simulated(made.replicates, number, "start") for number in range(1, COUNT + 1)]
    assert {rows["count"].sum() for rows in starts} == {150} and not starts[0].equals(starts[1])
    assert starts[0]["not a release"].str.startswith("simulations").all()


@pytest.mark.parametrize("command", ["verify", "tabulate", "query", "estimate", "replicate", "export"])
def test_replicates_cannot_be_taken_for_a_release(made, tmp_path, capsys, command):
    keys = {"query": {"geolevel": "town"}, "export": {"format": "ppmf"}}.get(command, {})
    if command != "verify":
        keys["output"] = tmp_path / "out"
    assert das(command, release=made.replicates, **keys) == 2
    assert "simulations and not a release" in capsys.readouterr().err


def test_a_tables_margins_are_t_times_the_root_mean_square_of_the_replicates_errors(made, tmp_path):
    keys = {"query": "age", "geolevel": "town", "replicates": made.replicates}
    assert das("tabulate", release=made.out, output=tmp_path / "t", **keys) == 0
    found = pd.read_csv(tmp_path / "t/town/tiny.age.csv")
    assert list(found.columns) == ["area", "age", "count", "lower", "upper"]
    gaps = errors(made.replicates, lambda rows: rows.groupby(["geocode", "age"])["count"].sum())
    margins = np.floor(margins_of(gaps.reindex(pd.MultiIndex.from_frame(found[["area", "age"]])).fillna(0)))
    assert (found.upper == found["count"] + margins).all() and margins.any()
    assert (found.lower == np.maximum(found["count"] - margins, 0)).all()
    assert "90% intervals, from 4 replicates" in (tmp_path / "t/README.txt").read_text()
    in_python = open_release(made.out).table("age", geolevel="town", replicates=made.replicates)
    assert in_python[["lower", "upper"]].equals(found[["lower", "upper"]])


def test_shares_and_differences_off_the_spine_have_margins_and_an_invariant_has_none(made):
    release = open_release(made.out)
    towns = release.table(geolevel="town").area
    plan = dict(zip(towns, "xyxyx"))

    def sums(rows, chosen):
        return rows["count"].where(chosen, 0).groupby(rows.geocode.map(plan)).sum()

    found = release.table(cells="sex=2", over="all", areas=plan, replicates=made.replicates)
    margins = margins_of(errors(made.replicates, lambda rows: sums(rows, rows.sex == 1) / sums(rows, rows.sex >= 0)))
    assert found.upper.to_numpy() == pytest.approx(np.minimum(found.share + margins, 1))
    found = release.table(cells="sex=2", minus="sex=1", areas=plan, replicates=made.replicates)
    gaps = errors(made.replicates, lambda rows: sums(rows, rows.sex == 1) - sums(rows, rows.sex == 0))
    assert (found.lower == found["count"] - np.floor(margins_of(gaps))).all() and (found.lower < 0).all()
    assert release.table(replicates=made.replicates).iloc[0, 1:].tolist() == [150, 150, 150]


def test_a_stopped_run_goes_on_to_the_same_files_and_is_refused_until_then(made, tmp_path, monkeypatch, capsys):
    output, rerun, calls = tmp_path / "replicates", replicating.rerun, []

    def stopping(*arguments, **keys):
        calls.append(1)
        if len(calls) == 3:
            raise OSError("the disk is full")
        return rerun(*arguments, **keys)

    monkeypatch.setattr(replicating, "rerun", stopping)
    assert das("replicate", release=made.out, output=output, count=3) == 1
    assert das("tabulate", release=made.out, output=tmp_path / "t", replicates=output) == 2
    assert "only 2 of its 3 replicates" in capsys.readouterr().err
    assert das("status", release=output) == 2 and "holds 2 of 3 replicates" in capsys.readouterr().err
    assert das("replicate", release=made.out, output=output, count=3) == 0 and len(calls) == 4

    next(output.glob("replicate-001/rerun/*")).write_bytes(b"damaged")
    assert das("tabulate", release=made.out, output=tmp_path / "t", replicates=output) == 1
    assert "which mends it" in capsys.readouterr().err
    assert das("replicate", release=made.out, output=output, count=COUNT) == 0 and len(calls) == 6
    files = [json.loads((folder / "replicates.json").read_text()) for folder in (output, made.replicates)]
    assert files[0] == files[1] and files[0]["format_version"] == 1


def test_what_does_not_fit_is_refused(made, tmp_path, capsys):
    other = tmp_path / "other"
    assert das("estimate", release=made.out, output=other, estimator="topdown") == 0
    for command, keys, message in [
        ("tabulate", {"output": tmp_path / "t", "replicates": made.replicates}, "replicates of another release"),
        ("tabulate", {"output": tmp_path / "t", "replicates": tmp_path}, "has no replicates.json"),
        ("replicate", {"output": made.replicates}, "replicates of another release"),
        ("replicate", {"output": made.folder / "ledger"}, "holds other files"),
        ("replicate", {"output": other / "inside"}, "nothing may be added"),
        ("replicate", {"output": tmp_path / "r", "count": 1}, "count"),
        ("replicate", {"output": tmp_path / "r", "given_release": made.out}, "agrees with no earlier release"),
    ]:
        assert das(command, release=other, **keys) == 2
        assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other"]


def test_a_given_releases_noise_is_taken_in_or_said_to_be_left_out(tmp_path):
    release = Census(tmp_path, exact=None, spine="standard", has_given=True).release
    earlier = open_release(tmp_path / "earlier")
    with pytest.warns(DasWarning, match="leave out the noise in the small release"):
        alone = release.table(geolevel="block", replicates=release.replicate(tmp_path / "alone", count=2))
    assert (alone.lower == alone.upper).all()

    of_earlier = earlier.replicate(tmp_path / "of_earlier", count=2)
    with pytest.raises(BadInput, match="count=3"):
        release.replicate(tmp_path / "both", count=3, given=earlier, given_replicates=of_earlier)
    with pytest.raises(BadInput, match="is not the release"):
        release.replicate(tmp_path / "both", count=2, given=release, given_replicates=of_earlier)
    both = release.replicate(tmp_path / "both", count=2, given=earlier, given_replicates=of_earlier)
    found = release.table("race*adult", geolevel="block", replicates=both)
    assert found.equals(earlier.table("race*adult", geolevel="block", replicates=of_earlier))
    assert len(found) == 6 * len(BLOCKS) and (found.lower < found.upper).any()


def test_noise_that_is_left_out_further_back_in_a_chain_is_still_reported(tiny):
    releases = [None]
    for number in range(3):
        given = {"given": {"product": f"p{number - 1}", "agrees_on": ["age"]}, "exact_totals": None} if number else {}
        product = write_product(tiny.folder / f"{number}.yaml", name=f"p{number}", **given)
        output = tiny.folder / f"out{number}"
        releases.append(protect(input=tiny.source, product=product, output=output, given=releases[-1]))
    replicates = releases[2].replicate(tiny.folder / "r1", count=2)
    last = releases[3].replicate(tiny.folder / "r2", count=2, given=releases[2], given_replicates=replicates)
    with pytest.warns(DasWarning) as warned:
        releases[3].table("age", replicates=last)
    assert any("leave out the noise in the p0 release" in str(warning.message) for warning in warned)


def test_a_cross_that_only_the_detailed_query_measures_is_warned_of_past_exact_gls(made, monkeypatch):
    monkeypatch.setattr(basis, "MAX_ENTRIES", 0)
    release = open_release(made.out)
    with pytest.warns(DasWarning, match="No query but the most detailed measures age"):
        release.table("age", replicates=made.replicates)
    assert len(release.table("total", replicates=made.replicates).attrs["notes"]) == 1


@pytest.mark.parametrize(("estimator", "is_drawn"), [("bayes", False), ("gls", True)])
def test_a_stand_in_is_not_made_by_the_estimator_that_is_tried_on_it(tiny, estimator, is_drawn):
    """Above the lowest areas, a draw differs each time, and the estimates of GLS do not."""
    release = protect(input=tiny.source, product=tiny.product, output=tiny.out, estimator=estimator, test_seed=1)
    release.replicate(tiny.folder / "replicates", count=COUNT)
    starts = [simulated(tiny.folder / "replicates", number + 1, "start") for number in range(COUNT)]
    regions = {start.groupby([start.geocode.str[:4], "age", "sex"])["count"].sum().to_csv() for start in starts}
    assert (len(regions) > 1) == is_drawn


def test_the_published_tables_get_both_ends_of_every_cell(release, tmp_path):
    assert das("replicate", release=release, output=tmp_path / "r", count=2) == 0
    assert (
        das(
            "tabulate", release=release, output=tmp_path / "t", query="P2", geolevel="county", replicates=tmp_path / "r"
        )
        == 0
    )
    wide = pd.read_csv(tmp_path / "t/county/P2.csv")
    long = open_release(release).table("P2", geolevel="county", replicates=tmp_path / "r")
    for column, ending in (("count", ""), ("lower", "_lower"), ("upper", "_upper")):
        assert wide[[cell + ending for cell in long.cell.unique()]].to_numpy().ravel().tolist() == list(long[column])


@pytest.mark.long
@pytest.mark.parametrize("estimator", ["topdown", "gls", "bayes"])
def test_intervals_cover_the_truth_nine_times_in_ten(tiny, estimator):
    """Were the 600 figures independent, a right method would fail once in 10 million times.

    Were they worth only 300, it would fail once in 8,000.
    """
    truth = tables()["persons"].groupby(["TOWN", "AGE", "SEX"]).size().unstack(fill_value=0).to_numpy().ravel()
    covered = []
    for seed in range(20):
        output = tiny.folder / f"out{seed}"
        release = protect(input=tiny.source, product=tiny.product, output=output, estimator=estimator, test_seed=seed)
        found = release.table("age*sex", geolevel="town", replicates=release.replicate(f"{output}.replicates"))
        covered += list((found.lower <= truth) & (truth <= found.upper))
    assert 0.83 < np.mean(covered) < 0.98
