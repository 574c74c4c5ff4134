# The persons run of the 2020 Demographic and Housing Characteristics file, with the production queries and rho.
extends: pl94_persons
name: dhc_persons
title: Demographic and Housing Characteristics, persons

given:
  product: pl94_persons
  agrees_on: [hhgq, votingage, hispanic, cenrace]

attributes:
  relgq:  # relationship to the householder, or type of group quarters. Other keys name these by number, from 0.
    levels:
      Householder living alone: {RELSHIP: 20, GQTYPE: 000, LIVE_ALONE: 1}
      Householder not living alone: {RELSHIP: 20, GQTYPE: 000, LIVE_ALONE: 2}
      Opposite-sex spouse: {RELSHIP: 21, GQTYPE: 000, LIVE_ALONE: 2}
      Opposite-sex partner: {RELSHIP: 22, GQTYPE: 000, LIVE_ALONE: 2}
      Same-sex spouse: {RELSHIP: 23, GQTYPE: 000, LIVE_ALONE: 2}
      Same-sex partner: {RELSHIP: 24, GQTYPE: 000, LIVE_ALONE: 2}
      Biological child: {RELSHIP: 25, GQTYPE: 000, LIVE_ALONE: 2}
      Adopted child: {RELSHIP: 26, GQTYPE: 000, LIVE_ALONE: 2}
      Stepchild: {RELSHIP: 27, GQTYPE: 000, LIVE_ALONE: 2}
      Sibling: {RELSHIP: 28, GQTYPE: 000, LIVE_ALONE: 2}
      Parent: {RELSHIP: 29, GQTYPE: 000, LIVE_ALONE: 2}
      Grandchild: {RELSHIP: 30, GQTYPE: 000, LIVE_ALONE: 2}
      Parent-in-law: {RELSHIP: 31, GQTYPE: 000, LIVE_ALONE: 2}
      Child-in-law: {RELSHIP: 32, GQTYPE: 000, LIVE_ALONE: 2}
      Other relative: {RELSHIP: 33, GQTYPE: 000, LIVE_ALONE: 2}
      Roommate: {RELSHIP: 34, GQTYPE: 000, LIVE_ALONE: 2}
      Foster child: {RELSHIP: 35, GQTYPE: 000, LIVE_ALONE: 2}
      Other nonrelative: {RELSHIP: 36, GQTYPE: 000, LIVE_ALONE: 2}
      Federal detention centre: {RELSHIP: 37, GQTYPE: 101, LIVE_ALONE: 0}
      Federal prison: {RELSHIP: 37, GQTYPE: 102, LIVE_ALONE: 0}
      State prison: {RELSHIP: 37, GQTYPE: 103, LIVE_ALONE: 0}
      Local jail: {RELSHIP: 37, GQTYPE: 104, LIVE_ALONE: 0}
      Correctional residential facility: {RELSHIP: 37, GQTYPE: 105, LIVE_ALONE: 0}
      Military disciplinary barracks: {RELSHIP: 37, GQTYPE: 106, LIVE_ALONE: 0}
      Juvenile group home: {RELSHIP: 37, GQTYPE: 201, LIVE_ALONE: 0}
      Juvenile treatment centre: {RELSHIP: 37, GQTYPE: 202, LIVE_ALONE: 0}
      Juvenile correctional facility: {RELSHIP: 37, GQTYPE: 203, LIVE_ALONE: 0}
      Nursing facility: {RELSHIP: 37, GQTYPE: 301, LIVE_ALONE: 0}
      Mental hospital: {RELSHIP: 37, GQTYPE: 401, LIVE_ALONE: 0}
      Hospital as only home: {RELSHIP: 37, GQTYPE: 402, LIVE_ALONE: 0}
      Hospice: {RELSHIP: 37, GQTYPE: 403, LIVE_ALONE: 0}
      Military treatment facility: {RELSHIP: 37, GQTYPE: 404, LIVE_ALONE: 0}
      Residential school: {RELSHIP: 37, GQTYPE: 405, LIVE_ALONE: 0}
      College housing: {RELSHIP: 38, GQTYPE: 501, LIVE_ALONE: 0}
      Military quarters: {RELSHIP: 38, GQTYPE: 601, LIVE_ALONE: 0}
      Military ship: {RELSHIP: 38, GQTYPE: 602, LIVE_ALONE: 0}
      Shelter: {RELSHIP: 38, GQTYPE: 701, LIVE_ALONE: 0}
      Adult group home: {RELSHIP: 38, GQTYPE: 801, LIVE_ALONE: 0}
      Adult treatment centre: {RELSHIP: 38, GQTYPE: 802, LIVE_ALONE: 0}
      Merchant vessel: {RELSHIP: 38, GQTYPE: 900, LIVE_ALONE: 0}
      Workers' quarters: {RELSHIP: 38, GQTYPE: 901, LIVE_ALONE: 0}
      Other group quarters: {RELSHIP: 38, GQTYPE: [997, 702, 704, 706, 903, 904], LIVE_ALONE: 0}
    also:
      RTYPE: {3: 0..17, 5: 18..41}
      GQTYPE_PL: {0: 0..17, 1: 18..23, 2: 24..26, 3: 27, 4: 28..32, 5: 33, 6: 34..35, 7: 36..41}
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
  hhgq:
    of: relgq
    groups: {
      Household: 0..17, Adult correctional facility: 18..23, Juvenile facility: 24..26, Nursing facility: 27,
      Other institution: 28..32, College housing: 33, Military quarters: 34..35,
      Other noninstitutional facility: 36..41}
  relgq_4_groups:
    of: relgq
    groups: {Householder: 0..1, Other household member: 2..17, Institutional: 18..32, Noninstitutional: 33..41}
  gq_constr_groups:
    of: relgq
    groups: {
      Household: 0..17, Residential school: 32, Civilian adult correctional: 18..22,
      College and other adult: [33, 37..41], Military: [23, 31, 34, 35], Juvenile or care or shelter: [24..30, 36]}
  popSehsdTargetsRelship:
    of: relgq
    groups: {
      Householder living alone: 0, Householder not living alone: 1, Opposite-sex spouse: 2, Opposite-sex partner: 3,
      Same-sex spouse: 4, Same-sex partner: 5, Biological child: 6, Adopted child: 7, Stepchild: 8, Sibling: 9,
      Parent: 10, Grandchild: 11, Parent-in-law: 12, Child-in-law: 13, Other relative: 14, Roommate: 15,
      Foster child: 16, Other nonrelative: 17, Group quarters: 18..41}
  relship_and_eight_level_GQ:
    of: relgq
    groups: {
      Householder living alone: 0, Householder not living alone: 1, Opposite-sex spouse: 2, Opposite-sex partner: 3,
      Same-sex spouse: 4, Same-sex partner: 5, Biological child: 6, Adopted child: 7, Stepchild: 8, Sibling: 9,
      Parent: 10, Grandchild: 11, Parent-in-law: 12, Child-in-law: 13, Other relative: 14, Roommate: 15,
      Foster child: 16, Other nonrelative: 17, Adult correctional facility: 18..23, Juvenile facility: 24..26,
      Nursing facility: 27, Other institution: 28..32, College housing: 33, Military quarters: 34..35,
      Other noninstitutional facility: 36..41}
  gqlevels:
    of: relgq
    groups: {
      Household: 0..17, Federal detention centre: 18, Federal prison: 19, State prison: 20, Local jail: 21,
      Correctional residential facility: 22, Military disciplinary barracks: 23, Juvenile group home: 24,
      Juvenile treatment centre: 25, Juvenile correctional facility: 26, Nursing facility: 27, Mental hospital: 28,
      Hospital as only home: 29, Hospice: 30, Military treatment facility: 31, Residential school: 32,
      College housing: 33, Military quarters: 34, Military ship: 35, Shelter: 36, Adult group home: 37,
      Adult treatment centre: 38, Merchant vessel: 39, Workers' quarters: 40, Other group quarters: 41}
  votingage:
    of: age
    groups: {Under 18: 0..17, 18 and over: 18..115}
  age_18_64_116: {of: age, starts: [0, 18, 65]}
  age_10_groups: {of: age, starts: [0, 3, 15, 16, 17, 18, 20, 25, 30, 35]}
  age_38_groups:
    of: age
    starts: [
      0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 18, 20, 25, 30, 35, 40, 45, 50, 55, 60, 62, 65, 67, 70,
      75, 80, 85, 90, 95, 100, 105, 110]
  age_40_groups:
    of: age
    starts: [
      0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 25, 30, 35, 40, 45, 50, 55, 60, 62, 65,
      67, 70, 75, 80, 85, 90, 95, 100, 105, 110]
  age_groups:  # for tables only
    of: age
    starts: [0, 5, 10, 15, 18, 20, 21, 22, 25, 30, 35, 40, 45, 50, 55, 60, 62, 65, 67, 70, 75, 80, 85]

exact_totals: null  # the redistricting release fixes every total
structural_zeros:  # the age rules of 32 levels
  - {relgq: 0..5, age: 0..14}
  - {relgq: 6..8, age: 90..115}
  - {relgq: [10, 12], age: 0..29}
  - {relgq: 11, age: 75..115}
  - {relgq: 13, age: [0..14, 90..115]}
  - {relgq: 16, age: 21..115}
  - {relgq: 18..22, age: 0..14}
  - {relgq: [23, 31, 34, 35], age: [0..16, 66..115]}
  - {relgq: 24..26, age: 26..115}
  - {relgq: 27, age: 0..19}
  - {relgq: 32, age: [0..2, 31..115]}
  - {relgq: 33, age: [0..15, 66..115]}
  - {relgq: 37..38, age: 0..15}
  - {relgq: 39, age: [0..15, 76..115]}

bounds_on: gqlevels
units:
  Housing unit: {where: {RTYPE: 2, GQTYPE: 000}, holds: Household, min: 0}
  Federal detention centre: {where: {RTYPE: 4, GQTYPE: 101}, holds: 1, min: 1}
  Federal prison: {where: {RTYPE: 4, GQTYPE: 102}, holds: 2, min: 1}
  State prison: {where: {RTYPE: 4, GQTYPE: 103}, holds: 3, min: 1}
  Local jail: {where: {RTYPE: 4, GQTYPE: 104}, holds: 4, min: 1}
  Correctional residential facility: {where: {RTYPE: 4, GQTYPE: 105}, holds: 5, min: 1}
  Military disciplinary barracks: {where: {RTYPE: 4, GQTYPE: 106}, holds: 6, min: 1}
  Juvenile group home: {where: {RTYPE: 4, GQTYPE: 201}, holds: 7, min: 1}
  Juvenile treatment centre: {where: {RTYPE: 4, GQTYPE: 202}, holds: 8, min: 1}
  Juvenile correctional facility: {where: {RTYPE: 4, GQTYPE: 203}, holds: 9, min: 1}
  Nursing facility: {where: {RTYPE: 4, GQTYPE: 301}, holds: 10, min: 1}
  Mental hospital: {where: {RTYPE: 4, GQTYPE: 401}, holds: 11, min: 1}
  Hospital as only home: {where: {RTYPE: 4, GQTYPE: 402}, holds: 12, min: 1}
  Hospice: {where: {RTYPE: 4, GQTYPE: 403}, holds: 13, min: 1}
  Military treatment facility: {where: {RTYPE: 4, GQTYPE: 404}, holds: 14, min: 1}
  Residential school: {where: {RTYPE: 4, GQTYPE: 405}, holds: 15, min: 1}
  College housing: {where: {RTYPE: 4, GQTYPE: 501}, holds: 16, min: 1}
  Military quarters: {where: {RTYPE: 4, GQTYPE: 601}, holds: 17, min: 1}
  Military ship: {where: {RTYPE: 4, GQTYPE: 602}, holds: 18, min: 1}
  Shelter: {where: {RTYPE: 4, GQTYPE: 701}, holds: 19, min: 1}
  Adult group home: {where: {RTYPE: 4, GQTYPE: 801}, holds: 20, min: 1}
  Adult treatment centre: {where: {RTYPE: 4, GQTYPE: 802}, holds: 21, min: 1}
  Merchant vessel: {where: {RTYPE: 4, GQTYPE: 900}, holds: 22, min: 1}
  Workers' quarters: {where: {RTYPE: 4, GQTYPE: 901}, holds: 23, min: 1}
  Other group quarters: {where: {RTYPE: 4, GQTYPE: [997, 702, 704, 706, 903, 904]}, holds: 24, min: 1}

# Each query has the Bureau's rho, which is its numerator here divided by 10,000. The Bureau's three levels between
# county and block group (Prim, Tract_Subset_Group and Tract_Subset) are added up, query by query, as our tract.
budget:
  mechanism: discrete_gaussian
  rho: 4.9622
  delta: 1e-10
  geolevels:
    us: 949/49622
    state: 12987/49622
    county: 4960/49622
    tract: 26316/49622
    block_group: 4300/49622
    block: 110/49622
  queries:  # each query's share of us, state, county, tract, block_group, block
    age_18_64_116*relgq_4_groups:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    age_18_64_116*sex:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    age_38_groups*sex:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    hispanic*sex:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    sex*relgq_4_groups:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    gq_constr_groups*age_10_groups:
      [292/949, 3996/12987, 1240/4960, 7296/26316, 430/4300, 11/110]
    popSehsdTargetsRelship:
      [73/949, 999/12987, 1240/4960, 4428/26316, 430/4300, 11/110]
    hispanic*sex*age_40_groups*relship_and_eight_level_GQ*cenrace:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    relgq*age_40_groups*hispanic*cenrace*sex:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]
    detailed:
      [73/949, 999/12987, 310/4960, 1824/26316, 430/4300, 11/110]

estimation:
  rounding: [sex, age_38_groups, age]

tables: [total, sex*age_groups, sex*age, popSehsdTargetsRelship, gqlevels]
