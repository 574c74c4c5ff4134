"""Every pair of neighbours on a tiny domain, counted by the real join and cap, against the derived sensitivity.

There are two households and two towns. A household has a tenure, a town, and up to three members of two sexes.
"""

import itertools
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import write_input

from das.commands.plans import PlanChoice, plan_of
from das.confidential.measure.counting import counted
from das.engine.tasks import IN_PROCESS
from das.files.places import folder_at
from das.model.budget import GAUSSIAN, GEOMETRIC, sensitivity

CAP = 2
JOIN = {"key": "HOME", "cap": CAP, "table": "homes", "takes": "TENURE"}
KINDS = {  # the product's own sections, and the squared L2 and the L1 bounds that the docs call tight
    "one record": ({}, 2, 2),
    "one record, joined": ({"households": JOIN}, 8 * CAP**2, 4 * CAP),
    "one household": ({"neighbours": "household", "households": {"key": "HOME", "cap": CAP}}, 2 * CAP**2, 2 * CAP),
    "one household, joined": ({"neighbours": "household", "households": JOIN}, 2 * CAP**2, 2 * CAP),
}


class Home(NamedTuple):
    men: int
    women: int
    tenure: int
    town: int


HOMES = [Home(*home) for home in itertools.product(range(4), range(4), range(2), range(2)) if sum(home[:2]) <= 3]


def product_of(kind, folder, budget):
    sections, *_ = KINDS[kind]
    attributes = {"sex": {"column": "SEX", "codes": ["M", "F"]}}
    if "joined" in kind:
        attributes["tenure"] = {"column": "TENURE", "codes": "0..1"}
    shares = {"geolevels": {"all": "1/4", "town": "3/4"}, "queries": {"sex": "1/3", "detailed": "2/3"}}
    document = {
        "name": "tiny",
        "geography": {"columns": ["TOWN"], "levels": {"all": 0, "town": "TOWN"}},
        "attributes": attributes,
        "budget": budget | shares,
    }
    (folder / "product.yaml").write_text(yaml.safe_dump(document | sections, sort_keys=False))
    return plan_of(PlanChoice(product=str(folder / "product.yaml")))


def contributions(plan, folder, homes, seed):
    """What the engine counts for each of some households, by town and cell. Each has a pair of towns to itself."""
    rows = [{"HOME": key, "TOWN": f"{key}-{home.town}", "TENURE": home.tenure} for key, home in homes.items()]
    persons = [row | {"SEX": sex} for row, home in zip(rows, homes.values()) for sex in "M" * home[0] + "F" * home[1]]
    tables = {
        "persons": pd.DataFrame(persons).drop(columns="TENURE").sample(frac=1, random_state=seed),
        "homes": pd.DataFrame(rows).sample(frac=1, random_state=seed),
        "geography": pd.DataFrame({"TOWN": [f"{key}-{town}" for key in homes for town in range(2)]}),
    }
    source = write_input(folder / f"input{seed}", tables)
    with counted(IN_PROCESS, plan, str(source), folder_at(str(folder / "work"), confidential=True)) as truth:
        pack = truth.of_pack(0)
    counts = dict(zip(pack.geoids, pack.counts.toarray()))
    return {key: np.array([counts[f"{key}-{town}"] for town in range(2)]) for key in homes}


def neighbouring_pairs(kind):
    """Flag the neighbours, by the first household before and after, and then the second."""
    men, women, tenure, town = (np.subtract.outer(column, column) for column in np.array(HOMES).T)
    is_same = np.eye(len(HOMES), dtype=bool)
    if "household" in kind:
        return np.logical_or.outer(is_same, is_same)
    stays = town == 0
    if "joined" not in kind:
        stays &= tenure == 0
    rows = abs(men) + abs(women)
    changes_inside = stays & (men + women == 0) & (rows <= 2)
    loses, gains = (stays & (rows == 1) & (men + women == step) for step in (1, -1))
    pairs = [(changes_inside, is_same), (is_same, changes_inside), (loses, gains), (gains, loses)]
    return np.any([np.logical_and.outer(first, second) for first, second in pairs], axis=0)


@pytest.mark.parametrize("kind", KINDS)
def test_no_pair_of_neighbours_passes_the_derived_sensitivity_and_some_reach_it(kind, tmp_path):
    plan = product_of(kind, tmp_path, {"rho": "1/2"})
    homes = {f"{name}{number}": home for name in "AB" for number, home in enumerate(HOMES)}
    found = contributions(plan, tmp_path, homes, seed=1)
    # So a whole input's counts are the sum of its households': neither the others nor the order of rows has a say.
    alone = contributions(plan, tmp_path, dict(list(homes.items())[::3]), seed=2)
    assert all(np.array_equal(counts, found[key]) for key, counts in alone.items())

    first, second = (np.array([found[f"{name}{number}"] for number in range(len(HOMES))]) for name in "AB")
    a, changed_a, b, changed_b = np.nonzero(neighbouring_pairs(kind))
    by_level = [(first[changed_a] - first[a] + second[changed_b] - second[b])]
    by_level.insert(0, by_level[0].sum(axis=1, keepdims=True))
    assert len(a) > 1000

    for mechanism, budget, power, tight in (
        (GAUSSIAN, {"rho": "1/2"}, 2, KINDS[kind][1]),
        (GEOMETRIC, {"mechanism": GEOMETRIC, "epsilon": "1/2"}, 1, KINDS[kind][2]),
    ):
        product = product_of(kind, tmp_path, budget).product
        losses = np.zeros(len(a))
        for (level, moved), (number, query) in itertools.product(enumerate(by_level), enumerate(product.queries)):
            distances = (abs(moved @ np.eye(query.size)[product.answers(query)]) ** power).sum(axis=(1, 2))
            assert distances.max() <= sensitivity(mechanism, product.budget.records_changed)
            losses += distances / float(power * product.budget.noise(level, 1, number).scale)
        assert distances.max() == sensitivity(mechanism, product.budget.records_changed) == tight
        assert losses.max() <= float(Fraction(1, 2)) + 1e-12
        if kind != "one record, joined":  # whose members would all have to change sex, to move every query that far
            assert losses.max() == pytest.approx(1 / 2)
