"""The choice of estimator and solver, and whether they can serve a run."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from das.engine.tasks import Engine
from das.errors import BadInput
from das.model.neighbours import Earlier
from das.model.product import OccupancyRule, Product
from das.model.tree import Geounits, widest_family
from das.public.estimate.basis import basis_of
from das.public.estimate.family import NATIVE, Solver
from das.public.estimate.gls import Estimates
from das.public.estimate.level import Evidence, own_evidence
from das.public.estimate.measurements import Measurements
from das.public.estimate.prior import Draw, with_prior
from das.public.estimate.subtree import subtree_evidence
from das.store.release import PublicFiles

EXACT, BY_QUERY = "exact", "by_query"  # the two forms of GLS
# These presets were released with this default, so a command that names no estimator must keep giving it.
_DEFAULT_TO_TOPDOWN = ("demo2010_persons", "dhc_households", "dhc_persons")


@dataclass(frozen=True)
class Method:
    """How measurements become counts: which estimator, and which solver."""

    estimator: str
    solver: str

    def gls(self, product: Product) -> str | None:
        """Give the form of GLS by which each geounit is first estimated from its whole subtree, if it is."""
        if self.estimator == "topdown":
            return None
        return gls_form(product)

    def keeps_tables(self, product: Product) -> bool:
        """Say whether rounding also keeps the product's tables near. TopDown and exact GLS keep only the nesting."""
        return self.estimator == "bayes" or self.gls(product) == BY_QUERY

    def evidence(
        self, product: Product, geounits: Geounits, known: Estimates | Measurements, draw: Draw | None = None
    ) -> Evidence:
        """Turn what is known of some geounits into what their families are solved to fit.

        With `draw`, `bayes` gives a draw from its posterior.
        """
        if isinstance(known, Estimates):
            measured = subtree_evidence(basis_of(product), geounits.level, known)
            if draw is not None and draw.keeps_exact_gls:
                return measured
        else:
            # In the lowest areas, the prior fixes the totals.
            one_pass = self.estimator == "bayes" and geounits.level == product.hierarchy.lowest
            measured = own_evidence(product, geounits.level, known, one_pass=one_pass)
        if self.estimator == "bayes":
            return with_prior(product, geounits, measured, draw)
        return measured

    def open_solver(self) -> AbstractContextManager[Solver]:
        """Give the solver, for the length of a `with` block."""
        if self.solver == "native":
            return nullcontext(NATIVE)
        from das.public.estimate.gurobi import gurobi_solver

        return gurobi_solver()


def gls_form(product: Product) -> str:
    """Choose exact GLS if it fits. The product alone settles that, so no noise has a say."""
    return BY_QUERY if product.groups or basis_of(product).obstacle else EXACT


def choose_method(
    product: Product, estimator: str | None, solver: str | None, earlier: Sequence[Earlier] = ()
) -> Method:
    """Fill in the defaults. `earlier` has the releases that this one builds on, the given one first."""
    if product.groups and (estimator not in (None, "gls") or solver not in (None, "native")):
        raise BadInput(f"{product.name} has one way of estimating its tables. Leave out estimator and solver.")
    usual = "topdown" if product.name in _DEFAULT_TO_TOPDOWN else "gls"
    # The prior takes a block's residents for a guide to its occupied units, and linking needs the two to fit. After
    # any other release, `gls` was released as the default, and must stay so.
    if isinstance(product.given, OccupancyRule) and earlier and earlier[0].is_tuned:
        usual = "bayes"
    return Method(estimator=estimator or product.default_estimator or usual, solver=solver or "native")


def check_solver(engine: Engine, method: Method, release: PublicFiles) -> None:
    """Try Gurobi's licence, here and on the workers, at the size of the largest family that there could be."""
    if method.solver != "gurobi":
        return
    if not release.product.measures_cells:
        raise BadInput(f"{release.product.name} measures only tables, which need no general solver. Leave out solver.")
    from das.public.estimate.gurobi import check_licence

    product, layout = release.product, release.layout()
    children = max(layout.widest_family_in_packs, widest_family(release.upper_tree()))
    variables = children * sum(query.size for query in product.queries)
    if product.exact_level > 0 and product.types.size > 3:  # exact areas are variables too
        variables += layout.blocks * product.types.size
    check_licence(variables)
    engine.map("Checking the Gurobi licence", check_licence, [variables] * engine.workers)
