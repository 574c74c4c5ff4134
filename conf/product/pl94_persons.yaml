# The persons run of the 2020 redistricting (P.L. 94-171) release, at the production settings.
name: pl94_persons
title: Redistricting data (P.L. 94-171), persons

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract: 11, block_group: 12, block: 15}
  root: US

attributes:
  hhgq:
    column: GQTYPE_PL
    codes:
      Household: 0
      Adult correctional facility: 1
      Juvenile facility: 2
      Nursing facility: 3
      Other institution: 4
      College housing: 5
      Military quarters: 6
      Other noninstitutional facility: 7
    also: {RTYPE: [3, 5, 5, 5, 5, 5, 5, 5]}
  votingage:
    column: VOTING_AGE
    codes: {Under 18: 1, 18 and over: 2}
  hispanic:
    column: CENHISP
    codes: {Not Hispanic: 1, Hispanic: 2}
  cenrace:
    column: CENRACE
    codes: 01..63
    # AIAN: American Indian or Alaska Native. NHPI: Native Hawaiian or Pacific Islander. Other: some other race.
    labels: [
      White, Black, AIAN, Asian, NHPI, Other, White+Black, White+AIAN, White+Asian, White+NHPI, White+Other,
      Black+AIAN, Black+Asian, Black+NHPI, Black+Other, AIAN+Asian, AIAN+NHPI, AIAN+Other, Asian+NHPI,
      Asian+Other, NHPI+Other, White+Black+AIAN, White+Black+Asian, White+Black+NHPI, White+Black+Other,
      White+AIAN+Asian, White+AIAN+NHPI, White+AIAN+Other, White+Asian+NHPI, White+Asian+Other,
      White+NHPI+Other, Black+AIAN+Asian, Black+AIAN+NHPI, Black+AIAN+Other, Black+Asian+NHPI,
      Black+Asian+Other, Black+NHPI+Other, AIAN+Asian+NHPI, AIAN+Asian+Other, AIAN+NHPI+Other, Asian+NHPI+Other,
      White+Black+AIAN+Asian, White+Black+AIAN+NHPI, White+Black+AIAN+Other, White+Black+Asian+NHPI,
      White+Black+Asian+Other, White+Black+NHPI+Other, White+AIAN+Asian+NHPI, White+AIAN+Asian+Other,
      White+AIAN+NHPI+Other, White+Asian+NHPI+Other, Black+AIAN+Asian+NHPI, Black+AIAN+Asian+Other,
      Black+AIAN+NHPI+Other, Black+Asian+NHPI+Other, AIAN+Asian+NHPI+Other, White+Black+AIAN+Asian+NHPI,
      White+Black+AIAN+Asian+Other, White+Black+AIAN+NHPI+Other, White+Black+Asian+NHPI+Other,
      White+AIAN+Asian+NHPI+Other, Black+AIAN+Asian+NHPI+Other, White+Black+AIAN+Asian+NHPI+Other]

recodes:
  hhinstlevels:
    of: hhgq
    groups: {Household: 0, Institutional: 1..4, Noninstitutional: 5..7}

exact_totals: state
structural_zeros:
  - {hhgq: Nursing facility, votingage: Under 18}
bounds_on: hhgq
units:
  Housing unit: {where: {RTYPE: 2, GQTYPE_PL: 0}, holds: 0, min: 0, max: 99999}
  Adult correctional facility: {where: {RTYPE: 4, GQTYPE_PL: 1}, holds: 1, min: 1, max: 99999}
  Juvenile facility: {where: {RTYPE: 4, GQTYPE_PL: 2}, holds: 2, min: 1, max: 99999}
  Nursing facility: {where: {RTYPE: 4, GQTYPE_PL: 3}, holds: 3, min: 1, max: 99999}
  Other institution: {where: {RTYPE: 4, GQTYPE_PL: 4}, holds: 4, min: 1, max: 99999}
  College housing: {where: {RTYPE: 4, GQTYPE_PL: 5}, holds: 5, min: 1, max: 99999}
  Military quarters: {where: {RTYPE: 4, GQTYPE_PL: 6}, holds: 6, min: 1, max: 99999}
  Other noninstitutional facility: {where: {RTYPE: 4, GQTYPE_PL: 7}, holds: 7, min: 1, max: 99999}

budget:
  mechanism: discrete_gaussian
  rho: 293764/114921
  delta: 1e-10
  geolevels:
    us: 104/4099
    state: 1440/4099
    county: 447/4099
    tract: 687/4099
    block_group: 1256/4099
    block: 165/4099
  queries:  # each query's share of us, state, county, tract, block_group, block
    total:                      [0, 3773/4097, 3126/4097, 1567/4102, 1705/4099, 5/4097]
    cenrace:                    [52/4097, 6/4097, 10/4097, 4/2051, 3/4099, 9/4097]
    hispanic:                   [26/4097, 6/4097, 10/4097, 5/4102, 3/4099, 5/4097]
    votingage:                  [26/4097, 6/4097, 10/4097, 5/4102, 3/4099, 5/4097]
    hhinstlevels:               [26/4097, 6/4097, 10/4097, 5/4102, 3/4099, 5/4097]
    hhgq:                       [26/4097, 6/4097, 10/4097, 5/4102, 3/4099, 5/4097]
    hispanic*cenrace:           [130/4097, 12/4097, 28/4097, 1933/4102, 1055/4099, 21/4097]
    votingage*cenrace:          [130/4097, 12/4097, 28/4097, 10/2051, 9/4099, 21/4097]
    votingage*hispanic:         [26/4097, 6/4097, 10/4097, 5/4102, 3/4099, 5/4097]
    votingage*hispanic*cenrace: [26/241, 2/241, 101/4097, 67/4102, 24/4099, 71/4097]
    detailed:                   [189/241, 230/4097, 754/4097, 241/2051, 1288/4099, 3945/4097]

estimation:
  totals_first: [state, county, tract, block_group]
  rounding: [hispanic, cenrace]

# The cross-tabulations behind P1 to P5.
tables: [total, cenrace, hispanic*cenrace, votingage*cenrace, votingage*hispanic*cenrace, hhgq]
