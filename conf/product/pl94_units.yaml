# The housing units run of the 2020 redistricting (P.L. 94-171) release, at the production settings.
name: pl94_units
title: Redistricting data (P.L. 94-171), housing units
records: {table: units, kind: Housing unit}

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract: 11, block_group: 12, block: 15}
  root: US

attributes:
  h1:
    column: HH_STATUS
    codes: {Vacant: 2, Occupied: 1}

exact_totals: block
bounds_on: h1
units:
  Housing unit: {where: {RTYPE: 2, GQTYPE_PL: 0, HH_STATUS: [1, 2]}}
  Adult correctional facility: {where: {RTYPE: 4, GQTYPE_PL: 1, HH_STATUS: 0}}
  Juvenile facility: {where: {RTYPE: 4, GQTYPE_PL: 2, HH_STATUS: 0}}
  Nursing facility: {where: {RTYPE: 4, GQTYPE_PL: 3, HH_STATUS: 0}}
  Other institution: {where: {RTYPE: 4, GQTYPE_PL: 4, HH_STATUS: 0}}
  College housing: {where: {RTYPE: 4, GQTYPE_PL: 5, HH_STATUS: 0}}
  Military quarters: {where: {RTYPE: 4, GQTYPE_PL: 6, HH_STATUS: 0}}
  Other noninstitutional facility: {where: {RTYPE: 4, GQTYPE_PL: 7, HH_STATUS: 0}}

budget:
  mechanism: discrete_gaussian
  rho: 11417641/152349649
  delta: 1e-10
  geolevels:
    us: 1/205
    state: 1/205
    county: 7/82
    tract: 364/1025
    block_group: 1759/4100
    block: 99/820
  queries:
    detailed: 1

# Applies only with given.release.
given:
  product: pl94_persons
  residents: {hhgq: Household}
  occupied: Occupied
