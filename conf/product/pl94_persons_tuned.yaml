# The persons of the 2020 redistricting release, with the accuracy of the Bureau's plan at half its privacy loss.
extends: pl94_persons
name: pl94_persons_tuned
title: Redistricting data (P.L. 94-171), persons, at half the 2020 privacy loss
stands_for: pl94_persons
defaults: {spine: optimized, estimator: gls}

# `make tuned-plan` finds this budget, from made-up data and Alaska's published tables of 2000.
budget:
  mechanism: discrete_gaussian
  rho: 1.278
  only_children: own_queries
  answers: possible
  geolevels:
    us: 299/10000
    state: 659/10000
    county: 1996/10000
    tract: 2544/10000
    block_group: 3703/10000
    block: 799/10000
  queries:  # each query's share of us, state, county, tract, block_group, block
    total:                      [0, 0, 1750/1996, 935/2544, 1219/3703, 0]
    hispanic:                   [0, 172/659, 0, 0, 0, 0]
    votingage:                  [0, 113/659, 0, 43/2544, 0, 0]
    votingage*hispanic:         [0, 11/659, 0, 0, 0, 0]
    hhgq:                       [2/299, 8/659, 0, 19/2544, 69/3703, 23/799]
    hhgq*votingage:             [0, 0, 0, 0, 0, 16/799]
    cenrace:                    [2/299, 73/659, 0, 26/2544, 0, 0]
    hispanic*cenrace:           [5/299, 41/659, 0, 1151/2544, 1714/3703, 0]
    votingage*cenrace:          [0, 43/659, 0, 0, 0, 0]
    votingage*hispanic*cenrace: [51/299, 12/659, 33/1996, 243/2544, 432/3703, 0]
    hhgq*cenrace:               [0, 0, 0, 0, 0, 0]
    hhgq*hispanic*cenrace:      [0, 0, 0, 0, 0, 0]
    detailed:                   [239/299, 186/659, 213/1996, 127/2544, 269/3703, 760/799]
  tribal:
    geolevels:
      us: 299/10000
      state: 565/10000
      county: 672/10000
      tract: 2961/10000
      block_group: 4864/10000
      block: 639/10000
    queries:
      total:                      [0, 525/565, 490/672, 2635/2961, 1526/4864, 0]
      hispanic:                   [0, 0, 11/672, 34/2961, 123/4864, 0]
      votingage:                  [0, 4/565, 4/672, 22/2961, 85/4864, 0]
      votingage*hispanic:         [0, 0, 12/672, 0, 0, 0]
      hhgq:                       [2/299, 0, 0, 0, 0, 0]
      hhgq*votingage:             [0, 0, 0, 0, 0, 0]
      cenrace:                    [2/299, 8/565, 16/672, 122/2961, 0, 0]
      hispanic*cenrace:           [5/299, 0, 62/672, 0, 0, 0]
      votingage*cenrace:          [0, 0, 30/672, 0, 0, 0]
      votingage*hispanic*cenrace: [51/299, 0, 13/672, 0, 0, 0]
      hhgq*cenrace:               [0, 0, 0, 0, 156/4864, 0]
      hhgq*hispanic*cenrace:      [0, 0, 0, 0, 1361/4864, 0]
      detailed:                   [239/299, 28/565, 34/672, 148/2961, 1613/4864, 639/639]
