"""The repair of a block that breaks its bounds, against trying every change."""

import itertools

import numpy as np
import pytest
import yaml
from products import product_named

from das.model.arrays import histograms
from das.model.bounds import Bounds
from das.public.estimate.repair import repair


@pytest.mark.parametrize("seed", range(12))
def test_a_repair_breaks_the_bounds_least_and_then_changes_least(tmp_path, seed):
    document = {
        "name": "tiny",
        "geography": {"columns": ["B"], "levels": {"root": 0, "block": "B"}},
        "attributes": {"kind": {"column": "K", "codes": "0..2"}, "age": {"column": "A", "codes": "0..3"}},
        "recodes": {"old": {"of": "age", "starts": [0, 2]}},
        "structural_zeros": [{"kind": 0, "age": "0..1"}, {"kind": 1, "age": 3}],
        "given": {"product": "earlier", "agrees_on": "old"},
        "bounds_on": "kind",
        "budget": {"rho": 1, "geolevels": {"root": "1/2", "block": "1/2"}, "queries": {"detailed": 1}},
    }
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    product, rng = product_named(tmp_path / "p.yaml"), np.random.default_rng(seed)
    possible = np.flatnonzero(product.possible_cells())
    cells, lower = rng.choice(possible, 4), rng.integers(0, 3, 3)
    upper = lower + rng.integers(0, 2, 3)

    def breach(after):
        sizes = np.bincount(np.array(after) // 4, minlength=3)
        return (np.maximum(lower - sizes, 0) + np.maximum(sizes - upper, 0)).sum()

    choices = itertools.product(*(possible[possible % 4 // 2 == cell % 4 // 2] for cell in cells))
    least = min((breach(after), (np.array(after) // 4 != cells // 4).sum()) for after in choices)
    found, tally = repair(
        product, histograms(0 * cells, cells, 1 + 0 * cells, (1, 12)), Bounds(lower[None], upper[None], None)
    )
    after = np.repeat(found.indices, found.data)
    assert (breach(after), tally["repaired"]) == least and tally["outside"] == (least[0] > 0)
    assert sorted(after % 4 // 2) == sorted(cells % 4 // 2) and set(after) <= set(possible)
