"""How far the counts of two neighbours can lie apart. Every scale of noise follows from this.

A query puts each record in exactly one answer of one geounit of each level. So if a neighbour takes away at most k
records and adds at most k, it takes away a vector r and adds a vector a, neither negative and each summing to at most
k. The answers then move by at most 2k in L1, and by |a - r|^2 <= |a|^2 + |r|^2 <= 2k^2 in squared L2. Both are reached
when k records leave one answer for one other. What k is depends on the neighbours:

- **One record, with no households.** Its values change, so k = 1.
- **One whole household.** It changes in any way: its members, their number, its own row and its place. The cap looks
  at one household at a time, so no other household's records change, and this one has at most `cap` before and after.
  So k = cap, with a join or without.
- **One record that is joined to its household.** The person may move, and then the household that they leave and the
  one that they join both change in any way. Those have at most 2 x cap records before and after, so k = 2 x cap. The
  squared bound is four times that for one household, and not twice, as both can leave one answer for the same other.

The records may lie on different paths of the tree, whose geounits have different noise. That costs no more. A geounit
that loses n of them and gains m moves by at most n^2 + m^2 <= k (n + m) in squared L2, so each record that leaves or
arrives costs at most k times what one alone would on its path. One alone costs half of a budget that was set for k = 1,
on any path (see `das.model.budget`). There are at most 2k of them, so they cost at most k^2 times that budget. In L1
the costs just add up, to k times.

A row that `leave_out` excludes is simply no record, which can only make r or a smaller. Each bound is tight, unless
the invariants or the product's own rules forbid the worst pair.
"""

from das.model.households import Households

_HOUSEHOLDS_IN_A_MOVE = 2


def records_changed(households: Households | None) -> int:
    """Give k: the most records that a neighbour takes away, which is also the most that it adds."""
    if households is None:
        return 1
    if households.is_protected_whole:
        return households.cap
    return _HOUSEHOLDS_IN_A_MOVE * households.cap
