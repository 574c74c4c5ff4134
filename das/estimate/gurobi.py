"""The same L2 and L1 problems, solved by Gurobi."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import gurobipy as gp
import numpy as np
from scipy import sparse

from das.errors import BadInput, DasError
from das.estimate.family import Solver
from das.estimate.general import programme
from das.estimate.problem import Constraints, Objective
from das.estimate.rounding import Network
from das.model.arrays import Floats, Ints

_LARGEST_LIMIT = 2000  # a licence that takes more variables than this has no limit


@contextmanager
def gurobi_solver() -> Iterator[Solver]:
    """One environment, and so one licence token, for a whole task."""
    with _environment() as env:
        yield Solver(partial(_least_squares, env), partial(_flow, env))


def check_licence(variables: int) -> None:
    """Refuse unless Gurobi will solve a quadratic model of this size here."""
    try:
        with _environment() as env, gp.Model(env=env) as model:
            v = model.addMVar(min(variables, _LARGEST_LIMIT + 1))
            model.setObjective(v @ v)
            model.optimize()
    except gp.GurobiError as error:
        small = error.errno == gp.GRB.Error.SIZE_LIMIT_EXCEEDED
        cause = (
            f"is too small: a family can have {variables:,} variables" if small else f"is missing or invalid ({error})"
        )
        raise BadInput(
            f"The Gurobi licence {cause}. Point GRB_LICENSE_FILE at a full licence on every machine, "
            "or use solver=native, which needs none."
        ) from None


def _environment() -> gp.Env:
    return gp.Env(params={"OutputFlag": 0, "Threads": 1, "BarConvTol": 1e-12})


def _least_squares(env: gp.Env, objective: Objective, constraints: Constraints) -> tuple[Floats, bool]:
    problem = programme(objective, constraints)
    with gp.Model(env=env) as model:
        v = model.addMVar(len(problem.q), lb=problem.least, ub=problem.most)
        model.setMObjective(sparse.csr_matrix(problem.P / 2), problem.q, 0.0)
        fixed = problem.lower == problem.upper
        for sense, side, rows in (
            ("=", problem.upper, fixed),
            ("<", problem.upper, ~fixed),
            (">", problem.lower, ~fixed),
        ):
            rows = rows & np.isfinite(side)
            if rows.any():
                model.addMConstr(sparse.csr_matrix(problem.A[rows]), v, sense, side[rows])
        model.optimize()
        if model.Status not in (gp.GRB.OPTIMAL, gp.GRB.SUBOPTIMAL):
            raise DasError(f"Gurobi ended a family with status {model.Status}. Run `das estimate` with solver=native.")
        return problem.solution(np.asarray(v.X)), False


def incidence(network: Network) -> sparse.csr_matrix:
    """Each node's outflow less its inflow, as a matrix over the arcs."""
    arcs = len(network.tails)
    at = (np.concatenate([network.tails, network.heads]), np.tile(np.arange(arcs), 2))
    return sparse.csr_matrix((np.repeat([1.0, -1.0], arcs), at), shape=(len(network.supplies), arcs))


def _flow(env: gp.Env, network: Network) -> Ints | None:
    with gp.Model(env=env) as model:
        model.Params.Method = 1  # simplex ends at a vertex, and a network's vertices are whole
        flows = model.addMVar(len(network.tails), ub=network.capacities, obj=network.costs)
        model.addMConstr(incidence(network), flows, "=", network.supplies.astype(float))
        model.optimize()
        return np.rint(flows.X).astype(np.int64) if model.Status == gp.GRB.OPTIMAL else None
