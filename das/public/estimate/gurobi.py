"""The same L2 and L1 problems, solved by Gurobi."""

import atexit
import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import gurobipy as gp
import numpy as np
from scipy import sparse

from das.errors import BadInput, DasError
from das.model.arrays import Floats, Ints
from das.public.estimate.family import Solver
from das.public.estimate.general import programme
from das.public.estimate.problem import Constraints, Objective
from das.public.estimate.rounding import Network

_LARGEST_LIMIT = 2000  # a licence that takes more variables than this has no limit
_WAITS = (1, 2, 4, 8, 16, 32, 60, 60, 60, 60)  # seconds, between requests for a licence
# A missing licence and a busy token server have the same error number, and only their words differ.
_BUSY = re.compile(r"token|server|use limit|in use|busy|sessions|connect|timed? ?out", re.IGNORECASE)
_STATUSES = {getattr(gp.GRB.Status, name): name for name in dir(gp.GRB.Status) if name.isupper()}
_environments: dict[int, gp.Env] = {}  # by process, since a forked worker cannot use its parent's


@contextmanager
def gurobi_solver() -> Iterator[Solver]:
    """Provide the solver for one task. All the tasks of a worker share one environment, and so one licence token."""
    try:
        env = _environment()
        yield Solver(least_squares=partial(_least_squares, env), flow=partial(_flow, env))
    except gp.GurobiError as error:
        close_environment()  # its token may have been lost
        raise DasError(
            f"Gurobi failed with error {error.errno}: {error}. Repeat the command, or use solver=native."
        ) from None


def check_licence(variables: int) -> None:
    """Refuse unless Gurobi will solve a quadratic model of this size here."""
    try:
        with gp.Model(env=_environment()) as model:
            v = model.addMVar(min(variables, _LARGEST_LIMIT + 1))
            model.setObjective(v @ v)
            model.optimize()
    except gp.GurobiError as error:
        close_environment()
        if error.errno == gp.GRB.Error.SIZE_LIMIT_EXCEEDED:
            cause = f"is too small: a family can have {variables:,} variables"
        elif _is_busy(error):
            cause = f"server was still busy or out of reach after {len(_WAITS) + 1} tries ({error})"
        else:
            cause = f"is missing or invalid ({error})"
        raise BadInput(
            f"The Gurobi licence {cause}. Point GRB_LICENSE_FILE at a full licence on every machine, "
            "or use solver=native, which needs none."
        ) from None


@atexit.register
def close_environment() -> None:
    """Give back this process's licence token."""
    if (env := _environments.pop(os.getpid(), None)) is not None:
        env.dispose()


def _environment() -> gp.Env:
    if os.getpid() not in _environments:
        _environments[os.getpid()] = _new_environment()
    return _environments[os.getpid()]


def _new_environment() -> gp.Env:
    """Start an environment, waiting and asking again while the licence server is busy."""
    params = {"OutputFlag": 0, "Threads": 1, "BarConvTol": 1e-12}
    for wait in _WAITS:
        try:
            return gp.Env(params=params)
        except gp.GurobiError as error:
            if not _is_busy(error):
                raise
        time.sleep(wait * random.SystemRandom().uniform(0.5, 1.5))  # so that workers do not all ask again at once
    return gp.Env(params=params)


def _is_busy(error: gp.GurobiError) -> bool:
    if error.errno == gp.GRB.Error.NO_LICENSE:
        return bool(_BUSY.search(str(error)))
    return error.errno in (gp.GRB.Error.NETWORK, gp.GRB.Error.JOB_REJECTED, gp.GRB.Error.CSWORKER)


def _stopped(model: gp.Model, step: str) -> DasError:
    return DasError(
        f"Gurobi ended a family's {step} with status {_STATUSES.get(model.Status, 'unknown')} ({model.Status}). "
        "The measurements are kept: run `das estimate` with solver=native."
    )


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
        if model.Status in (gp.GRB.SUBOPTIMAL, gp.GRB.NUMERIC):  # our tolerance is tighter than it can always reach
            model.reset()
            model.Params.BarConvTol = 1e-8
            model.Params.NumericFocus = 3
            model.optimize()
        if model.Status != gp.GRB.OPTIMAL:
            raise _stopped(model, "least squares")
        return problem.solution(np.asarray(v.X)), False


def incidence(network: Network) -> sparse.csr_matrix:
    """Give each node's outflow less its inflow, as a matrix over the arcs."""
    arcs = len(network.tails)
    at = (np.concatenate([network.tails, network.heads]), np.tile(np.arange(arcs), 2))
    return sparse.csr_matrix((np.repeat([1.0, -1.0], arcs), at), shape=(len(network.supplies), arcs))


def _flow(env: gp.Env, network: Network) -> Ints | None:
    with gp.Model(env=env) as model:
        model.Params.Method = 1  # simplex ends at a vertex, and a network's vertices are whole
        flows = model.addMVar(len(network.tails), ub=network.capacities, obj=network.costs)
        model.addMConstr(incidence(network), flows, "=", network.supplies.astype(float))
        model.optimize()
        if model.Status in (gp.GRB.INFEASIBLE, gp.GRB.INF_OR_UNBD):  # every arc is bounded
            return None
        if model.Status != gp.GRB.OPTIMAL:
            raise _stopped(model, "rounding")
        return np.rint(flows.X).astype(np.int64)
