# Puerto Rico is its own root, with its own shares.
extends: pl94_persons
name: pl94_persons_pr
title: Redistricting data (P.L. 94-171), persons, Puerto Rico

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {state: 2, county: 5, tract: 11, block_group: 12, block: 15}

budget:
  mechanism: discrete_gaussian
  rho: 293764/114921
  delta: 1e-10
  geolevels:
    state: 689/4099
    county: 695/4099
    tract: 772/4099
    block_group: 1778/4099
    block: 165/4099
  queries:  # each query's share of state, county, tract, block_group, block
    total:                      [0, 3126/4097, 1467/4102, 1876/4103, 5/4097]
    cenrace:                    [11/108, 10/4097, 13/4102, 4/4103, 9/4097]
    hispanic:                   [11/108, 10/4097, 1/586, 4/4103, 5/4097]
    votingage:                  [11/108, 10/4097, 1/586, 4/4103, 5/4097]
    hhinstlevels:               [11/108, 10/4097, 1/586, 4/4103, 5/4097]
    hhgq:                       [11/108, 10/4097, 1/586, 4/4103, 5/4097]
    hispanic*cenrace:           [53/513, 28/4097, 866/2051, 749/4103, 21/4097]
    votingage*cenrace:          [53/513, 28/4097, 15/2051, 10/4103, 21/4097]
    votingage*hispanic:         [11/108, 10/4097, 1/586, 4/4103, 5/4097]
    votingage*hispanic*cenrace: [56/513, 101/4097, 50/2051, 27/4103, 71/4097]
    detailed:                   [25/342, 754/4097, 725/4102, 1417/4103, 3945/4097]

estimation:
  totals_first: [county, tract, block_group]
  rounding: [hispanic, cenrace]
