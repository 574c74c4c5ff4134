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

budget:
  mechanism: discrete_gaussian
  delta: 1/10000000000
  rho: 2.48
  only_children: own_queries
  geolevels:
    us: 95/2480
    state: 200/2480
    county: 350/2480
    tract: 1395/2480
    block_group: 429/2480
    block: 11/2480
  queries:
    sex:                          [5/95, 10/200, 30/350, 100/1395, 50/429, 0]
    relgq:                        [10/95, 20/200, 70/350, 165/1395, 49/429, 0]
    sex*age_groups:               [0, 20/200, 30/350, 150/1395, 80/429, 0]
    sex*age:                      [10/95, 30/200, 40/350, 200/1395, 80/429, 0]
    relship_and_eight_level_GQ*sex*age_18_64_116: [10/95, 20/200, 30/350, 130/1395, 30/429, 1]
    sex*age_groups*hispanic*race: [10/95, 40/200, 60/350, 250/1395, 70/429, 0]
    popSehsdTargetsRelship*hispanic*race: [5/95, 30/200, 40/350, 200/1395, 30/429, 0]
    popSehsdTargetsRelship*age_groups: [5/95, 30/200, 50/350, 200/1395, 40/429, 0]
    detailed:                     [40/95, 0, 0, 0, 0, 0]
