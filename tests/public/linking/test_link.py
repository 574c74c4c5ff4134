"""Linked releases, checked with pandas alone: of the census's presets, and of products of one's own."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import PERSON, PLACE, UNIT, das, in_order, read, snapshot, write_input
from homes import EXAMPLE, census_of_homes, type_of
from homes import PLACE as AREA

import das as library
from das import api
from das.errors import BadInput
from das.public.linking import arranging, run
from das.public.linking.verify import broken_rules
from das.public.publish.sample import sample_areas
from das.store.linked import open_linked

DEMOGRAPHY = [*PLACE, "QSEX", "QAGE", "CENHISP", "CENRACE", "GQTYPE"]


def link(releases, output, *keys):
    return api.link(f"release=[{','.join(map(str, releases))}]", f"output.path={output}", *keys)


@pytest.fixture(scope="module")
def sources(chain):
    return [chain / "dhc_persons_tuned", chain / "dhc_households_tuned"]


@pytest.fixture(scope="module")
def linked(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("link") / "linked"
    link(sources, folder)
    return folder


def members_of(folder, units="units.parquet"):
    persons = read(folder, "persons.parquet").astype({"RELSHIP": int, "QAGE": int}).query("RELSHIP < 37")
    return persons.merge(read(folder, units), on=[*PLACE, "MAFID"], suffixes=("", "_of_unit"), validate="m:1")


def test_every_household_keeps_every_rule(linked):
    members, units = members_of(linked), read(linked, "units.parquet")
    heads = members[members.RELSHIP == 20].set_index("MAFID")
    assert len(members) == (read(linked, "persons.parquet").RELSHIP < "37").sum() and units.MAFID.is_unique
    assert heads.index.is_unique and set(heads.index) == set(units.MAFID[units.HH_STATUS == "1"]) == set(members.MAFID)

    def count(*roles):
        return members.RELSHIP.isin(roles).groupby(members.MAFID).sum()[heads.index]

    size, is_woman = count(*range(20, 37)), heads.QSEX == "2"
    types = np.select([count(21, 23) > 0, count(*range(25, 34)) > 0], [1, 2 + is_woman], 4 + 2 * is_woman + (size > 1))
    assert (heads.HHT.astype(int) == types).all() and (heads.HHSIZE.astype(int) == size.clip(upper=7)).all()
    assert count(21, 22, 23, 24).max() == 1 and ((heads.LIVE_ALONE == "1") == (size == 1)).all()
    assert heads.HHSEX.equals(heads.QSEX) and heads.THHSPAN.equals(heads.CENHISP)
    assert (heads.THHRACE.astype(int) == heads.CENRACE.astype(int).clip(upper=7)).all()
    assert (heads.THHLDRAGE.astype(int) == np.digitize(heads.QAGE, [15, 25, 35, 45, 55, 60, 65, 75, 85])).all()
    gaps, is_same_sex = members.QAGE - members.MAFID.map(heads.QAGE), members.MAFID.map(heads.QSEX) == members.QSEX
    assert gaps[members.RELSHIP == 25].max() <= -12 and gaps[members.RELSHIP == 29].min() >= 12
    assert not is_same_sex[members.RELSHIP.isin([21, 22])].any() and is_same_sex[members.RELSHIP.isin([23, 24])].all()
    assert abs(gaps[members.RELSHIP == 21]).median() < 7


def test_no_redistricting_count_moves_and_the_few_changes_are_reported(linked, chain, sources):
    persons, units = read(linked, "persons.parquet"), read(linked, "units.parquet")
    assert in_order(persons, PERSON).equals(in_order(read(chain, "pl94_persons_tuned/microdata"), PERSON))
    assert in_order(units, UNIT).equals(in_order(read(chain, "pl94_units/microdata"), UNIT))
    moved = persons.value_counts(DEMOGRAPHY).sub(read(sources[0], "microdata").value_counts(DEMOGRAPHY), fill_value=0)
    manifest = json.loads((linked / "manifest.json").read_text())
    assert moved.abs().sum() / 2 == manifest["persons_changed"] == read(linked, "blocks.parquet").persons_changed.sum()
    assert manifest["persons_changed"] < len(persons) / 300 and manifest["households_changed"] == 0
    away = persons[persons.RELSHIP >= "37"].merge(units, on=[*PLACE, "MAFID", "GQTYPE"])
    assert len(away) == (persons.RELSHIP >= "37").sum() > 0


def test_the_tables_stay_near_the_releases_and_further_evidence_is_heeded(nation, linked, sources, tmp_path):
    def distance(ours, theirs, *columns):
        ours, theirs = (rows.astype(str).value_counts([*PLACE[:3], *columns]) for rows in (ours, theirs))
        return ours.sub(theirs, fill_value=0).abs().sum() / theirs.sum()

    units, published = read(linked, "units.parquet"), read(sources[1], "microdata")
    assert all(distance(units, published, *table) < 0.04 for table in (["HHSIZE"], ["HHT"], ["TEN", "THHLDRAGE"]))
    assert distance(read(linked, "persons.parquet"), read(sources[0], "microdata"), "RELSHIP") < 0.02

    exact = "product=sdhc_children", "budget.rho=1e4", "noise.test_seed=1"
    api.run(*exact, f"input.path={nation}", f"output.path={tmp_path}/children")
    assert not link([tmp_path / "children", *sources[::-1]], tmp_path / "informed")["private"]
    true, without, informed = (members_of(each).query("QAGE < 18") for each in (nation, linked, tmp_path / "informed"))
    assert distance(informed, true, "HHT") < min(0.05, distance(without, true, "HHT") / 2)


def test_it_is_verified_tabulated_evaluated_and_exported(nation, linked, chain, tmp_path):
    ledger = f"ledger.path={chain.parents[2]}/ledger", "dataset.id=census"
    assert api.verify(f"release={linked}", "profile=production", *ledger)["rho"] == "0"
    assert api.status(f"release={linked}")["state"] == "finished"
    api.tabulate(
        f"release={linked}", "query=H9,P12,votingage*household_type", "geolevel=us", f"output.path={tmp_path}/t"
    )
    crossed = read(tmp_path, "t/us/members.votingage_by_household_type.parquet")
    members = members_of(linked)
    assert crossed["count"][crossed["count"] > 0].tolist() == members.groupby(["VOTING_AGE", "HHT"]).size().tolist()
    assert read(tmp_path, "t/us/H9.parquet").H9_001N[0] == members.MAFID.nunique()

    release = library.open_release(linked)
    renters = release.table(cells="household_tenure=Rented; age=0..17", geolevel="block")
    assert renters["count"].sum() == len(members.query("TEN == '3' and QAGE < 18"))
    assert release.households.microdata().equals(read(linked, "units.parquet")) and "Linked" in repr(release)
    with pytest.raises(BadInput, match="has no measurements of its own"):
        release.estimate("total")

    api.export(f"release={linked}", "format=ppmf", f"output.path={tmp_path}/ppmf")
    assert pd.read_csv(tmp_path / "ppmf/dhc_persons.csv", dtype=str).MAFID.notna().all()
    report = api.evaluate(f"input.path={nation}", f"release={linked}", f"output.path={tmp_path}/report")
    assert list(report["products"]) == ["dhc_persons", "dhc_households"]


def test_verification_finds_each_broken_rule_and_any_altered_file(linked, tmp_path, capsys):
    opened = open_linked(str(linked))
    rules, pack = opened.rules, opened.pack(0)
    schema, roles = rules.persons.schema, rules.groups(rules.role, pack.person_cells)
    assert not list(broken_rules(rules, pack))

    def faults(old_role, new_role):
        cells = pack.person_cells + np.where(roles == old_role, (new_role - old_role) * schema.stride(0), 0)
        return " ".join(broken_rules(rules, replace(pack, person_cells=cells)))

    assert "exactly one head" in faults(2, 1) and "more than one" in faults(15, 3) and "live alone" in faults(0, 1)
    assert "does not fit the role Parent" in faults(6, 10) and "Same-sex spouse" in faults(2, 4)
    assert "type does not follow" in faults(2, 15)
    copy = shutil.copytree(linked, tmp_path / "copy")
    file = copy / "units.parquet/part-00000.parquet"
    file.write_bytes(file.read_bytes()[:-9] + b"x" + file.read_bytes()[-8:])
    assert das("verify", release=copy) == 1 and "has been altered" in capsys.readouterr().err


def test_a_sample_has_whole_households_with_weights_and_nothing_finer_than_its_areas(linked, tmp_path):
    keys = f"release={linked}", "sample.fraction=0.1", "sample.least_population=5000"
    drawn = api.sample(*keys, f"output.path={tmp_path}/sample")
    homes, persons, areas = (read(tmp_path, f"sample/{name}.parquet") for name in ("households", "persons", "areas"))
    members = members_of(linked)
    area = (members.TABBLKST + members.TABBLKCOU + members.TABTRACTCE).map(areas.set_index("tract").SAMPLE_AREA)
    assert drawn["areas"] > 2 and areas.groupby("SAMPLE_AREA").persons.sum().min() >= 5000
    assert np.allclose(homes.groupby("SAMPLE_AREA").WEIGHT.sum(), members.MAFID.groupby(area).nunique())
    assert persons.WEIGHT.sum() == pytest.approx(len(members), rel=0.02) and homes.WEIGHT.between(9.5, 10.5).all()
    assert not {*PLACE, "MAFID"} & {*homes, *persons} and homes.SERIALNO.tolist() == list(range(1, len(homes) + 1))
    assert persons.groupby("SERIALNO").size().clip(upper=7).astype(str).tolist() == homes.HHSIZE.tolist()
    assert persons[persons.RELSHIP == "20"].QSEX.tolist() == homes.HHSEX.tolist()
    with pytest.raises(BadInput, match=r"Give a smaller sample\.least_population"):
        api.sample(f"release={linked}", f"output.path={tmp_path}/none")


def test_sample_areas_cross_a_border_only_where_one_side_is_too_small(linked):
    hierarchy = open_linked(str(linked)).rules.persons.hierarchy
    counties = ["01001"] * 4 + ["01003", "01005", "02001", "02001", "04001"]
    blocks = np.array([f"{county}{tract:06d}1000" for tract, county in enumerate(counties)], object)
    persons = np.array([6, 6, 10, 3, 4, 7, 10, 10, 2])
    assert sample_areas(hierarchy, 3, blocks, persons, least=10).tolist() == [0, 0, 1, 1, 2, 2, 3, 4, 4]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Releases of the example's products. Their noise is so slight that they all but equal the input."""
    folder, tables = tmp_path_factory.mktemp("own"), census_of_homes()
    persons, households = tables["persons"], tables["households"]

    def is_in(rows, municipality):
        return (municipality == rows.MUN) & (rows.EA == "E0")

    children = persons[is_in(persons, "NA-0")].head(3).assign(AGE=["3", "12", "9"], REL="OTHER", HHTYPE="other")
    tables["persons"] = pd.concat([persons[~is_in(persons, "NA-0") & ~is_in(persons, "SB-1")], children])
    tables["households"] = households[~is_in(households, "NA-0") & ~is_in(households, "NB-0")]
    source = write_input(folder / "in", tables)
    for name in ("persons", "households"):
        keys = "budget.rho=1e4", "estimator=gls", "noise.test_seed=1", "spark.blocks_per_task=4"
        api.run(f"product={EXAMPLE / name}.yaml", f"input.path={source}", f"output.path={folder / name}", *keys)
    return folder


def check_own_census(folder):
    persons, homes = read(folder, "persons.parquet").astype({"AGE": int}), read(folder, "units.parquet")
    members = persons.merge(homes, on=[*AREA, "HHID", "HHTYPE"], validate="m:1")
    heads, homes = members[members.REL == "HEAD"].set_index("HHID"), homes.set_index("HHID").sort_index()
    assert len(members) == len(persons) and sorted(heads.index) == list(homes.index) and heads.AGE.min() >= 15
    assert members.groupby("HHID").REL.agg(type_of).tolist() == homes.HHTYPE.tolist()
    assert members.groupby("HHID").size().clip(upper=8).astype(str).tolist() == homes.HHSIZE.tolist()
    assert members[members.REL == "PARTNER"].HHID.is_unique
    assert (members.AGE - members.HHID.map(heads.AGE))[members.REL == "CHILD"].max() <= -14
    return persons


def test_a_census_of_ones_own_is_linked_and_blocks_that_cannot_be_are_changed_least(own, tmp_path):
    manifest = link([own / "persons", own / "households"], tmp_path / "linked")
    persons = check_own_census(tmp_path / "linked")
    assert sorted(persons.query("MUN == 'NA-0' and EA == 'E0'").AGE) == [3, 9, 15]
    blocks = read(tmp_path, "linked/blocks.parquet").query("households != households_published").set_index("GEOID")
    assert blocks.households.to_dict() == {"N|NA|NA-0|E0": 1, "N|NB|NB-0|E0": 1, "S|SB|SB-1|E0": 0}
    assert (manifest["blocks_changed"], manifest["persons_changed"]) == (3, 1)


def test_a_release_of_other_areas_is_refused_though_it_has_as_many(own, tmp_path):
    tables = {name: rows.replace({"EA": {"E1": "E9"}}) for name, rows in census_of_homes().items()}
    source = write_input(tmp_path / "in", tables)
    api.run(f"product={EXAMPLE}/households.yaml", f"input.path={source}", f"output.path={tmp_path}/other")
    with pytest.raises(BadInput, match="it does not have"):
        link([own / "persons", tmp_path / "other"], tmp_path / "linked")


def test_evidence_with_a_low_cap_is_compared_with_households_under_the_same_cap(tmp_path):
    census = census_of_homes()
    joined = yaml.load((EXAMPLE / "households.yaml").read_text(), yaml.BaseLoader)
    joined = {key: joined[key] for key in ("geography", "budget")} | {"name": "members"}
    joined |= {"attributes": {"tenure": {"column": "TENURE", "codes": ["OWN", "RENT", "OTH"]}}}
    joined |= {"households": {"key": "HHID", "cap": 2, "table": "households", "takes": "TENURE"}}
    joined["budget"]["queries"] = {"detailed": 1}
    (tmp_path / "members.yaml").write_text(yaml.safe_dump(joined, sort_keys=False))
    keys = f"input.path={write_input(tmp_path / 'in', census)}", "budget.rho=1e4", "estimator=gls", "noise.test_seed=1"
    products = {"persons": EXAMPLE, "households": EXAMPLE, "members": tmp_path}
    for name, folder in products.items():
        api.run(f"product={folder / name}.yaml", f"output.path={tmp_path / name}", *keys)
    link([tmp_path / name for name in products], tmp_path / "linked")
    found = library.open_release(tmp_path / "linked").table("household_tenure").set_index("household_tenure")["count"]
    true = census["persons"].merge(census["households"][["HHID", "TENURE"]]).TENURE.value_counts()
    assert (found / true).between(0.85, 1.15).all()


def test_the_running_misses_are_those_of_a_fresh_count(own, tmp_path, monkeypatch):
    anneal, checked = arranging.anneal, []

    def checking(model, homes, targets, starts, *others):
        def counts():
            fresh = homes._replace(**{name: array.copy() for name, array in homes._asdict().items()})
            arranging.settle(model, fresh)
            assert np.array_equal(fresh.entries, homes.entries) and np.allclose(fresh.costs, homes.costs)
            answers = model.answers[fresh.entries[starts[0, 0] : starts[-1, 0]]]
            return np.bincount(answers.ravel(), minlength=targets.misses.shape[1])

        before = counts() - targets.misses[0]
        anneal(model, homes, targets, starts, *others)
        checked.append(np.array_equal((counts() - targets.misses[0])[1:], before[1:]))

    monkeypatch.setattr(arranging, "anneal", checking)
    link([own / "persons", own / "households"], tmp_path / "linked")
    assert len(checked) == 4 and all(checked)


def test_a_stopped_link_goes_on_from_its_last_pack_to_the_same_files(own, tmp_path, monkeypatch):
    releases, link_pack, begun = [own / "persons", own / "households"], run.link_pack, []
    link(releases, tmp_path / "whole")

    def stopping(job, pack):
        begun.append(pack)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return link_pack(job, pack)

    monkeypatch.setattr(run, "link_pack", stopping)
    with pytest.raises(KeyboardInterrupt):
        link(releases, tmp_path / "stopped")
    assert api.status(f"release={tmp_path}/stopped")["command"].startswith("das link")
    with pytest.raises(BadInput, match="is not finished"):
        api.verify(f"release={tmp_path}/stopped")
    link(releases, tmp_path / "stopped")
    assert begun == [0, 1, 2, 2, 3] and snapshot(tmp_path / "stopped") == snapshot(tmp_path / "whole")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"head": "BOSS"}, "link.head: rel has no code or label 'BOSS'"),
        ({"key": "TENURE"}, "has a column TENURE already"),
        ({"alike": ["rel"]}, "linking changes rel"),
        ({"households": "dwellings"}, "link.households asks for a release of dwellings"),
        ({"follows": {"size": {"1": {"size": 1}}}}, "end its levels with one that has no conditions"),
        ({"roles": {role: {"least_gap": 1} for role in ("PARTNER", "CHILD", "OTHER")}}, "fit into no household"),
    ],
)
def test_unsound_rules_are_refused(own, tmp_path, changes, words):
    rules = yaml.load((EXAMPLE / "persons.yaml").read_text(), yaml.BaseLoader)["link"] | changes
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"link": rules}, sort_keys=False))
    releases = [own / "persons", own / "households"]
    with pytest.raises(BadInput, match=words):
        link(releases, tmp_path / "linked", f"rules.path={tmp_path}/rules.yaml")
    link(releases, tmp_path / "linked")  # the same folder serves once the rules are mended


@pytest.mark.long
def test_the_made_up_census_is_published_as_linked_households(real_data, tmp_path):
    source = real_data / "made_up_census"
    for name, product in (("persons", source / "persons.yaml"), ("households", EXAMPLE / "households.yaml")):
        api.run(
            f"product={product}", f"input.path={source}", f"output.path={tmp_path / name}", "geography.publish=none"
        )
    link([tmp_path / "persons", tmp_path / "households"], tmp_path / "linked", f"rules.path={EXAMPLE}/persons.yaml")
    assert len(check_own_census(tmp_path / "linked")) == 59_355


@pytest.mark.long
@pytest.mark.spark
def test_spark_links_as_the_driver_does(own, tmp_path):
    releases = [own / "persons", own / "households"]
    link(releases, tmp_path / "driver")
    link(releases, tmp_path / "spark", "engine=spark")
    assert snapshot(tmp_path / "spark") == snapshot(tmp_path / "driver")
