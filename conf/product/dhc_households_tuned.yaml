# The households of `dhc_households`, with less error in the published tables at half its privacy loss.
extends: dhc_households
name: dhc_households_tuned
title: Demographic and Housing Characteristics, households and housing units, tuned plan
stands_for: dhc_households
defaults: {spine: standard, estimator: bayes}

tables:
  - total
  - tenure
  - size
  - type
  - tenure*age_band
  - tenure*hispanic*race
  - owned*size*type
  - owned*age_band*type
  - owned*age_band*hispanic*race
  - owned*hispanic*race*size
  - hispanic*race*type

# `make tuned-dhc-plans` finds this budget, from made-up data.
budget:
  mechanism: discrete_gaussian
  delta: 1/10000000000
  rho: 3.85
  only_children: own_queries
  geolevels:
    us: 317/10000
    state: 500/10000
    county: 1588/10000
    tract: 6453/10000
    block_group: 1106/10000
    block: 36/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    size:                         [10/317, 50/500, 170/1588, 953/6453, 246/1106, 0]
    type:                         [10/317, 50/500, 100/1588, 686/6453, 244/1106, 0]
    tenure:                       [10/317, 50/500, 520/1588, 1283/6453, 152/1106, 36/36]
    tenure*age_band:              [10/317, 50/500, 100/1588, 976/6453, 201/1106, 0]
    hispanic*race*type:           [10/317, 50/500, 100/1588, 180/6453, 0, 0]
    owned*size*type:              [10/317, 50/500, 100/1588, 225/6453, 0, 0]
    owned*age_band*type:          [10/317, 50/500, 188/1588, 582/6453, 0, 0]
    tenure*hispanic*race:         [32/317, 50/500, 100/1588, 929/6453, 263/1106, 0]
    owned*hispanic*race*size:     [55/317, 50/500, 110/1588, 639/6453, 0, 0]
    owned*age_band*hispanic*race: [10/317, 50/500, 100/1588, 0, 0, 0]
    detailed:                     [150/317, 0, 0, 0, 0, 0]
