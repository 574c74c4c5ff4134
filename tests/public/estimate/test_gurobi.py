"""Gurobi's licence and statuses, with stand-ins for a token server and for a solve that goes wrong."""

from unittest.mock import Mock

import gurobipy as gp
import pytest
from families import random_family

from das.errors import BadInput, DasError
from das.public.estimate import descent, gurobi
from das.public.estimate.rounding import rounding_network

BUSY = gp.GurobiError(gp.GRB.Error.NO_LICENSE, "Request denied: use limit (2) exceeded")


@pytest.fixture
def waits(monkeypatch):
    gurobi.close_environment()
    monkeypatch.setattr(gurobi, "time", clock := Mock())  # not time.sleep itself, which Spark's threads call too
    yield clock.sleep
    gurobi.close_environment()


def test_a_busy_token_server_is_asked_again_and_its_token_is_kept(monkeypatch, waits):
    monkeypatch.setattr(gp, "Env", server := Mock(side_effect=[BUSY] * 4 + [gp.Env(params={"OutputFlag": 0})]))
    for _ in range(3):
        with gurobi.gurobi_solver():
            pass
    first, *_, last = (call.args[0] for call in waits.call_args_list)
    assert (server.call_count, waits.call_count) == (5, 4) and last > 2 * first


@pytest.mark.parametrize(
    ("error", "tries", "message"),
    [(BUSY, 11, "still busy"), (gp.GurobiError(gp.GRB.Error.NO_LICENSE, "No Gurobi license found"), 1, "missing")],
)
def test_no_licence_is_refused_for_its_real_cause(monkeypatch, waits, error, tries, message):
    monkeypatch.setattr(gp, "Env", server := Mock(side_effect=error))
    with pytest.raises(BadInput, match=message):
        gurobi.check_licence(10)
    assert server.call_count == tries


@pytest.mark.parametrize("status", ["SUBOPTIMAL", "NUMERIC", "TIME_LIMIT"])
def test_an_answer_that_is_not_optimal_is_reported_by_its_status(monkeypatch, status):
    class Stopping(gp.Model):
        Status = getattr(gp.GRB, status)

    family = random_family(1, max_children=2)
    network = rounding_network(
        descent.coordinate_descent(family.objective, family.constraints), family.constraints, family.nesting, roam=True
    )
    monkeypatch.setattr(gp, "Model", Stopping)
    with gurobi.gurobi_solver() as solver:
        with pytest.raises(DasError, match=f"least squares with status {status}"):
            solver.least_squares(family.objective, family.constraints)
        with pytest.raises(DasError, match=f"rounding with status {status}"):
            solver.flow(network)
