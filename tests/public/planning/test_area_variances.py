from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from das.commands.plans import plan_of
from das.model.arrays import numbered
from das.public.planning.area_variances import AreaVariances

PRODUCT = plan_of().product
LEVELS = PRODUCT.hierarchy.levels


def small_spine(seed):
    """Two states with tribal parts, and families of one to three."""
    rng, rows = np.random.default_rng(seed), []
    for state in ("01", "02"):
        for suffix in ("", "-AIAN"):
            paths = [["US", state + suffix]]
            for _ in LEVELS[2:]:
                paths = [[*path, f"{path[-1]}.{child}"] for path in paths for child in range(rng.integers(1, 4))]
            rows += [{"GEOID": state + "0" * 13, **dict(zip(LEVELS, path))} for path in paths]
    spine = pa.Table.from_pylist(rows)
    districts = rng.integers(-1, 4, len(spine))
    return spine, [*(numbered(spine[level]) for level in LEVELS), districts], rng.uniform(0.05, 1, (2, len(LEVELS), 2))


@pytest.mark.parametrize("seed", range(3))
def test_variances_are_those_of_a_dense_least_squares(seed):
    spine, kinds, precision = small_spine(seed)
    found, _ = AreaVariances(PRODUCT, spine, kinds, sums_up=True).of(precision, is_total=np.array([True, False]))
    path = np.array([code.endswith("AIAN") for code in spine["state"].to_pylist()], int)
    states = numbered(spine["GEOID"])
    for count, exact in enumerate((1e9, 0)):
        information = exact * (states[:, None] == states)
        for level, geounits in enumerate(kinds[:-1]):
            weights = precision[path if level else 0 * path, level, count]
            information = information + (geounits[:, None] == geounits) * weights[:, None]
        covariance = np.linalg.inv(information)
        for kind, areas in enumerate(kinds):
            inside = (np.arange(areas.max() + 1)[:, None] == areas).astype(float)
            assert found[kind, count] == pytest.approx(np.diag(inside @ covariance @ inside.T).mean(), abs=1e-4)


@pytest.mark.parametrize("sums_up", [True, False])
@pytest.mark.parametrize("exact_level", [-1, 0, 1])
def test_slopes_are_those_of_finite_differences(sums_up, exact_level):
    spine, kinds, precision = small_spine(0)
    model = AreaVariances(replace(PRODUCT, exact_level=exact_level), spine, kinds, sums_up=sums_up)
    is_total = np.array([True, False])
    variances, slopes = model.of(precision, is_total)
    for path, level in np.ndindex(precision.shape[:2]):
        moved = precision.copy()
        moved[path, level] += 1e-6
        differences = (model.of(moved, is_total)[0] - variances) / 1e-6
        assert slopes[:, path, level] == pytest.approx(differences, rel=1e-3, abs=1e-4)
