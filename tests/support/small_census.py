"""A census of thirteen blocks, with or without a given release, and dense least squares over its measurements."""

import itertools
import warnings

import numpy as np
import pandas as pd
import yaml
from helpers import das, read, write_input
from scipy import linalg

from das import open_release
from das.errors import DasWarning

PRODUCT = yaml.safe_load("""
name: small
geography: {columns: {A: 1, B: 1, C: 1, D: 1}, levels: {all: 0, state: 1, tract: 2, group: 3, block: 4}}
attributes:
  race: {column: RACE, codes: 0..2}
  home: {column: HOME, codes: 0..2}
  age: {column: AGE, codes: 0..2}
recodes: {housed: {of: home, groups: {house: 0, other: 1..2}}, adult: {of: age, groups: {child: 0, adult: 1..2}}}
bounds_on: home
units:
  house: {where: {KIND: 0}, holds: 0, min: 0}
  dorm: {where: {KIND: 1}, holds: 1, min: 0}
  care: {where: {KIND: 2}, holds: 2, min: 0}
structural_zeros: [{home: 2, age: 0}, {home: 1, age: 1..2}]
budget:
  rho: 1
  geolevels: {all: 1/10, state: 1/5, tract: 1/5, group: 3/10, block: 1/5}
  queries:
    total: [0, 1/4, 1/2, 1/4, 0]
    housed*adult: [1/8, 0, 1/8, 1/8, 1/4]
    race*age: [1/8, 1/4, 1/8, 0, 1/8]
    detailed: [3/4, 1/2, 1/4, 5/8, 5/8]
""")
BLOCKS = ["1111", "1112", "1113", "1114", "1121", "1211", "1212", "1221", "1222", "2111", "2121", "2122", "3111"]
TRIBAL = ["1112", "1212", "2121"]
CELLS = pd.DataFrame(itertools.product(range(3), repeat=3), columns=["race", "home", "age"])
CELLS = CELLS.assign(housed=CELLS.home > 0, adult=CELLS.age > 0, total=0, detailed=CELLS.index)
POSSIBLE = ~(((CELLS.home == 2) & (CELLS.age == 0)) | ((CELLS.home == 1) & (CELLS.age > 0))).to_numpy()
PLANS = {f"level{cut}": [f"a{block[:cut]}" for block in BLOCKS] for cut in range(5)}
PLANS |= {f"drawn{n}": list(np.random.default_rng(n).choice(["x", "y", "z", ""], len(BLOCKS))) for n in range(12)}
AREAS = np.array([np.equal(plan, area) for plan in PLANS.values() for area in sorted(set(plan) - {""})], float)


def answer_of_cell(name):
    return CELLS.groupby(name.split("*")).ngroup().to_numpy()


class Census:
    """A release, and the dense solution for any class of its cells."""

    def __init__(self, folder, exact, spine, has_given):
        rng = np.random.default_rng(5)
        kinds = rng.random((len(BLOCKS), 3)) < [0.8, 0.3, 0.3]
        kinds[:, 0] |= ~kinds.any(1)
        self.open = kinds[:, CELLS.home] & POSSIBLE
        sizes = rng.choice([0, 0.1, 0.3, 9] if has_given else [6], (len(BLOCKS), 3))  # by block and race
        self.truth = rng.poisson(sizes[:, CELLS.race]) * self.open
        self.truth[1] = 0
        if exact == "block":
            self.open &= self.truth.any(axis=1, keepdims=True)
        persons = pd.DataFrame({"GEOID": BLOCKS}).merge(CELLS.iloc[:, :3], how="cross").assign(COUNT=self.truth.ravel())
        units = pd.DataFrame([(BLOCKS[b], k) for b, k in zip(*np.nonzero(kinds))], columns=["GEOID", "KIND"])
        geography = pd.DataFrame({"GEOID": BLOCKS, "AIANHH": np.where(np.isin(BLOCKS, TRIBAL), "0010", "9999")})
        source = write_input(folder / "in", {"persons": persons, "units": units, "geography": geography}, "csv")

        def run(name, sections, **keys):
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(PRODUCT | sections, sort_keys=False))
            keys |= {"spine": spine, "spark_blocks_per_task": 3, "noise_test_seed": 1, "estimator": "topdown"}
            assert das("run", product=folder / f"{name}.yaml", input=source, output=folder / name, **keys) == 0
            return folder / name

        if has_given:
            earlier = run("earlier", {"exact_totals": exact or "all"}, budget_rho="1/20")
            given = {"product": "small", "agrees_on": ["race", "adult"]}
            self.path = run("out", {"name": "later", "exact_totals": exact, "given": given}, given_release=earlier)
        else:
            self.path = run("out", {"exact_totals": exact})
        self.release, self.rows = open_release(self.path), read(self.path, "nmf")
        self.spine = read(self.path, "public/spine.parquet").set_index("GEOID").loc[BLOCKS]
        cut = {"all": 0, "state": 1, "tract": 2, "block": 4}.get(exact)
        self.exact_areas = [] if cut is None else sorted({block[:cut] for block in BLOCKS})

    def usable_sums(self, cells):
        """Yield each noisy sum that counts these cells and no others: its blocks, value and variance."""
        for row in self.rows.itertuples():
            answer, blocks = answer_of_cell(row.query), (self.spine[row.geolevel] == row.geocode).to_numpy()
            if set(answer[cells & POSSIBLE]) & set(answer[~cells & POSSIBLE]):
                continue
            numbers = getattr(row, "answer", None)
            values = dict(enumerate(row.value) if numbers is None else zip(numbers, row.value))
            needed = set(answer[cells & self.open[blocks].any(axis=0)])
            if needed and needed <= set(values):
                yield blocks, sum(values[each] for each in needed), len(needed) * row.variance

    def solve(self, cells):
        """Give the estimate and variance of one class in each of `AREAS`, or NaN where it has none."""
        count = len(BLOCKS)
        fixed = list(np.eye(count)[~self.open[:, cells].any(axis=1)])
        if cells[POSSIBLE].all():
            fixed += [np.char.startswith(BLOCKS, area) for area in self.exact_areas]
        E = np.array([np.zeros(count), *fixed], float)
        start, free = np.linalg.pinv(E) @ E @ self.truth[:, cells].sum(axis=1), linalg.null_space(E)
        sums = [np.append(blocks, value) / variance**0.5 for blocks, value, variance in self.usable_sums(cells)]
        A, y = np.hsplit(np.array([np.zeros(count + 1), *sums]), [count])
        design = A @ free
        inverse = linalg.pinv(design, atol=1e-9)
        gain = AREAS @ free @ inverse
        is_unbiased = np.abs(gain @ design - AREAS @ free).sum(axis=1) < 1e-8
        return np.where(is_unbiased, [AREAS @ start + gain @ (y[:, 0] - A @ start), (gain**2).sum(axis=1)], np.nan)

    def table(self, name):
        answer = answer_of_cell(name)
        return np.stack([self.solve(answer == each) for each in range(answer.max() + 1)], axis=2).reshape(2, -1)

    def ask(self, *question, **sums):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DasWarning)
            return self.release.estimate(*question, **sums, areas=pd.DataFrame({"GEOID": BLOCKS, **PLANS}))
