# The persons of the 2020 detailed release, with less error in its published tables at half its privacy loss.
extends: dhc_persons
name: dhc_persons_tuned
title: Demographic and Housing Characteristics, persons, tuned plan
stands_for: dhc_persons
defaults: {spine: standard, estimator: bayes}

more_recodes:
  race:  # as the published tables are repeated
    of: cenrace
    groups: {White: 01, Black: 02, AIAN: 03, Asian: 04, NHPI: 05, Other: 06, Two or more: 07..63}

tables:
  - total
  - sex
  - sex*age_groups
  - sex*age
  - sex*age_groups*hispanic*race
  - popSehsdTargetsRelship
  - popSehsdTargetsRelship*hispanic*race
  - popSehsdTargetsRelship*age_groups
  - relship_and_eight_level_GQ*sex*age_18_64_116
  - gqlevels

# `make tuned-dhc-plans` finds this budget, from made-up data.
budget:
  mechanism: discrete_gaussian
  delta: 1/10000000000
  rho: 2.48
  only_children: own_queries
  geolevels:
    us: 303/10000
    state: 603/10000
    county: 1197/10000
    tract: 6128/10000
    block_group: 1730/10000
    block: 39/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    sex:                                          [17/303, 67/603, 133/1197, 764/6128, 401/1730, 39/39]
    popSehsdTargetsRelship:                       [17/303, 67/603, 133/1197, 488/6128, 256/1730, 0]
    gqlevels:                                     [17/303, 67/603, 133/1197, 0, 0, 0]
    relgq:                                        [0, 0, 0, 0, 31/1730, 0]
    sex*age_groups:                               [17/303, 67/603, 133/1197, 601/6128, 408/1730, 0]
    relship_and_eight_level_GQ*sex*age_18_64_116: [17/303, 67/603, 133/1197, 870/6128, 393/1730, 0]
    sex*age:                                      [17/303, 67/603, 133/1197, 1077/6128, 0, 0]
    popSehsdTargetsRelship*hispanic*race:         [17/303, 67/603, 133/1197, 727/6128, 194/1730, 0]
    popSehsdTargetsRelship*age_groups:            [17/303, 67/603, 133/1197, 840/6128, 47/1730, 0]
    sex*age_groups*hispanic*race:                 [17/303, 67/603, 133/1197, 761/6128, 0, 0]
    detailed:                                     [150/303, 0, 0, 0, 0, 0]
