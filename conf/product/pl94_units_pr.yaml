# Puerto Rico is its own root, with its own shares.
extends: pl94_units
name: pl94_units_pr
title: Redistricting data (P.L. 94-171), housing units, Puerto Rico

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {state: 2, county: 5, tract: 11, block_group: 12, block: 15}

budget:
  mechanism: discrete_gaussian
  rho: 11417641/152349649
  delta: 1e-10
  geolevels:
    state: 5047/876580
    county: 18746/219145
    tract: 94451/262974
    block_group: 281911/657435
    block: 99/820
  queries:
    detailed: 1

# Applies only with given.release.
given:
  product: pl94_persons_pr
  residents: {hhgq: Household}
  occupied: Occupied
