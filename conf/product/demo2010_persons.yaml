# The persons run of the 2010 demonstration products of October 2019, without its placeholder for citizenship.
name: demo2010_persons
title: The 2010 demonstration products, persons

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract_group: 9, tract: 11, block_group: 12, block: 15}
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
  sex:
    column: QSEX
    codes: {Male: 1, Female: 2}
  age:
    column: QAGE
    codes: 0..115
    also:
      VOTING_AGE: {1: 0..17, 2: 18..115}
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
  votingage:
    of: age
    groups: {Under 18: 0..17, 18 and over: 18..115}
  age_4:
    of: age
    starts: [
      0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60, 64, 68, 72, 76, 80, 84, 88, 92, 96, 100, 104,
      108, 112]
  age_16: {of: age, starts: [0, 16, 32, 48, 64, 80, 96, 112]}
  age_64: {of: age, starts: [0, 64]}

exact_totals: state
structural_zeros:
  - {hhgq: Adult correctional facility, age: 0..14}
  - {hhgq: Juvenile facility, age: 26..115}
  - {hhgq: Nursing facility, age: 0..19}
  - {hhgq: College housing, age: [0..15, 66..115]}
  - {hhgq: Military quarters, age: [0..16, 66..115]}
bounds_on: hhgq
units:
  Housing unit: {where: {RTYPE: 2, GQTYPE_PL: 0}, holds: 0, min: 0, max: 99}
  Adult correctional facility: {where: {RTYPE: 4, GQTYPE_PL: 1}, holds: 1, min: 1, max: 99999}
  Juvenile facility: {where: {RTYPE: 4, GQTYPE_PL: 2}, holds: 2, min: 1, max: 99999}
  Nursing facility: {where: {RTYPE: 4, GQTYPE_PL: 3}, holds: 3, min: 1, max: 99999}
  Other institution: {where: {RTYPE: 4, GQTYPE_PL: 4}, holds: 4, min: 1, max: 99999}
  College housing: {where: {RTYPE: 4, GQTYPE_PL: 5}, holds: 5, min: 1, max: 99999}
  Military quarters: {where: {RTYPE: 4, GQTYPE_PL: 6}, holds: 6, min: 1, max: 99999}
  Other noninstitutional facility: {where: {RTYPE: 4, GQTYPE_PL: 7}, holds: 7, min: 1, max: 99999}

budget:
  mechanism: geometric
  epsilon: 4
  geolevels: {us: 0.2, state: 0.2, county: 0.12, tract_group: 0.12, tract: 0.12, block_group: 0.12, block: 0.12}
  queries:
    hhgq: 0.2
    votingage*hispanic*cenrace: 0.5
    sex*age: 0.05
    sex*age_4: 0.05
    sex*age_16: 0.05
    sex*age_64: 0.05
    detailed: 0.1

tables: [total, hhgq, votingage*hispanic*cenrace, sex*age]
