# The persons of the 2020 redistricting release, with about the accuracy of the Bureau's plan at half its privacy loss.
extends: pl94_persons
name: pl94_persons_tuned
title: Redistricting data (P.L. 94-171), persons, tuned plan
stands_for: pl94_persons
defaults: {spine: optimized, estimator: gls}

# `make tuned-plan` finds this budget, from made-up data and Alaska's published tables of 2000.
budget:
  mechanism: discrete_gaussian
  delta: 1/10000000000
  rho: 1.278
  only_children: own_queries
  answers: possible
  geolevels:
    us: 416/10000
    state: 414/10000
    county: 1951/10000
    tract: 2569/10000
    block_group: 3851/10000
    block: 799/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    total:                      [0, 0, 1546/1951, 976/2569, 1306/3851, 0]
    hispanic:                   [0, 37/414, 0, 0, 0, 0]
    votingage:                  [0, 129/414, 0, 0, 0, 0]
    hhgq:                       [9/416, 0, 0, 0, 149/3851, 64/799]
    cenrace:                    [0, 51/414, 0, 0, 0, 0]
    hispanic*cenrace:           [0, 0, 0, 1141/2569, 1697/3851, 0]
    votingage*cenrace:          [0, 23/414, 0, 220/2569, 0, 0]
    votingage*hispanic*cenrace: [124/416, 19/414, 0, 104/2569, 248/3851, 0]
    detailed:                   [283/416, 155/414, 405/1951, 128/2569, 451/3851, 735/799]
  tribal:
    geolevels:
      us: 416/10000
      state: 649/10000
      county: 1169/10000
      tract: 2146/10000
      block_group: 5014/10000
      block: 606/10000
    queries:
      total:                      [0, 305/649, 822/1169, 1811/2146, 1609/5014, 0]
      hispanic:                   [0, 0, 0, 0, 195/5014, 0]
      votingage:                  [0, 0, 0, 0, 0, 0]
      hhgq:                       [9/416, 0, 0, 0, 0, 0]
      cenrace:                    [0, 0, 0, 21/2146, 189/5014, 0]
      hispanic*cenrace:           [0, 0, 0, 0, 952/5014, 0]
      votingage*cenrace:          [0, 0, 266/1169, 0, 0, 0]
      votingage*hispanic*cenrace: [124/416, 0, 0, 0, 0, 0]
      detailed:                   [283/416, 344/649, 81/1169, 314/2146, 2069/5014, 606/606]
