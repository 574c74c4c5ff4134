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
    us: 249/10000
    state: 500/10000
    county: 801/10000
    tract: 6679/10000
    block_group: 1732/10000
    block: 39/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    sex:                                          [11/249, 56/500, 89/801, 792/6679, 401/1732, 39/39]
    popSehsdTargetsRelship:                       [11/249, 55/500, 89/801, 527/6679, 258/1732, 0]
    gqlevels:                                     [11/249, 55/500, 89/801, 0, 0, 0]
    relgq:                                        [0, 0, 0, 0, 32/1732, 0]
    sex*age_groups:                               [11/249, 56/500, 89/801, 639/6679, 404/1732, 0]
    relship_and_eight_level_GQ*sex*age_18_64_116: [11/249, 55/500, 89/801, 962/6679, 393/1732, 0]
    sex*age:                                      [11/249, 55/500, 89/801, 1176/6679, 0, 0]
    popSehsdTargetsRelship*hispanic*race:         [11/249, 56/500, 89/801, 804/6679, 196/1732, 0]
    popSehsdTargetsRelship*age_groups:            [11/249, 56/500, 89/801, 938/6679, 48/1732, 0]
    sex*age_groups*hispanic*race:                 [11/249, 56/500, 89/801, 841/6679, 0, 0]
    detailed:                                     [150/249, 0, 0, 0, 0, 0]
