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
    us: 318/10000
    state: 500/10000
    county: 1783/10000
    tract: 6257/10000
    block_group: 1105/10000
    block: 37/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    size:                         [10/318, 50/500, 350/1783, 1100/6257, 234/1105, 0]
    type:                         [10/318, 50/500, 100/1783, 651/6257, 245/1105, 0]
    tenure:                       [10/318, 50/500, 508/1783, 1133/6257, 152/1105, 37/37]
    tenure*age_band:              [10/318, 50/500, 100/1783, 919/6257, 203/1105, 0]
    hispanic*race*type:           [10/318, 50/500, 100/1783, 167/6257, 0, 0]
    owned*size*type:              [10/318, 50/500, 100/1783, 185/6257, 0, 0]
    owned*age_band*type:          [10/318, 50/500, 209/1783, 591/6257, 0, 0]
    tenure*hispanic*race:         [39/318, 50/500, 100/1783, 882/6257, 271/1105, 0]
    owned*hispanic*race*size:     [49/318, 50/500, 116/1783, 629/6257, 0, 0]
    owned*age_band*hispanic*race: [10/318, 50/500, 100/1783, 0, 0, 0]
    detailed:                     [150/318, 0, 0, 0, 0, 0]
