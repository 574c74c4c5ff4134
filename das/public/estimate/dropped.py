"""Making up for the records that a cap on households dropped, where a given release says how many there should be.

The solver would spread the shortfall evenly over the cells, which would swamp the small ones. But a cap drops records
roughly in proportion, and only noise is even. So the part of the shortfall that noise cannot explain is shared in
proportion first.
"""

from dataclasses import replace

import numpy as np

from das.model.arrays import Ints
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates

_DEVIATIONS = 2  # of a total's noise: a shortfall within this is left to the solver


def with_dropped(basis: Basis, capped: Estimates, totals: Ints) -> Estimates:
    """Scale some geounits' estimates up toward their given totals, which are by geounit and then type."""
    product = basis.product
    type_of_cell = product.answers(product.types)[basis.cells[:, 0]]
    is_of_type = np.eye(product.types.size)[type_of_cell]  # by dense cell, then type
    variances = np.einsum("it,nij,jt->nt", is_of_type, capped.covariance[:, 0], is_of_type) * basis.shape[1]
    estimated = capped.mean.sum(axis=2) @ is_of_type
    noise = _DEVIATIONS * np.sqrt(np.maximum(variances, 0))
    dropped = np.maximum(totals - estimated - noise, 0)
    # Where a total is itself mostly noise, its cells give no proportions to go by.
    has_proportions = capped.informed[:, None] & (estimated > np.maximum(noise, dropped))
    factors = 1 + np.divide(dropped, estimated, out=np.zeros_like(dropped), where=has_proportions)
    return replace(capped, mean=capped.mean * factors[:, type_of_cell, None])
