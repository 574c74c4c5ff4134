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
    us: 304/10000
    state: 500/10000
    county: 1950/10000
    tract: 6104/10000
    block_group: 1105/10000
    block: 37/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    size:                         [10/304, 50/500, 174/1950, 929/6104, 244/1105, 0]
    type:                         [10/304, 50/500, 100/1950, 599/6104, 241/1105, 0]
    tenure:                       [10/304, 50/500, 680/1950, 1316/6104, 153/1105, 37/37]
    tenure*age_band:              [10/304, 50/500, 100/1950, 843/6104, 199/1105, 0]
    hispanic*race*type:           [10/304, 50/500, 100/1950, 146/6104, 0, 0]
    owned*size*type:              [10/304, 50/500, 100/1950, 190/6104, 0, 0]
    owned*age_band*type:          [10/304, 50/500, 304/1950, 603/6104, 0, 0]
    tenure*hispanic*race:         [36/304, 50/500, 100/1950, 809/6104, 268/1105, 0]
    owned*hispanic*race*size:     [38/304, 50/500, 192/1950, 669/6104, 0, 0]
    owned*age_band*hispanic*race: [10/304, 50/500, 100/1950, 0, 0, 0]
    detailed:                     [150/304, 0, 0, 0, 0, 0]
