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
    us: 545/10000
    state: 1082/10000
    county: 2364/10000
    tract: 4867/10000
    block_group: 1105/10000
    block: 37/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    size:                         [15/545, 106/1082, 200/2364, 709/4867, 155/1105, 0]
    type:                         [15/545, 70/1082, 200/2364, 189/4867, 142/1105, 0]
    tenure:                       [149/545, 305/1082, 539/2364, 1098/4867, 111/1105, 0]
    tenure*age_band:              [15/545, 70/1082, 200/2364, 336/4867, 139/1105, 0]
    hispanic*race*type:           [15/545, 70/1082, 200/2364, 330/4867, 88/1105, 0]
    owned*size*type:              [15/545, 70/1082, 200/2364, 404/4867, 126/1105, 0]
    owned*age_band*type:          [41/545, 181/1082, 225/2364, 582/4867, 0, 0]
    tenure*hispanic*race:         [59/545, 70/1082, 200/2364, 412/4867, 267/1105, 37/37]
    owned*hispanic*race*size:     [56/545, 70/1082, 200/2364, 565/4867, 77/1105, 0]
    owned*age_band*hispanic*race: [15/545, 70/1082, 200/2364, 242/4867, 0, 0]
    detailed:                     [150/545, 0, 0, 0, 0, 0]
