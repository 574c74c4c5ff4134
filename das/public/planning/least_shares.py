"""The shares of the budget that a user sets aside in a search: for a "LEVEL", or for one "LEVEL/TABLE"."""

from collections.abc import Mapping, Sequence

import numpy as np

from das.errors import BadInput
from das.model.agreement import agreement_of
from das.model.arrays import Floats
from das.model.document import Node
from das.model.product import Product
from das.model.schema import Query, is_finer
from das.public.planning.allocation import levels_with_cells
from das.public.planning.scored_tables import ScoredTable, kind_and_table

_MOST_SET_ASIDE = 0.75  # of the budget, since every level needs some of the rest


def check_least_shares(product: Product, shares: Mapping[str, float], tables: Sequence[ScoredTable]) -> None:
    """Refuse a level or a table that is unknown, and shares that leave too little of the budget."""
    for name in shares:
        level, table = kind_and_table(name)
        Node(level, "search.least_shares").choice(*product.hierarchy.levels)
        if table is not None:
            Node(table, "search.least_shares").choice(*(each.name for each in tables))
    if sum(shares.values()) > _MOST_SET_ASIDE:
        raise BadInput(
            f"search.least_shares sum to {sum(shares.values()):g} of the budget, and the limit is {_MOST_SET_ASIDE}. "
            "Give each level a smaller share, such as 'state:0.05,county:0.1'."
        )


def least_shares_of(
    product: Product,
    set_aside: Mapping[str, float],
    tables: Sequence[ScoredTable],
    candidates: Sequence[Query],
    *,
    measures_cells: bool,
) -> Floats | None:
    """Give the least share of each query at each level, from what is set aside for some "LEVEL" or "LEVEL/TABLE".

    A level's share is divided evenly among the tables that are not exact there. In a small input an area has few
    children, whose sums tell it enough. In a whole country it needs its own answers.
    """
    if not set_aside:
        return None
    agreement, levels = agreement_of(product), product.hierarchy.levels
    has_cells = levels_with_cells(len(levels), measures_cells=measures_cells)
    least = np.zeros((len(levels), len(candidates)))
    for name, share in set_aside.items():
        level_name, table_name = kind_and_table(name)
        level = levels.index(level_name)
        wanted = {table.query.axes for table in tables if not table_name or table.name == table_name}
        takers = []
        for number, query in enumerate(candidates):
            is_given = agreement.repeats_counts and is_finer(agreement.held, query)
            is_invariant = not query.axes and level <= product.exact_level
            is_only_for_root = query.size == product.schema.size and not has_cells[level]
            if query.axes in wanted and not (is_given or is_invariant or is_only_for_root):
                takers.append(number)
        if not takers:
            raise BadInput(
                f"search.least_shares: {name} can take no share, since it is exact or is measured only at the root. "
                "Leave it out."
            )
        for number in takers:
            least[level, number] += share / len(takers)
    return least
