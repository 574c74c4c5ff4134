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
    us: 567/10000
    state: 500/10000
    county: 1746/10000
    tract: 6045/10000
    block_group: 1106/10000
    block: 36/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    size:                         [10/567, 50/500, 215/1746, 926/6045, 251/1106, 0]
    type:                         [10/567, 50/500, 100/1746, 657/6045, 249/1106, 0]
    tenure:                       [10/567, 50/500, 531/1746, 834/6045, 37/1106, 0]
    tenure*age_band:              [10/567, 50/500, 100/1746, 925/6045, 200/1106, 0]
    hispanic*race*type:           [10/567, 50/500, 100/1746, 172/6045, 0, 0]
    owned*size*type:              [10/567, 50/500, 100/1746, 216/6045, 0, 0]
    owned*age_band*type:          [10/567, 50/500, 265/1746, 608/6045, 0, 0]
    tenure*hispanic*race:         [200/567, 50/500, 100/1746, 972/6045, 369/1106, 36/36]
    owned*hispanic*race*size:     [137/567, 50/500, 135/1746, 735/6045, 0, 0]
    owned*age_band*hispanic*race: [10/567, 50/500, 100/1746, 0, 0, 0]
    detailed:                     [150/567, 0, 0, 0, 0, 0]
