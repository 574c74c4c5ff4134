"""The names in the Bureau's Noisy Measurement File. A geounit's code there begins with its parent's."""

from das.model.schema import Query

LEVELS = {
    "us": "US",
    "state": "State",
    "county": "County",
    "tract": "Tract",
    "block_group": "Block_Group",
    "block": "Block",
}
RUNS = {
    "pl94_persons": "US_Person_PL_PROD",
    "pl94_units": "US_Unit_PL_PROD",
    "pl94_persons_pr": "PR_Person_PL_PROD",
    "pl94_units_pr": "PR_Unit_PL_PROD",
}
# The two kinds of row.
QUERIES = "DPQuery"
CONSTRAINTS = "Constraint"
# The constraints that say what units a block has.
LOWER = "hhgq_total_lb_con"
UPPER = "hhgq_total_ub_con"
TOTAL = "total_con"

STATE_TOTALS = "state_totals.csv"  # ours: the layout has no place for them


def query_name(query: Query) -> str:
    """Give the Bureau's name for a query."""
    return f"{query.name.replace('*', ' * ')}_dpq"
