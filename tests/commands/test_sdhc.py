"""The Supplemental DHC's presets and tables, on a made-up nation, against pandas and the Bureau's margins."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import read
from supplemental import BUREAU_MARGINS, bureau_margins

import das
from das import api
from das.public.estimate.basis import basis_of
from das.public.estimate.dropped import with_dropped
from das.public.estimate.gls import Estimates

PRESETS = ("sdhc_persons", "sdhc_children")


def run(source, folder, *keys):
    for name in PRESETS:
        api.run(f"product={name}", f"input.path={source}", f"output.path={folder / name}", *keys)
    return [das.open_release(folder / name) for name in PRESETS]


@pytest.fixture(scope="module")
def releases(nation, chain, tmp_path_factory):
    return run(nation, tmp_path_factory.mktemp("sdhc"), f"given.release={chain}/pl94_persons_tuned")


def cells(release, table, geolevel="us", **options):
    rows = release.table(table, geolevel=geolevel, **options)
    return rows.iloc[:, -1].to_numpy().reshape(rows.area.nunique(), -1)


def test_together_they_spend_no_more_than_the_bureau():
    spent = [api.budget(f"product={name}") for name in PRESETS]
    assert sum(Fraction(each["rho_exact"]) for each in spent) <= Fraction("2.515")
    assert [(each["unit"], each["sensitivity"]) for each in spent] == [("person", 800), ("person", 288)]


def test_without_noise_the_tables_are_those_of_a_merge(nation, tmp_path):
    persons = read(nation, "persons.parquet").astype({"RELSHIP": int, "QAGE": int}).query("RELSHIP < 37")
    rows = persons.merge(read(nation, "units.parquet")[["MAFID", "TEN", "HHT", "THHRACE", "THHSPAN"]], on="MAFID")
    rows = rows[rows.groupby("MAFID").QAGE.transform("size") <= 7]  # so that neither cap drops anyone
    (tmp_path / "in").mkdir()
    rows[persons.columns].to_parquet(tmp_path / "in/persons.parquet")
    for name in ("units", "geography"):
        read(nation, f"{name}.parquet").to_parquet(tmp_path / f"in/{name}.parquet")
    of_persons, of_children = run(tmp_path / "in", tmp_path, "budget.rho=1e9", "noise.test_seed=1")

    partner = rows.MAFID.map(rows[rows.RELSHIP.between(21, 24)].set_index("MAFID").RELSHIP)
    is_child, is_own = rows.QAGE < 18, rows.RELSHIP.between(25, 27)
    in_family = rows.HHT.isin(list("123")) & rows.RELSHIP.isin([20, 21, 23, *range(25, 34)])
    single_man, single_woman = (partner.isna() & rows.HHT.isin(list(types)) for types in ("245", "367"))
    homes = [partner.isin([21, 23]), partner.isin([22, 24]), single_man, single_woman]

    def counted(universe, *conditions):
        return [universe.sum(), *((universe & condition).sum() for condition in conditions)]

    everyone, is_black = rows.QAGE >= 0, rows.THHRACE == "02"
    ph2 = [homes[0], partner == 21, partner == 23, homes[1], partner == 22, partner == 24]
    for single, alone in ((single_man, "4"), (single_woman, "6")):
        ph2 += [single, single & (alone == rows.HHT), single & (alone != rows.HHT)]
    assert cells(of_persons, "PH2")[0].tolist() == counted(everyone, *ph2)
    assert cells(of_persons, "PH4B")[0].tolist() == counted(in_family & is_black, is_child, ~is_child)
    tenures = rows.TEN == "1", rows.TEN == "2", rows.TEN >= "3"
    assert cells(of_persons, "PH7I")[0].tolist() == counted((rows.THHRACE == "01") & (rows.THHSPAN == "1"), *tenures)
    is_grandchild, is_other = rows.RELSHIP == 30, rows.RELSHIP.isin([28, 29, 31, 32, 33])
    ph3 = [~(is_own | is_grandchild | is_other), is_own, *(is_own & home for home in homes)]
    ph3 += [is_grandchild | is_other, is_grandchild, is_other]
    assert cells(of_children, "PH3H")[0].tolist() == counted(is_child & (rows.CENHISP == "2"), *ph3)
    ages = [everyone, *(rows.QAGE.between(*span) for span in ((0, 3), (4, 5), (6, 11), (12, 17)))]
    assert cells(of_children, "PH6")[0].tolist() == counted(is_child & is_own, *(h & a for h in homes for a in ages))


def test_the_tables_agree_with_each_other_between_levels_and_with_redistricting(releases, chain):
    of_persons, of_children = releases
    by_age, children = cells(of_persons, "num_PH1", "tract"), cells(of_children, "PH3", "tract")
    given = das.open_release(chain / "pl94_persons_tuned").table("hhgq*votingage", geolevel="tract")
    assert np.array_equal(by_age[:, 1:].ravel(), given[given.hhgq == "Household"]["count"])
    assert np.array_equal(children[:, 0], by_age[:, 1])
    assert np.array_equal(cells(of_children, "PH6", "tract")[:, 0], children[:, 2])
    assert np.array_equal(cells(of_persons, "PH7", "tract")[:, 0], by_age[:, 0])
    assert np.array_equal(sum(cells(of_children, f"PH3{race}", "tract") for race in "ABCDEFG"), children)
    assert np.array_equal(children.sum(axis=0), cells(of_children, "PH3", "state").sum(axis=0))


def test_no_state_has_a_wider_margin_than_the_bureaus(releases, chain):
    every = [*releases, das.open_release(chain / "dhc_households_tuned")]
    for table in BUREAU_MARGINS:
        release = next(each for each in every if table in each.tables)
        for name, theirs in bureau_margins(table).items():
            ours = release.estimate(name, geolevel="state").std_error.to_numpy().reshape(-1, len(theirs))
            assert (1.645 * ours <= theirs).all(), name


def test_an_average_is_one_release_over_another_with_the_interval_of_a_ratio(releases, chain, tmp_path):
    of_persons, households = releases[0], das.open_release(chain / "dhc_households_tuned")
    top, bottom = cells(of_persons, "PH7", "state"), cells(households, "denom_PH8", "state")
    expected = np.column_stack([top[:, 0], top[:, 1] + top[:, 2], top[:, 3]]) / bottom
    assert np.allclose(cells(of_persons, "PH8", "state", per=households), expected, atol=1e-4)
    both = f"release=[{of_persons.path},{households.path}]"
    api.tabulate(both, "query=PH8", "geolevel=state", f"output.path={tmp_path}/tables")
    assert np.allclose(read(tmp_path, "tables/state/PH8.parquet").iloc[:, -3:], expected, atol=1e-4)

    api.query(both, "query=PH5", "geolevel=us", f"output.path={tmp_path}/PH5.csv")
    found = pd.read_csv(tmp_path / "PH5.csv").iloc[0]
    top, bottom = of_persons.estimate("PH4").iloc[0], households.estimate("denom_PH5").iloc[0]
    rng = np.random.default_rng(0)
    drawn = rng.normal(top.estimate, top.std_error, 10**6) / rng.normal(bottom.estimate, bottom.std_error, 10**6)
    assert np.allclose([found.lower, found.upper], np.quantile(drawn, [0.05, 0.95]), atol=found.std_error / 50)
    with pytest.raises(das.BadInput, match="PH1 is an average per denom_PH1"):
        of_persons.table("PH1")


def test_those_whom_the_cap_dropped_are_made_up_for_in_proportion_and_mere_noise_is_not(releases):
    basis = basis_of(releases[1]._files.product)
    mean = np.tile(np.arange(basis.product.schema.size, dtype=float).reshape(basis.shape), (2, 1, 1))
    covariance = np.tile(np.eye(basis.shape[0]), (2, len(basis.subsets), 1, 1))
    capped = Estimates(mean, covariance, np.ones((2, basis.shape[0]), bool), informed=np.ones(2, bool))
    total, deviation = mean[0].sum(), np.sqrt(mean[0].size)
    restored = with_dropped(basis, capped, totals=np.array([[total + deviation], [1.01 * total + 2 * deviation]]))
    assert np.allclose(restored.mean, mean * np.array([1, 1.01])[:, None, None])


@pytest.mark.long
def test_official_averages_get_margins_from_the_replicates_of_both_releases(releases, chain, tmp_path):
    given = {
        "pl94_persons_tuned": None,
        "pl94_units": "pl94_persons_tuned",
        "dhc_households_tuned": "pl94_units",
    }
    for name, earlier in given.items():
        keys = {"given": chain / earlier, "given_replicates": tmp_path / earlier} if earlier else {}
        das.open_release(chain / name).replicate(tmp_path / name, count=3, **keys)
    earlier = {"given": chain / "pl94_persons_tuned", "given_replicates": tmp_path / "pl94_persons_tuned"}
    reruns = releases[0].replicate(tmp_path / "persons", count=3, **earlier)
    per = {"per": chain / "dhc_households_tuned", "per_replicates": tmp_path / "dhc_households_tuned"}
    with pytest.warns(das.DasWarning, match="fewer than 10 replicates"):
        rows = releases[0].table("PH8", geolevel="state", replicates=reruns, **per)
    assert (rows.lower <= rows.average).all() and (rows.average <= rows.upper).all()
    assert (rows.upper - rows.lower).between(1e-4, 1).mean() > 0.6
