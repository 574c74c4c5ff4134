"""Products of overlapping groups, from the input to the tables."""

import inspect
import json
import shutil
from pathlib import Path

import languages
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from forging import forge, with_column
from helpers import das as command
from helpers import read, snapshot, values
from languages import speakers
from scipy import stats

import das
from benchmarks.group_truth import KEYS, groups_in, true_counts
from das import api
from das.confidential.measure import group_stages
from das.confidential.noise import mechanism
from das.confidential.studies.groups import CELLS, SIZES
from das.model.groups import choices
from das.model.groups.shares import Allowance
from das.model.product_yaml import parse_product
from das.public.release import group_solving
from das.store import group_areas
from das.store.group_nmf import answer_numbers

PRODUCTS = ("ddhc_a", "ddhc_b")
CHILDREN = {"state": "us", "county": "state", "tract": "county", "place": "state", "tribal_area": "us"}


def run(product, nation, output, *keys):
    api.run(
        f"product={product}", f"groups.path={nation}/groups", f"input.path={nation}", f"output.path={output}", *keys
    )
    return output


def all_counts(release):
    return pd.concat([read(release, "tables"), read(release, "subtotals")]).set_index(KEYS)


@pytest.fixture(scope="module")
def releases(nation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    run("ddhc_a", nation, folder / "ddhc_a", "noise.test_seed=1")
    run("ddhc_b", nation, folder / "ddhc_b", "noise.test_seed=2", f"given.release={folder}/ddhc_a")
    return folder


@pytest.fixture(scope="module")
def truth(nation):
    return {product: true_counts(product, nation, nation / "groups") for product in PRODUCTS}


def published_part(true, groups):
    """Leave out of the true counts the levels at which a group is not published."""
    level, group = true.index.get_level_values("geolevel"), groups.loc[true.index.get_level_values("group")]
    is_hidden = group.is_rare & ~level.isin(["us", "state"]) | (group.tier == "regional") & (level == "tribal_area")
    return true[~is_hidden.to_numpy()]


def assert_exact(product, release, true, lists):
    found, groups = all_counts(release), groups_in(lists)
    assert found["count"].equals(true.reindex(found.index, fill_value=0).rename("count"))
    totals = published_part(true, groups).xs("total", level="table", drop_level=False)
    assert totals.index.isin(found.index).all()
    # The tables are those that the Bureau's thresholds choose.
    chosen = read(release, "tables").query("table != 'T04002'").groupby(KEYS[:3]).table.min()
    totals = totals.droplevel(["table", "answer"])
    of_group, is_upper = groups.loc[totals.index.get_level_values("group")], totals.index.isin(["us", "state"], level=0)
    least = np.where(is_upper[:, None], [471, 971, 6971], [971, 4971, 19971])
    least[of_group.tier == "regional"] = 4971, 19971, 149971
    details = (totals.to_numpy()[:, None] >= least).sum(axis=1) * ~of_group.is_rare.to_numpy()
    names = ["total", "T02001", "T02002", "T02003"] if product == "ddhc_a" else ["total", "T03002", "T03003", "T03004"]
    assert chosen[totals.index].tolist() == [names[detail] for detail in details] and details.max() >= 2


@pytest.mark.parametrize("product", PRODUCTS)
def test_with_next_to_no_noise_the_tables_are_an_independent_count(product, nation, truth, tmp_path):
    assert_exact(product, run(product, nation, tmp_path / "out", "budget.rho=1e9"), truth[product], nation / "groups")


@pytest.mark.long
@pytest.mark.parametrize("product", PRODUCTS)
def test_so_they_are_with_the_bureaus_lists(product, real_data, tmp_path):
    source, lists = real_data / "rhode_island_households", real_data / "race_ethnicity_2020"
    release = das.protect(product=product, groups=lists, input=source, output=tmp_path / "out", rho=10**9)
    assert_exact(product, release.path, true_counts(product, source, lists), lists)


@pytest.mark.parametrize("product", PRODUCTS)
def test_the_counts_are_whole_and_agree(product, releases, nation):
    rows = all_counts(releases / product).reset_index()
    assert rows["count"].dtype.kind == "i" and rows["count"].min() == 0 and rows.std_error.min() > 0
    totals = rows[rows.table == "total"].set_index(KEYS[:3])["count"]
    sums = rows.groupby(KEYS[:4])["count"].sum()
    assert (sums.to_numpy() == totals[sums.index.droplevel("table")].to_numpy()).all()  # one total for every table

    counts = rows.set_index(KEYS)["count"]
    for level, above in CHILDREN.items():
        own = rows[rows.geolevel == level]
        parents = own.area.str[: {"us": 0, "state": 2, "county": 5}[above]].replace("", "US")
        sums = own.assign(geolevel=above, area=parents).groupby(KEYS)["count"].sum()
        assert len(sums) and (sums <= counts[sums.index]).all()
    by_level = totals.groupby(["geolevel", "group"]).sum()
    assert by_level["us"].equals(by_level["state"])

    names = das.open_release(releases / product).groups().set_index("group_name").group
    twins = {names[name]: names[f"{name} or in any combination"] for name in names.index if name.endswith(" alone")}
    alone = rows[rows.group.isin(twins)].replace({"group": twins}).set_index(KEYS)["count"]
    assert len(alone) and (alone <= counts[alone.index]).all()


@pytest.mark.parametrize("product", PRODUCTS)
def test_the_standard_errors_are_the_size_of_the_errors(product, releases, truth):
    """With over 1,000 counts, a spread of 1 is measured to within 0.03, so a false alarm is rarer than 1 in 1,000."""
    rows = read(releases / product, "tables").join(truth[product], on=KEYS).fillna({"true": 0})
    rows = rows[rows.true > 4 * rows.std_error]
    assert len(rows) > 1000 and 0.88 < ((rows["count"] - rows.true) / rows.std_error).std() < 1.1


def test_a_given_release_chooses_the_groups_and_their_tables(releases):
    persons, households = (read(releases / product, "tables").set_index(KEYS[:3]) for product in PRODUCTS)
    chosen = {"T02001": "T03002", "T02002": "T03003", "T02003": "T03004"}
    ours = households.table[households.table.isin(chosen.values())].groupby(KEYS[:3]).min()
    totals = persons["count"][persons.table == "total"]
    rare = das.open_release(releases / "ddhc_a").groups().query("rare").group
    states = totals["state"][~totals["state"].index.isin(rare, level="group")]
    assert set(states[states >= 4971].index) <= set(ours["state"].index) <= set(states[states >= 471].index)
    assert totals.index.isin(households.index).mean() > 0.9  # the rest came to no household at all


def test_neither_the_packs_nor_the_shards_nor_the_batches_change_the_noise(releases, nation, tmp_path, monkeypatch):
    monkeypatch.setattr(group_areas, "_BLOCKS_IN_SHARD", 250)
    monkeypatch.setattr(group_solving, "_NMF_BYTES_IN_BATCH", 20_000)
    other = run("ddhc_a", nation, tmp_path / "out", "noise.test_seed=1", "spark.blocks_per_task=200")
    assert len(list(other.glob("nmf/geolevel=tract/*"))) > 1 < len(list(other.glob("tables/us-*")))
    assert values(other, "nmf") == values(releases / "ddhc_a", "nmf")
    assert all_counts(other).sort_index().equals(all_counts(releases / "ddhc_a").sort_index())


def test_a_run_that_stops_between_levels_makes_the_same_choices_and_pays_once(nation, tmp_path, monkeypatch):
    account = f"ledger.path={tmp_path}/ledger", "dataset.id=census"
    api.ledger(*account, "ledger.cap_rho=10")
    measure_areas, out = group_stages.measure_areas, tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(OSError, match="ZeroDivisionError"):
        patch.setattr(group_stages, "measure_areas", lambda *given: 1 / (given[2].level - 4) and measure_areas(*given))
        run("ddhc_a", nation, out, *account)
    before = snapshot(out)
    assert f"groups.path={nation}/groups" in das.status(out).command
    shutil.rmtree(out / "nmf/geolevel=county")  # so that a choice must be made again, and the tracts' from it
    run("ddhc_a", nation, out, *account)
    assert before.items() <= snapshot(out).items() and not Path(f"{out}.work").exists()
    assert [entry["kind"] for entry in api.ledger(*account)["entries"]].count("charge") == 1
    assert command("verify", *account, release=out) == 0


@pytest.mark.parametrize("rule", [{"least_deviations": "2"}, {"thresholds": ["9", "900"]}], ids=["totals", "tables"])
def test_empty_groups_get_through_as_often_as_is_stated(tmp_path, rule):
    """Each bound has a false alarm of 1e-6."""
    towns = pd.DataFrame({"TOWN": range(3000), "STREET": "1", "PARISH": "0"})
    everyone = [speakers(town="0", languages=code, count=500) for code in "ab"]
    keys = languages.write(tmp_path, everyone, towns, languages.document(**rule))
    assert command("run", **keys) == 0
    chances = api.budget(f"product={keys['product']}")["geolevels"]["town"]["suppression"]
    rows = read(keys["output"], "nmf").query("geolevel == 'town' and query == 'first_total' and geocode != '0'")
    kept = np.bincount(np.concatenate(rows.answer.tolist()))
    low, high = stats.binom.interval(1 - 1e-6, 2 * 2999, chances["fine language alone"]["chance"])
    assert 0 < low <= kept[1] + kept[3] <= high
    expected = json.loads((keys["output"] / "manifest.json").read_text())["expected_empty_groups"]["town"]
    assert expected / 2 < kept.sum() <= stats.poisson.ppf(1 - 1e-6, expected) * 1.2  # twins come in pairs


def test_a_twin_that_is_dropped_has_had_no_say_in_a_table(tmp_path):
    """Alone, the group is too small in the nation for a table, though noise earns it one in many towns."""
    towns = pd.DataFrame({"TOWN": range(1000), "STREET": "1", "PARISH": "0"})
    persons = [speakers(town="0", languages="a", count=40), speakers(town="0", languages="ab", count=500)]
    thresholds = {tier: {"nation": [100, 200], "town": [3, 200], "parish": [3, 200]} for tier in ("fine", "broad")}
    assert command("run", **languages.write(tmp_path, persons, towns, languages.document(thresholds=thresholds))) == 0


def test_a_key_is_not_resumed_by_code_that_gives_its_groups_other_noise(monkeypatch):
    product = languages.product()
    before = mechanism.address_fingerprint.__wrapped__(product)
    with monkeypatch.context() as patch:
        patch.setattr(mechanism, "answer_numbers", lambda groups, size: answer_numbers(groups + 1, size))
        assert mechanism.address_fingerprint.__wrapped__(product) != before
    monkeypatch.setattr(Allowance, "cell_noise", property(lambda own: own.noise("total")))
    assert mechanism.address_fingerprint.__wrapped__(product) != before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("totals >= thresholds", "totals > thresholds"),
        ("np.minimum(details, context.above_details)", "details"),
        ("np.maximum(details[:, in_any], details[:, alone])", "details[:, in_any]"),
        ("context.above_totals >= allowances", "context.above_totals > allowances"),
        ("(totals >= allowances", "(totals > allowances"),
        ("+ whole) // (2 * whole)", ") // (2 * whole)"),
        ("first_totals if context.given_totals is None else context.given_totals", "first_totals"),
    ],
)
def test_a_key_is_not_resumed_by_code_that_chooses_in_another_way(monkeypatch, old, new):
    def fingerprint(source):
        rules = dict(vars(choices))
        exec(source, rules)
        monkeypatch.setattr(mechanism, "trial_choices", rules["trial_choices"])
        return mechanism.address_fingerprint.__wrapped__(languages.product())

    before, source = mechanism.address_fingerprint.__wrapped__(languages.product()), inspect.getsource(choices)
    assert fingerprint(source) == before != fingerprint(source.replace(old, new))


@pytest.mark.parametrize(("rho", "is_warned"), [("9.888", False), ("0.01", True)])
def test_a_budget_so_small_that_noise_earns_tables_is_warned_of(nation, rho, is_warned):
    found = api.budget("product=ddhc_a", f"groups.path={nation}/groups", f"budget.rho={rho}")
    assert ("Raise groups.thresholds" in found["suppression"]) == is_warned


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("tables/tract", lambda rows: with_column(rows, "count", pc.add(rows["count"], 500)), "does not add up"),
        ("tables/us", lambda rows: with_column(rows, "count", pc.negate(rows["count"])), "negative count"),
        ("tables/state", lambda rows: rows.slice(1), "for just the groups that were measured"),
        ("tables/tract", lambda rows: with_column(rows, "area", pa.repeat("99", len(rows))), "unknown area"),
        ("nmf/geolevel=tract/", lambda rows: with_column(rows, "scale", pa.repeat("1", len(rows))), "not the plan's"),
        ("nmf/geolevel=tract/", lambda rows: with_values(rows, lambda own: own * 0), "its noisy totals call for"),
        ("nmf/geolevel=state/", lambda rows: rows.slice(1), "malformed"),
    ],
)
def test_verify_finds_a_forgery(releases, tmp_path, capsys, name, change, fault):
    release = shutil.copytree(releases / "ddhc_a", tmp_path / "copy")
    forge(release, next(release.glob(f"{name}*")).relative_to(release).as_posix(), change)
    assert command("verify", release=release) == 1 and fault in capsys.readouterr().err


def with_values(rows, change):
    return with_column(rows, "value", pa.array([change(np.array(own, np.int32)) for own in rows["value"].to_pylist()]))


def test_a_run_whose_noise_is_missing_fails_its_own_verification(nation, tmp_path, monkeypatch):
    monkeypatch.setattr(group_stages, "measure_groups", lambda *given: given[-1])
    with pytest.raises(das.DasError, match="less noise than its scales state"):
        run("ddhc_a", nation, tmp_path / "out")


def test_the_tables_from_python_the_command_line_and_in_the_bureaus_layout(releases, truth, tmp_path):
    release = das.open_release(releases / "ddhc_a")
    rows = release.table("T02001", geolevel="state", group="White: made-up detailed group 1 alone*")
    assert list(rows) == ["area", "group", "group_name", "sex", "age_4", "count", "std_error", "lower", "upper"]
    assert rows.group.nunique() == 2 and rows.attrs["use"] and ".groups()" in repr(release)
    api.tabulate(f"release={release.path}", "geolevel=state", "group=White: made-up detailed group 1 alone*",
                 f"output.path={tmp_path}/tables")  # fmt: skip
    assert read(tmp_path, "tables/state/T02001.parquet").astype(str).equals(rows.astype(str))

    api.export(f"release=[{releases}/ddhc_a,{releases}/ddhc_b]", "format=ddhc", f"output.path={tmp_path}/bureau")
    files = {path.stem: pd.read_csv(path, sep="|", dtype=str) for path in (tmp_path / "bureau").glob("T*.txt")}
    assert all(set(rows.USE) <= {"das: NOT PRIVATE"} for rows in files.values()) and len(files) == 10
    ages = (
        files["T02002"].query("REGION_TYPE == 'USA'").set_index(["ITERATION_CODE", "SEX", "AGESTART", "AGEEND"]).COUNT
    )
    group = ages.index[0][0]
    ours = release.table("T02002", group=group).set_index(["sex", "age_9"])["count"]
    assert len(ages[group]) == 21 and ages[group, "2", "5", "17"] == str(ours["Female", "5 to 17"])
    assert (ages[group, "1", "*", "*"], ages[group, "*", "*", "*"]) == (str(ours["Male"].sum()), str(ours.sum()))
    types = files["T03004"].set_index(["REGION_TYPE", "REGION_ID", "ITERATION_CODE", "T3_DATA_CELL"]).COUNT
    types = types.astype(int).unstack()
    assert (types["0"] == types["1"] + types["6"]).all() and (types["3"] == types["4"] + types["5"]).all()
    group = types.loc["USA", "1"].index[0]
    assert abs(types.loc[("USA", "1", group), "7"] - truth["ddhc_b"]["us", "US", group, "T03004", 3]) < 100
    in_one = sum(len(files[f"T0300{number}"].query("T3_DATA_CELL == '0'")) for number in (1, 2, 3, 4))
    assert in_one == (read(releases, "ddhc_b/tables").table == "total").sum()


def test_groups_and_tables_are_found_as_people_name_them(tmp_path):
    document = languages.document()
    document["groups"]["list"]["a_any"] |= {"name": "Arabic, any dialect"}
    document["groups"]["list"]["b_any"] |= {"name": "Berber of any kind"}
    keys = languages.write(tmp_path, [speakers(count=500)], yaml_document=document)
    assert command("run", **keys) == 0
    assert (
        command("tabulate", "group=arabic, any dialect", "query=a*", release=keys["output"], output=tmp_path / "t") == 0
    )
    assert (
        set(read(tmp_path, "t/nation/ages.parquet").group)
        == set(read(tmp_path, "t/nation/adults.parquet").group)
        == {"a_any"}
    )
    release = das.open_release(keys["output"])
    assert release.table("T01001").equals(release.table("total"))
    with pytest.raises(das.BadInput, match="near it: Arabic, any dialect"):
        release.table(group="Arabic")
    with pytest.raises(das.BadInput, match="no table 'T04001'"):  # which counts households
        release.table("T04001")

    # Joined by a comma, these two patterns would fit the first name alone.
    assert set(release.table(group=["*Arabic*", "*any *"]).group) == {"a_any", "b_any"}
    assert command("tabulate", "group=*Arabic*,*any *", release=keys["output"], output=tmp_path / "two") == 0
    assert set(read(tmp_path, "two/nation/total.parquet").group) == {"a_any", "b_any"}


def test_the_report_has_the_errors_that_pandas_finds(releases, nation, truth, tmp_path):
    keys = f"input.path={nation}", f"release={releases}/ddhc_a", f"output.path={tmp_path}/report"
    found = api.evaluate(*keys)["releases"]["ddhc_a"]["geolevels"]["tract"]["kinds"]["detailed race alone"]
    alone = groups_in(nation / "groups").query("tier == 'detailed' and form == 'alone' and not is_rare").index
    true = truth["ddhc_a"]["tract"].xs("total", level="table").droplevel("answer").loc[:, alone]
    errors = all_counts(releases / "ddhc_a").loc["tract"].xs("total", level="table").droplevel("answer")["count"] - true
    assert found["60 to 899"]["rmse"] == pytest.approx((errors[true[true.between(60, 899)].index] ** 2).mean() ** 0.5)
    assert list(found) == [size for size in [*SIZES, CELLS] if size in found]
    assert found["1 to 19"]["not_shown"] == errors[true[true < 20].index].isna().sum() > 0
    assert "CONFIDENTIAL" in (tmp_path / "report/report.html").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        "query geolevel=tract", "replicate", "link", "export format=ppmf", "tabulate areas.column=PLACE",
        "tabulate query=P1", "tabulate group=nobody", "estimate estimator=bayes", "audit input.path=IN", "strategy",
    ],
)  # fmt: skip
def test_what_needs_microdata_is_refused(releases, nation, tmp_path, arguments):
    words = arguments.replace("IN", str(nation)).split()
    output = tmp_path / ("out.yaml" if words == ["strategy"] else "out")
    assert command(*words, release=releases / "ddhc_a", output=output) == 2 and not snapshot(tmp_path)


@pytest.mark.parametrize(
    ("row", "message"),
    [(speakers(languages="az"), "LANG1 to LANG3 holds a code"), (speakers(languages=[""]), "no code of language")],
)
def test_a_bad_code_is_refused_before_any_noise_unless_its_row_is_left_out(tmp_path, capsys, row, message):
    keys = languages.write(tmp_path, [speakers(), row])
    assert command("run", **keys) == 2 and message in capsys.readouterr().err and not keys["output"].exists()
    keys = languages.write(tmp_path, [speakers(), row | {"VISITOR": "1"}, speakers(languages=["Null", "b"], town="S")])
    assert command("run", "budget.rho=1e9", **keys) == 0
    rows = das.open_release(keys["output"]).table(geolevel="town").set_index(["area", "group"])["count"]
    assert rows["N"].to_dict() == dict.fromkeys(["a_any", "a_only", "ab_any", "ab_only"], 1)
    assert rows["S"].to_dict() == dict.fromkeys(["b_any", "b_only", "ab_any", "ab_only", "bc_any", "bc_only"], 1)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"list": {}}, "groups.path=FOLDER"),
        ({"codes": ["a"]}, "'b' is not in the list of codes"),
        ({"tables": {"ages": "age", "adults": "adult"}}, "ever finer"),
        ({"least_deviations": "1e30"}, "the limit is 100"),
        ({"leave_out": {"TOWN": "S"}}, "TOWN says where a row is"),
        ({"areas": {"parish": {"column": "street"}}}, "STREET is in geography.columns"),
        ({"thresholds": ["9", "5"]}, "2 rising totals"),
        ({"traits": {"language": ["AGE"], "birthplace": "BORN"}}, "AGE is used twice"),
        ({"areas": {"parish": {"column": "A"}, "ward": {"column": "B"}}}, "no tier has a share at the level ward"),
    ],
)
def test_a_mistake_in_the_groups_is_named(groups, message):
    with pytest.raises(das.BadInput, match=message):
        languages.product(**groups)


def test_a_tier_with_no_share_is_refused():
    document = languages.document()
    document["budget"]["tiers"] = {"fine": {"nation": "1/2", "town": "1/4", "parish": "1/4"}, "broad": {}}
    with pytest.raises(das.BadInput, match=r"broad.*no share at the level nation"):
        parse_product(document, "languages")


def test_a_product_of_ones_own_gets_a_made_up_input(tmp_path):
    keys = languages.write(tmp_path, [speakers()]) | {"input": tmp_path / "made_up"}
    assert command("synth", "records=3000", product=keys["product"], output=keys["input"]) == 0
    assert command("run", **keys) == 0
    assert das.open_release(keys["output"]).table("ages", group="a_any")["count"].sum() > 500


def test_lists_as_people_save_them_are_the_same_plan_and_other_lists_are_not(nation, tmp_path):
    def digest(folder):
        return api.budget("product=ddhc_a", f"groups.path={folder}")["plan_sha256"]

    saved = shutil.copytree(nation / "groups", tmp_path / "saved")
    for path in saved.iterdir():
        rows = pd.read_csv(path, sep="|", dtype=str, keep_default_na=False)[::-1].replace({"True": "TRUE"})
        rows.to_csv(path, sep="\t", index=False, encoding="utf-16", lineterminator="\r\n")
    assert digest(saved) == digest(nation / "groups")
    members = "race-and-ethnicity-code-to-iteration.txt"
    (saved / members).write_text((nation / "groups" / members).read_text() + "101|9950\n")
    assert digest(saved) != digest(nation / "groups")
