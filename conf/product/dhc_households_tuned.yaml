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

budget:
  mechanism: discrete_gaussian
  delta: 1/10000000000
  rho: 3.85
  only_children: own_queries
  geolevels:
    us: 100/3850
    state: 300/3850
    county: 800/3850
    tract: 2210/3850
    block_group: 424/3850
    block: 16/3850
  queries:
    tenure:                [10/100, 50/300, 100/800, 210/2210, 24/424, 0]
    size:                  [10/100, 50/300, 150/800, 400/2210, 70/424, 0]
    type:                  [10/100, 50/300, 150/800, 400/2210, 70/424, 0]
    size*type:             [10/100, 50/300, 100/800, 200/2210, 60/424, 1/2]
    tenure*age_band:       [10/100, 50/300, 150/800, 500/2210, 100/424, 1/2]
    tenure*hispanic*race:  [10/100, 50/300, 150/800, 500/2210, 100/424, 0]
    detailed:              [40/100, 0, 0, 0, 0, 0]
