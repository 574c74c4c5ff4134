# The persons of the 2020 redistricting release, with the accuracy of the Bureau's plan at half its privacy loss.
extends: pl94_persons
name: pl94_persons_tuned
title: Redistricting data (P.L. 94-171), persons, at half the 2020 privacy loss
stands_for: pl94_persons
defaults: {spine: optimized, estimator: gls}

# `make tuned-plan` finds this budget, from made-up data and Alaska's published tables of 2000.
budget:
  mechanism: discrete_gaussian
  delta: 1e-10
  rho: 1.278
  answers: possible
  only_children: own_queries
  geolevels: {us: 27/1278, state: 60/1278, county: 247/1278, tract: 265/1278, block_group: 577/1278, block: 102/1278}
  queries:
    total: [0, 10/60, 200/247, 110/265, 242/577, 8/102]
    votingage*hispanic: [2/27, 4/60, 6/247, 4/265, 0, 0]
    hispanic*cenrace: [0, 0, 0, 125/265, 125/577, 0]
    votingage*hispanic*cenrace: [4/27, 10/60, 10/247, 0, 0, 0]
    hhgq: [1/27, 1/60, 1/247, 1/265, 0, 0]
    detailed: [20/27, 35/60, 30/247, 25/265, 210/577, 94/102]
  tribal:
    geolevels: {us: 27/1278, state: 160/1278, county: 147/1278, tract: 265/1278, block_group: 577/1278, block: 102/1278}
    queries:
      total: [0, 110/160, 100/147, 110/265, 242/577, 8/102]
      votingage*hispanic: [2/27, 4/160, 6/147, 4/265, 0, 0]
      hispanic*cenrace: [0, 0, 0, 125/265, 125/577, 0]
      votingage*hispanic*cenrace: [4/27, 10/160, 10/147, 0, 0, 0]
      hhgq: [1/27, 1/160, 1/147, 1/265, 0, 0]
      detailed: [20/27, 35/160, 30/147, 25/265, 210/577, 94/102]
