# The housing table of the 2020 redistricting (P.L. 94-171) file, in the words of the preset pl94_units.
named_tables:
  H1:
    title: Occupancy Status
    of: h1
    cell_prefix: H001
    cells:
      Occupied: {h1: Occupied}
      Vacant: {h1: Vacant}
