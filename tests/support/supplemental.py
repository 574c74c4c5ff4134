"""The Bureau's 90% margins for a state's cells of the Supplemental DHC, from its production budget."""

import numpy as np

# For each table: the margin of a measured cell for everyone, for A to G, and for H and I; and how many measured cells
# each published one adds up.
BUREAU_MARGINS = {
    "num_PH1": ((200, 68, 200), [2, 1, 1]),
    "PH2": ((200,), [8, *[2, 1, 1] * 4]),
    "PH3": ((200, 20, 200), [7, 1, 4, 1, 1, 1, 1, 2, 1, 1]),
    "PH4": ((200, 68, 200), [2, 1, 1]),
    "PH6": ((200,), [16, *[4, 1, 1, 1, 1] * 4]),
    "PH7": ((200, 68, 200), [3, 1, 1, 1]),
    "denom_PH1": ((200, 68, 200), [1]),
    "denom_PH5": ((200, 68, 200), [1]),
    "denom_PH8": ((200, 68, 200), [2, 1, 1]),
}


def bureau_margins(table):
    """Each iteration's margins, by cell."""
    margins, cells = BUREAU_MARGINS[table]
    sets = zip(([""], "ABCDEFG", "HI"), margins)
    return {table + ending: margin * np.sqrt(cells) for endings, margin in sets for ending in endings}
