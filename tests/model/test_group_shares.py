"""No pair of neighbours costs a product of groups more than its rho, whatever the first stage makes it choose."""

import itertools
import math
import random
from fractions import Fraction

import languages
import numpy as np
import pytest

from das.commands.plans import PlanChoice, plan_of
from das.confidential.measure import group_stages
from das.confidential.noise import mechanism
from das.confidential.noise.stream import RunKey
from das.model.arrays import histograms
from das.model.groups.choices import context_of
from das.model.groups.grouping import NO_CODE
from das.model.groups.shares import allowances_of, weights_of
from das.store.group_areas import AreaShard

AREAS_OF_BLOCKS = [(0, 0, 0), (0, 0, None), (0, 1, 0)]  # the nation, the town and the parish of each
AREAS = (1, 2, 1)


def code_rows(grouping):
    """Every set of languages that a record can have, and one that repeats a code, with each birthplace."""
    sets = [codes for size in (1, 2, 3) for codes in itertools.combinations("abcde", size)] + [("a", "a")]
    rows = [[*codes, *[None] * (3 - len(codes)), born] for codes in sets for born in ("here", "away")]
    return np.array([[grouping.codes.index(code) if code else NO_CODE for code in row] for row in rows])


def by_definition(grouping, codes):
    """The groups of one record."""
    of_trait = [set(codes[:3]) - {NO_CODE}, {codes[3]}]
    return [
        number
        for number, group in enumerate(grouping.groups)
        if (of_trait[group.trait] <= set(group.codes) if group.is_alone else of_trait[group.trait] & set(group.codes))
    ]


def measured(product, record, script, monkeypatch):
    """Run every level of the real mechanism on one record, as if its noisy answers came out as `script` says.

    Gives the true answer and the noise at each address that was drawn, and the details that were chosen.
    """
    found, drawn, groups = {}, [], len(product.grouping)

    def no_noise(key, noise, level, query, ordinals, answers, starts):
        owners = np.repeat(ordinals, np.diff(starts)).tolist()
        drawn.extend(((level, query, owner, answer), noise) for owner, answer in zip(owners, answers.tolist()))
        return np.arange(len(drawn) - len(answers), len(drawn)) * 2  # so that each answer shows which draw it got

    def scripted(key, product, level, query, areas, own, truth):
        for value in mechanism.measure_groups(key, product, level, query, areas, own, truth).ravel().tolist():
            address, noise = drawn[value // 2]
            assert address not in found, "two answers share their noise"
            found[address] = value % 2, noise
        return np.broadcast_to(script[level, areas, own, None], truth.shape)

    monkeypatch.setattr(mechanism, "draw_at", no_noise)
    monkeypatch.setattr(group_stages, "measure_groups", scripted)
    listings = []
    for level, areas in enumerate(AREAS):
        own, cell, area = record[0], record[1], record[2][level]
        rows = np.array([] if area is None else [area * groups + group for group in own], np.int64)
        truth = histograms(rows, np.full(len(rows), cell), np.ones(len(rows)), (areas * groups, product.schema.size))
        parents, codes = np.zeros(areas, np.int64), np.arange(areas)
        shard = AreaShard(level, 0, 0, codes, packs=(), parents=parents, parent_codes=codes, parent_shards=())
        context = context_of(product, level, parents, listings[0] if level else None, given=None)
        listings.append(group_stages.measure_areas(RunKey.for_testing(0), product, shard, context, truth))
    return found, {int(detail) for listing in listings for detail in listing.details}


@pytest.mark.parametrize("totals", [[0, 30, 70, 200], [30], [70], [200]], ids=["mixed", "totals", "coarse", "fine"])
def test_every_pair_of_neighbours_through_both_stages(totals, monkeypatch):
    product = languages.product()
    grouping, rows = product.grouping, code_rows(product.grouping)
    memberships = {tuple(np.flatnonzero(row)) for row in grouping.members(rows).toarray()}  # none is a row left out
    records = [(own, cell, block) for own in memberships for cell in (0, 5) for block in AREAS_OF_BLOCKS]
    script = np.random.default_rng(1).choice(totals, (len(AREAS), max(AREAS), len(grouping)))
    runs = [measured(product, record, script, monkeypatch) for record in records]

    first, details = runs[0]
    assert details == {0: {0, 1, 2}, 30: {0}, 70: {0, 1}, 200: {0, 2}}[totals[0]]  # a rare group has only a total
    noises = {address: noise for address, (_, noise) in first.items()}
    assert all({address: noise for address, (_, noise) in run.items()} == noises for run, _ in runs)

    costs = [1 / (2 * noise.scale) for noise in noises.values()]
    unit = math.lcm(*(cost.denominator for cost in costs))
    answers = np.array([[run[address][0] for address in noises] for run, _ in runs])
    losses = (answers[:, None] - answers[None]) ** 2 @ np.array([int(cost * unit) for cost in costs])
    worst = Fraction(int(losses.max()), unit)
    assert product.budget.rho / 2 < worst <= product.budget.rho


def test_the_bound_is_reached_where_the_lists_allow_two_records_in_wholly_different_groups(monkeypatch):
    listed = {}
    for tier, code in itertools.product(("fine", "broad"), "abcdef"):
        listed |= languages._twins(f"{tier}_{code}", tier, [code])
    product = languages.product(list=listed, codes=list("abcdef"))
    script = np.full((len(AREAS), max(AREAS), len(listed)), 200)
    pairs = {"combined": [[0, 1, 2, 0], [3, 4, 5, 0]], "alone": [[0, 0, 0, 0], [1, NO_CODE, NO_CODE, 0]]}
    for codes in pairs.values():
        members = product.grouping.members(np.array(codes)).toarray()
        ours, theirs = (
            measured(product, (np.flatnonzero(row), 0, (0, 0, 0)), script, monkeypatch)[0] for row in members
        )
        assert sum((one - theirs[at][0]) ** 2 / (2 * noise.scale) for at, (one, noise) in ours.items()) == 3


@pytest.mark.parametrize("seed", range(25))
def test_no_record_outweighs_the_load_whatever_the_lists(seed):
    rng = random.Random(seed)
    sets = [list(codes) for size in (1, 2, 3) for codes in itertools.combinations("abcde", size)]
    listed = {"abroad": languages.LANGUAGES["groups"]["list"]["abroad"]}
    for alone in ("true", "false"):
        for codes in rng.sample(sets[: rng.choice([5, 15, 25])], rng.randint(0, 5)):
            listed[f"{codes} {alone}"] = {"trait": "language", "tier": "fine", "codes": codes, "alone": alone}
    listed["not_local"] = languages.LANGUAGES["groups"]["list"]["not_local"]
    grouping = languages.product(list=listed).grouping
    rows, weights = code_rows(grouping), weights_of(grouping, tier=0)
    for codes, found in zip(rows.tolist(), grouping.members(rows).toarray()):
        assert np.flatnonzero(found).tolist() == by_definition(grouping, codes) and found.max() <= 1
        own = [grouping.groups[number] for number in np.flatnonzero(found) if grouping.groups[number].tier == 0]
        assert sum(weights.alone[group.trait] if group.is_alone else 1 for group in own) <= weights.load


@pytest.mark.parametrize(("name", "rho", "least"), [("ddhc_a", "9.888", (9, 22, 93)), ("ddhc_b", "17.79", (7, 16, 71))])
def test_the_bureaus_lists_give_a_group_alone_seven_of_nine_shares(real_data, name, rho, least):
    product = plan_of(PlanChoice(product=name, groups=f"{real_data}/race_ethnicity_2020"), takes_groups=True).product
    assert product.budget.rho == Fraction(rho) and len(product.grouping) == 2996
    for tier in (0, 1):
        weights = weights_of(product.grouping, tier)
        assert (weights.alone[0], weights.load) == (7, 9)
    tracts, ids = allowances_of(product)[3], [group.id for group in product.grouping.groups]
    assert tracts.is_published.sum() == 2150 + 48
    assert tuple(tracts.least_totals[[ids.index(id_) for id_ in ("1003", "1114", "1113")]]) == least
