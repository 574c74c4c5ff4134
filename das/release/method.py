"""The choice of estimator and solver, and whether they can serve a run."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from das.estimate.family import NATIVE, Solver
from das.model.product import Product
from das.model.tree import widest_family
from das.spark import Cluster
from das.store.release import Release


@dataclass(frozen=True)
class Method:
    estimator: str
    solver: str

    def open_solver(self) -> AbstractContextManager[Solver]:
        if self.solver == "native":
            return nullcontext(NATIVE)
        from das.estimate.gurobi import gurobi_solver

        return gurobi_solver()


def choose_method(product: Product, estimator: str | None, solver: str | None) -> Method:
    return Method(estimator or "topdown", solver or "native")


def check_solver(cluster: Cluster, method: Method, release: Release) -> None:
    """Try Gurobi's licence, here and on the executors, at the size of the largest family that there could be."""
    if method.solver != "gurobi":
        return
    from das.estimate.gurobi import check_licence

    product, layout = release.product, release.layout()
    children = max(layout["widest_family_in_packs"], widest_family(release.upper_tree()))
    variables = children * sum(query.size for query in product.queries)
    if product.exact_level > 0 and product.types.size > 3:  # exact areas are variables too
        variables += layout["blocks"] * product.types.size
    check_licence(variables)
    cluster.map(
        "Checking the Gurobi licence", check_licence, [variables] * cluster.session.sparkContext.defaultParallelism
    )
