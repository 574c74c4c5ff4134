"""The pass up the tree one query at a time, against dense least squares over the blocks, for one answer at a time."""

import json

import numpy as np
import pytest
from helpers import das, values
from scipy import linalg
from small_census import CELLS, Census, answer_of_cell
from tiny import write_product

from das.model.product_yaml import parse_product
from das.public.estimate import basis
from das.public.estimate.measurements import _look_up
from das.public.release.method import Method, choose_method
from das.store.products import product_document


def dense(census, inside, query, answer):
    """The best estimate of one answer in some blocks, and its variance, from that answer's measurements within them."""
    can_hold = census.open[:, answer_of_cell(query) == answer].any(axis=1)
    rows = [np.zeros(can_hold.sum() + 1)]
    for row in census.rows[census.rows["query"] == query].itertuples():
        blocks = (census.spine[row.geolevel] == row.geocode).to_numpy()
        numbers = getattr(row, "answer", range(len(row.value)))
        measured = dict(zip(numbers, row.value))
        is_below = census.levels.index(row.geolevel) >= inside.level and not (blocks & ~inside.blocks).any()
        if is_below and answer in measured:
            rows.append(np.append(blocks[can_hold], measured[answer]) / row.variance**0.5)
    design, noisy = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    wanted = inside.blocks[can_hold].astype(float)
    gain = wanted @ linalg.pinv(design, atol=1e-9)
    if np.abs(gain @ design - wanted).sum() > 1e-8:
        return None
    return gain @ noisy, gain @ gain


class Inside:
    def __init__(self, census, level, geocode):
        self.level, self.blocks = level, (census.spine[census.levels[level]] == geocode).to_numpy()


@pytest.mark.parametrize("case", [("state", "optimized", False), (None, "standard", True)], ids=["whole", "partial"])
def test_every_geounits_estimates_and_variances_equal_the_dense_ones(case, tmp_path, monkeypatch):
    census = Census(tmp_path, *case)
    census.levels = census.release.geolevels
    seen, evidence = [], Method.evidence

    def recording(method, product, geounits, known, draw):
        seen.append((product, geounits, known))
        return evidence(method, product, geounits, known, draw)

    monkeypatch.setattr(basis, "MAX_ENTRIES", 0)
    monkeypatch.setattr(Method, "evidence", recording)
    assert das("estimate", release=census.path, output=tmp_path / "gls", estimator="gls") == 0
    assert json.loads((tmp_path / "gls/manifest.json").read_text())["gls"] == "by_query"

    pooled = only_children = unknown = 0
    for product, geounits, known in seen:
        first, found = 0, np.zeros((2, len(geounits)))
        for number, query in enumerate(product.queries):
            cells = answer_of_cell(query.name)
            for answer in range(query.size):
                _look_up(found[0], found[1], known.arrays, number, first, answer)
                for row, geocode in enumerate(geounits.geocodes):
                    inside = Inside(census, geounits.level, geocode)
                    if not census.open[inside.blocks][:, cells == answer].any():
                        continue
                    value, weight = found[:, row]
                    if expected := dense(census, inside, query.name, answer):
                        assert (value, 1 / weight) == pytest.approx(expected, abs=1e-8)
                        pooled += weight > known.weights[row, number]
                        only_children += geounits.reach[row] == 0
                    else:  # nothing was made up from the children that were measured
                        assert (value, weight) == (0, 0)
                        unknown += 1
            first += query.size
    assert min(pooled, only_children, unknown) > 5 and len(CELLS) == product.schema.size


@pytest.mark.parametrize("case", [("block", "optimized", True), ("state", "standard", False)], ids=["given", "alone"])
def test_bayes_makes_a_verified_release_past_exact_gls(case, tmp_path, monkeypatch):
    census = Census(tmp_path, *case)
    monkeypatch.setattr(basis, "MAX_ENTRIES", 0)
    assert das("estimate", release=census.path, output=tmp_path / "bayes", estimator="bayes") == 0
    assert das("verify", release=tmp_path / "bayes") == 0
    assert values(tmp_path / "bayes", "mdf") != values(census.path, "mdf")


def test_released_presets_keep_their_default_and_any_other_product_gets_gls(tmp_path):
    ages = {"age": {"column": "AGE", "codes": "0..110"}, "state": {"column": "STATE", "codes": "0..3"}}
    own = write_product(tmp_path / "own.yaml", attributes=ages, structural_zeros=[{"age": "0..14", "state": "1..3"}])
    chosen = {}
    for name in ("pl94_persons", "pl94_units", "dhc_persons", "dhc_households", "demo2010_persons", str(own)):
        product = parse_product(product_document(name), name)
        method = choose_method(product, None, None)
        chosen[product.name] = (method.estimator, method.gls(product))
    assert chosen == {
        **dict.fromkeys(["pl94_persons", "pl94_units"], ("gls", "exact")),
        **dict.fromkeys(["dhc_persons", "dhc_households", "demo2010_persons"], ("topdown", None)),
        "tiny": ("gls", "by_query"),
    }
