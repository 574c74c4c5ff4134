"""The native L2 solver and the rounding against general solvers, on the families of a real run.

Every L2 solver gets the problem without the parent's zero cells, in whichever form and at whichever tolerance is
fastest for it while every entry stays within `ACCURACY` of the optimum. Building its matrices is not timed.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import clarabel
import highspy
import numpy as np
import osqp
import piqp
from scipy import sparse

from benchmarks.common import quietly, real_input, report
from das import api
from das.engine import choice
from das.engine.tasks import IN_PROCESS
from das.model.arrays import Floats, Ints
from das.public.estimate import family, level
from das.public.estimate.general import Programme, clarabel_arguments, programme
from das.public.estimate.gurobi import incidence
from das.public.estimate.problem import Constraints, Objective
from das.public.estimate.rounding import Network, cheapest_flow, rounding_network
from das.public.release import stages

ACCURACY = 0.01  # records
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10)
SAMPLE = {"block": 40, "block_group": 40, "tract": 3, "county": 1, "state": 1, "us": 1}
_GIVE_UP = 5.0  # seconds for one attempt


@dataclass(frozen=True)
class Family:
    objective: Objective
    constraints: Constraints
    nesting: Ints


def families_of(release: str, estimator: str) -> dict[str, list[Family]]:
    """The problem for the cells of every family that a run solves, by the children's level."""
    found: dict[str, list[Family]] = defaultdict(list)
    solve_level = stages.solve_level

    def recording(product: Any, parents: Any, children: Any, *rest: Any) -> Any:
        def solve_family(solver: Any, objective: Objective, constraints: Any, nesting: Ints, *rest: Any) -> Any:
            def least_squares(given: Objective, held: Constraints) -> tuple[Floats, bool]:
                if given is objective:
                    found[product.hierarchy.levels[children.level]].append(Family(given, held, nesting))
                return solver.least_squares(given, held)

            return family.solve_family(
                family.Solver(least_squares, solver.flow), objective, constraints, nesting, *rest
            )

        with mock.patch.object(level, "solve_family", solve_family):
            return solve_level(product, parents, children, *rest)

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(stages, "solve_level", recording),
        mock.patch.object(choice, "_default", return_value=IN_PROCESS),  # where the recording reaches the tasks
        quietly(),
    ):
        api.estimate(f"release={release}", f"output.path={scratch}/out", f"estimator={estimator}")
    return found


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best of three, for anything quick."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.05:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def with_osqp(p: Programme, tolerance: float) -> Callable[[], Floats]:
    bounded = np.flatnonzero(np.isfinite(p.least))
    A = sparse.csc_matrix(sparse.vstack([p.A, sparse.eye_array(len(p.q), format="csr")[bounded]]))
    P = sparse.csc_matrix(sparse.triu(p.P))
    lower = np.r_[p.lower, p.least[bounded]]
    upper = np.r_[p.upper, p.most[bounded]]
    solver = osqp.OSQP()

    def solve() -> Floats:
        settings = {"eps_abs": tolerance, "eps_rel": 0, "polishing": True, "max_iter": 10**5, "time_limit": _GIVE_UP}
        solver.setup(P, p.q, A, lower, upper, verbose=False, **settings)
        return solver.solve(raise_error=False).x

    return solve


def with_piqp(p: Programme, tolerance: float) -> Callable[[], Floats]:
    fixed = p.lower == p.upper
    P, A, G = (sparse.csc_matrix(matrix) for matrix in (p.P, p.A[fixed], p.A[~fixed]))

    def solve() -> Floats:
        solver = piqp.SparseSolver()
        settings = solver.settings
        settings.eps_abs = settings.eps_duality_gap_abs = tolerance
        settings.eps_rel = settings.eps_duality_gap_rel = tolerance / 1000
        solver.setup(P, p.q, A, p.upper[fixed], G, p.lower[~fixed], p.upper[~fixed], p.least, p.most)
        solver.solve()
        return solver.result.x

    return solve


def with_clarabel(p: Programme, tolerance: float) -> Callable[[], Floats]:
    arguments = clarabel_arguments(p, tolerance)
    return lambda: np.array(clarabel.DefaultSolver(*arguments).solve().x)


GENERAL = {"OSQP": with_osqp, "PIQP": with_piqp, "Clarabel": with_clarabel}


def l2_times(each: Family) -> dict[str, float]:
    """A solver that never comes near enough is charged only its slowest attempt."""
    forms = [programme(each.objective, each.constraints)]
    if (
        forms[0].q.size < 3000
        and (plain := programme(each.objective, each.constraints, lift=False)).q.size < forms[0].q.size
    ):
        forms.append(plain)
    optimum = forms[0].solution(with_piqp(forms[0], 1e-10)())
    native, (x, _) = timed(partial(family.NATIVE.least_squares, each.objective, each.constraints))
    if np.abs(x - optimum).max() > ACCURACY:
        raise SystemExit(f"The native solver is {np.abs(x - optimum).max():.3g} records from the optimum.")

    def fastest(prepare: Callable[[Programme, float], Callable[[], Floats]], form: Programme) -> float:
        spent = 0.0
        for tolerance in TOLERANCES:
            seconds, v = timed(prepare(form, tolerance))
            spent += seconds
            if np.abs(form.solution(np.array(v, float)) - optimum).max() <= ACCURACY or spent > _GIVE_UP:
                break
        return seconds

    return {"native": native, **{name: min(fastest(solve, form) for form in forms) for name, solve in GENERAL.items()}}


def highs_attempts(network: Network) -> Iterator[tuple[str, Callable[[], float]]]:
    matrix, model = sparse.csc_matrix(incidence(network)), highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_ = network.costs
    model.col_lower_ = 0 * network.costs
    model.col_upper_ = network.capacities
    model.row_lower_ = model.row_upper_ = network.supplies
    model.a_matrix_.start_ = matrix.indptr
    model.a_matrix_.index_ = matrix.indices
    model.a_matrix_.value_ = matrix.data
    for presolve, strategy in (("off", 1), ("on", 1), ("off", 4)):
        highs = highspy.Highs()
        options: dict[str, Any] = {
            "output_flag": False,
            "threads": 1,
            "solver": "simplex",
            "simplex_strategy": strategy,
        }
        options |= {"presolve": presolve, "simplex_scale_strategy": 0}
        for name, value in options.items():
            highs.setOptionValue(name, value)

        def solve(highs: Any = highs) -> float:
            highs.passModel(model)
            highs.run()
            return highs.getObjectiveValue()

        yield f"presolve {presolve}, {'dual' if strategy == 1 else 'primal'}", solve


def rounding_times(each: Family) -> dict[str, float]:
    x, _ = family.NATIVE.least_squares(each.objective, each.constraints)
    network = rounding_network(x, each.constraints, each.nesting)
    if network is None or not len(network.tails):
        return {}
    ours, flows = timed(partial(cheapest_flow, network))
    times = {"native": ours}
    for name, solve in highs_attempts(network):
        times[name], cost = timed(solve)
        if abs(cost - flows @ network.costs) > 0.5:
            raise SystemExit("The rounding and HiGHS disagree on the optimum.")
    return times


def compared(name: str, sample: list[Family], times_of: Callable[[Family], dict[str, float]]) -> dict[str, Any]:
    times = [found for found in map(times_of, sample) if found]
    mean = {solver: 1000 * float(np.mean([each[solver] for each in times])) for solver in times[0]}
    native = mean.pop("native")
    (cells, children) = np.mean([each.constraints.shape for each in sample], axis=0)
    best = min(mean, key=mean.__getitem__)
    size = {"children": name, "mean size": f"{children:.0f} x {cells:.0f}"}
    return {**size, "native, ms": native, "fastest other": best, "its ms": mean[best], "ratio": mean[best] / native}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with quietly():
            source = real_input("rhode_island_2010")
            api.measure(f"input.path={source}", f"output.path={scratch}/nmf", "noise.test_seed=1")
        families = {estimator: families_of(f"{scratch}/nmf", estimator) for estimator in ("topdown", "gls")}
    l2, rounding = [], []
    for estimator, by_level in families.items():
        for name in (name for name in SAMPLE if by_level[name] and (estimator, name) != ("gls", "block")):
            if estimator == "gls" and name != "block_group":  # H is dense there, which only handicaps the others
                continue
            chosen = np.random.default_rng(0).permutation(len(by_level[name]))[: SAMPLE[name]]
            sample = [by_level[name][i] for i in chosen]
            l2.append({"estimator": estimator, **compared(name, sample, l2_times)})
            if estimator == "topdown":
                rounding.append(compared(name, sample, rounding_times))
    report("family_l2", l2)
    report("rounding", rounding)


if __name__ == "__main__":
    main()
