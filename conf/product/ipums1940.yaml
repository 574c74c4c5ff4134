# The Bureau's public runs on the 1940 census, which it made at epsilon 0.25, 0.5, 0.75, 1, 2, 4, 6 and 8.
name: ipums1940
title: The 1940 census, persons

geography:
  columns: {STATEFIP: 2, COUNTY: 4, ENUMDIST: 4}
  levels: {us: 0, state: 2, county: 6, enumdist: 10}
  root: US

attributes:
  hhgq:
    column: GQTYPE
    codes:
      Household: 0
      Correctional institution: 2
      Mental institution: 3
      Institution for the elderly or poor: 4
      Military quarters: 6
      College dormitory: 7
      Rooming house: 8
      Other group quarters: 9
  votingage:
    column: AGE
    bins: [0, 18, 1000]
    labels: [Under 18, 18 and over]
  hispanic:
    column: HISPAN
    codes: {Not Hispanic: 0, Hispanic: 1..9}
  race:
    column: RACE
    codes: 1..6
    labels: [White, Black, American Indian or Alaska Native, Chinese, Japanese, Other Asian or Pacific Islander]

exact_totals: state
bounds_on: hhgq
units:
  Occupied housing unit: {where: {GQTYPE: 0, HH_STATUS: 1}, holds: 0, min: 1, max: 99}
  Vacant housing unit: {where: {GQTYPE: 0, HH_STATUS: 2}, holds: 0, min: 0, max: 0}
  Correctional institution: {where: {GQTYPE: 2, HH_STATUS: 0}, holds: 2, min: 1, max: 99999}
  Mental institution: {where: {GQTYPE: 3, HH_STATUS: 0}, holds: 3, min: 1, max: 99999}
  Institution for the elderly or poor: {where: {GQTYPE: 4, HH_STATUS: 0}, holds: 4, min: 1, max: 99999}
  Military quarters: {where: {GQTYPE: 6, HH_STATUS: 0}, holds: 6, min: 1, max: 99999}
  College dormitory: {where: {GQTYPE: 7, HH_STATUS: 0}, holds: 7, min: 1, max: 99999}
  Rooming house: {where: {GQTYPE: 8, HH_STATUS: 0}, holds: 8, min: 1, max: 99999}
  Other group quarters: {where: {GQTYPE: 9, HH_STATUS: 0}, holds: 9, min: 1, max: 99999}

budget:
  mechanism: geometric
  epsilon: 1
  geolevels: {us: 1/4, state: 1/4, county: 1/4, enumdist: 1/4}
  queries:
    hhgq: 0.225
    votingage*hispanic*race: 0.675
    detailed: 0.1
