"""`das verify` tests the size of the noise. Its stated chance of failing a right release is 1e-9."""

import math
import shutil
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from forging import forge, with_column
from helpers import das, village, write_input
from tiny import GEOMETRIC, PRODUCT, write_product

from das import api
from das.confidential.noise import mechanism, sampler
from das.confidential.noise.stream import RunKey
from das.model.budget import Noise, variance
from das.public.release import noise_size

WIDE = {"age": {"column": "AGE", "codes": "0..499"}, "sex": {"column": "SEX", "codes": "1..2"}}
NOISES = [
    Noise(kind, Fraction(scale)) for kind in ("discrete_gaussian", "geometric") for scale in ("1/9", "1/2", 3, 40)
]


def scale_the_noise(monkeypatch, factor, only_level=None):
    """The NMF goes on stating the plan's scales."""
    for name, sample in {"draw": sampler.draw, "draw_at": sampler.draw_at}.items():

        def drawing(key, noise, level, *rest, real=sample, **named):
            if only_level not in (None, level) or key == RunKey.for_testing(0):
                return real(key, noise, level, *rest, **named)
            return real(key, replace(noise, scale=noise.scale * (factor or 1)), level, *rest) * np.int32(factor > 0)

        monkeypatch.setattr(mechanism, name, drawing)


@pytest.mark.parametrize("noise", NOISES)
def test_the_formulas_match_the_distribution(noise):
    x, scale, t = np.arange(-4000, 4001), float(noise.scale), np.linspace(0, math.pi, 9)
    chances = np.exp(-(x**2) / (2 * scale) if noise.mechanism == "discrete_gaussian" else -abs(x) / scale)
    chances /= chances.sum()
    assert noise_size.characteristic(noise, t) == pytest.approx(np.cos(np.outer(t, x)) @ chances, abs=1e-12)
    assert noise_size.chance_of_zero(noise) == pytest.approx(chances.max(), abs=1e-12)
    assert variance(noise) == pytest.approx(x**2 @ chances)


@pytest.mark.parametrize("noise", NOISES)
def test_false_alarms_are_no_more_frequent_than_stated(monkeypatch, noise):
    """Seeded, and at a rate of 0.3 so that it can be seen. Without a seed, this would fail with a chance under 1e-5."""
    monkeypatch.setattr(noise_size, "FALSE_ALARMS", 0.3)
    draws = sampler.draw(RunKey.for_testing(1), noise, 0, 0, np.arange(400), 300).reshape(400, 100, 3).sum(axis=2)
    samples = (noise_size.sample_of("", row, np.ones(1, bool), {noise: np.array([3])}, True) for row in draws)
    assert sum(bool(noise_size.noise_faults([sample])) for sample in samples) < 160


@pytest.mark.parametrize("budget", [PRODUCT["budget"], GEOMETRIC | {"epsilon": 1}])
@pytest.mark.parametrize(
    ("factor", "message"), [(1, ""), (0, "less noise"), (Fraction(1, 2), "less noise"), (2, "further from the public")]
)
def test_noise_of_another_size_never_becomes_a_release(tiny, monkeypatch, capsys, budget, factor, message):
    write_product(tiny.product, attributes=WIDE, budget=budget)
    scale_the_noise(monkeypatch, factor)
    assert tiny.das("run", estimator="topdown", noise_test_seed=1) == (1 if message else 0)
    assert message in capsys.readouterr().err and (tiny.out / "manifest.json").exists() == (not message)


@pytest.mark.parametrize("level", [0, 1, 2, 4, 5])
def test_one_level_without_noise_is_found(tmp_path, monkeypatch, capsys, level):
    """The tracts are all only children."""
    scale_the_noise(monkeypatch, 0, level)
    assert das("run", input=write_input(tmp_path / "in", village()), output=tmp_path / "out") == 1
    assert "less noise than its scales state" in capsys.readouterr().err


def test_a_chain_of_only_children_is_compared_with_what_lies_below_it(tiny, monkeypatch):
    write_product(tiny.product, attributes=WIDE, exact_totals=None)
    for name in ("persons", "geography"):
        lines = (tiny.source / f"{name}.csv").read_text().splitlines()
        (tiny.source / f"{name}.csv").write_text("\n".join(line for line in lines if line.startswith(("REG", "north"))))
    scale_the_noise(monkeypatch, 0)
    assert tiny.das("run", estimator="topdown") == 1


def test_a_product_that_measures_only_some_answers_is_tested_too(tiny, monkeypatch):
    assert tiny.das("run", output=tiny.folder / "first") == 0
    given = {"product": "tiny", "agrees_on": ["sex"]}
    write_product(tiny.product, name="second", attributes=WIDE, exact_totals=None, given=given)
    assert tiny.das("run", given_release=tiny.folder / "first") == 0
    scale_the_noise(monkeypatch, 0)
    assert tiny.das("run", given_release=tiny.folder / "first", ledger_revision=2, output=tiny.folder / "bare") == 1


def test_exact_totals_alone_show_the_noise(nation, tmp_path, capsys):
    api.run(f"input.path={nation}", f"output.path={tmp_path}/out", "product=pl94_units")
    assert das("verify", release=tmp_path / "out") == 0
    assert "found nothing wrong with the size of its noise" in capsys.readouterr().out
    copy, name = shutil.copytree(tmp_path / "out", tmp_path / "copy"), "nmf/geolevel=block/part-00000.parquet"
    blocks = pa.parquet.read_table(copy / "public/invariants").to_pandas().set_index("GEOID").total
    forge(
        copy,
        name,
        lambda t: with_column(
            t, "value", pa.array([[0, blocks[g]] for g in t["geocode"].to_pylist()], t["value"].type)
        ),
    )
    assert das("verify", release=copy) == 1
    assert "less noise than its scales state, in the exact total of each block" in capsys.readouterr().err


def test_a_release_too_small_to_tell_says_so(tiny, capsys):
    write_product(tiny.product, attributes={"sex": WIDE["sex"]})
    assert tiny.das("run") == 0 and das("verify", release=tiny.out) == 0
    assert "It is too small" in capsys.readouterr().out
