import itertools
import json
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from helpers import das

from das import api
from das.confidential.noise.mechanism import measure
from das.confidential.noise.stream import RunKey
from das.errors import BadInput
from das.model.arrays import histograms, merge_rows
from das.model.budget import GAUSSIAN, GEOMETRIC, Budget, epsilon_of
from das.model.document import read_yaml
from das.model.product_yaml import parse_product
from das.model.tree import grow
from das.store.products import presets

TINY = b"""
name: tiny
geography: {columns: {A: 1, B: 1}, levels: {all: 0, region: 1, area: 2}}
attributes: {age: {column: AGE, codes: 0..2}, sex: {column: SEX, codes: 1..2}}
recodes: {adult: {of: age, groups: {child: 0, adult: 1..2}}}
budget:
  rho: 3/2
  geolevels: {all: 1/6, region: 1/3, area: 1/2}
  queries: {total: [0, 1/2, 1/8], adult*sex: [1/3, 1/4, 1/8], detailed: [2/3, 1/4, 3/4]}
"""


def test_the_production_epsilons(capsys):
    assert das("budget", format="json") == 0
    assert json.loads(capsys.readouterr().out)["epsilon"] == pytest.approx(17.143551, abs=2e-6)
    assert api.budget("product=pl94_units")["epsilon"] == pytest.approx(2.474671, abs=2e-6)
    assert "If any one record had been different" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("product", "level", "query", "scale"),
    [
        ("pl94_persons", "county", "total", "214437516707/45609211112"),
        ("pl94_persons", "block", "detailed", "214437516707/21246481300"),
        ("pl94_persons", "block", "total", "643312550121/80785100"),
        ("pl94_units", "block", "detailed", "124926712180/1130346459"),
    ],
)
def test_the_production_scales(product, level, query, scale):
    assert api.budget(f"product={product}")["geolevels"][level]["queries"][query]["scale"] == scale


@pytest.mark.parametrize("product", [name for name in presets("product") if not name.startswith("ddhc")])
def test_every_presets_scales_add_up_to_its_budget(product):
    found = api.budget(f"product={product}")
    scales = [Fraction(query["scale"]) for level in found["geolevels"].values() for query in level["queries"].values()]
    spent = sum(1 / scale for scale in scales) * {"sdhc_persons": 400, "sdhc_children": 144}.get(product, 1)
    assert (spent if found["mechanism"] == "discrete_gaussian" else (2 * spent) ** 2 / 2) == Fraction(
        found["rho_exact"]
    )


@pytest.mark.parametrize("rho", ["1/1000", "1/2", "40"])
def test_epsilon_is_the_least_that_meets_delta(rho):
    def delta_at(epsilon):
        a = 1 + np.geomspace(1e-3, 1e4, 200_000)
        return math.exp(((a - 1) * (a * float(Fraction(rho)) - epsilon) + a * np.log1p(-1 / a) - np.log(a - 1)).min())

    epsilon = epsilon_of(Fraction(rho), Fraction(1, 10**10))
    assert delta_at(epsilon + 1e-6) <= 1e-10 < delta_at(epsilon - 1e-5)


@pytest.mark.parametrize("shares", [("1/2", "2/3"), ("1/2", "1/3"), ("3/2", "-1/2")])
def test_a_budget_is_never_made_from_shares_that_do_not_divide_it(shares):
    """Made directly, since a product's YAML is refused by its own check before this one is reached."""
    wrong, halves = tuple(map(Fraction, shares)), (Fraction(1, 2), Fraction(1, 2))
    for levels, queries in ((wrong, (halves, halves)), (halves, (halves, wrong))):
        with pytest.raises(BadInput, match="sum to exactly 1"):
            Budget(GAUSSIAN, total=Fraction(1), delta=Fraction(1, 10**10), level_shares=levels, query_shares=queries)


def test_a_pure_epsilon_costs_half_its_square_in_rho():
    whole = (Fraction(1),)
    budget = Budget(GEOMETRIC, total=Fraction(3), delta=Fraction(0), level_shares=whole, query_shares=(whole,))
    assert budget.rho == Fraction(9, 2)


@pytest.mark.parametrize("mechanism", ["discrete_gaussian", "geometric"])
def test_the_worst_neighbour_costs_exactly_the_budget(mechanism):
    """One key gives two inputs the same noise, so their measurements differ by just what the record changed."""
    text = TINY if mechanism == "discrete_gaussian" else TINY.replace(b"rho:", b"mechanism: geometric\n  epsilon:")
    product = parse_product(read_yaml(text, "tiny"), "tiny")
    geoids = pa.array(["11", "12", "21", "31", "32"])  # 21 is an only child
    codes = {name: product.hierarchy.geocodes(geoids, level) for level, name in enumerate(product.hierarchy.levels)}
    tree = grow(
        product, pa.table({"GEOID": geoids, **codes, "ordinal": range(5), "reach": [1] * 5, "total": [-1] * 5}), 0, 2
    )

    def measured(block, cell):
        truth, answers = histograms([0, 3, block], [1, 4, cell], [7, 2, 1], (5, 6)), []
        for layer in reversed(tree):
            answers += measure(RunKey.for_testing(0), product, layer, truth)
            truth = merge_rows(truth, layer.parents, layer.parents.max() + 1)
        return answers

    def cost(ours, theirs):
        if mechanism == "geometric":
            return sum(int(abs(a.values - b.values).sum()) / a.noise.scale for a, b in zip(ours, theirs))
        return sum(int(((a.values - b.values) ** 2).sum()) / (2 * a.noise.scale) for a, b in zip(ours, theirs))

    outputs = [measured(block, cell) for block in range(5) for cell in range(6)]
    assert max(cost(*pair) for pair in itertools.combinations(outputs, 2)) == Fraction(3, 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"area: 1/2", b"area: 0.51", "budget.geolevels: the shares sum to 101/100"),
        (b"[0, 1/2, 1/8]", b"[0, 1/2, 1/9]", "at the level area sum to 71/72"),
        (b"child: 0,", b"child: 0..1,", "is in two groups"),
        (b"adult*sex", b"adult*age", "uses one attribute twice"),
        (b"recodes:", b"recode:", "Did you mean recodes"),
        (b"rho: 3/2", b"rho: 0", "budget.rho"),
        (
            b"1..2}}\nrecodes",
            b"1..999}, job: {column: JOB, codes: 1..999}}\nrecodes",
            "2,994,003 cells .* limit is 2,000,000",
        ),
    ],
)
def test_a_mistake_in_a_product_is_named(old, new, message):
    with pytest.raises(BadInput, match=message):
        parse_product(read_yaml(TINY.replace(old, new), "tiny"), "tiny")
