# Children joined to their households: the tables PH3 and PH6 of the 2020 Supplemental DHC.
name: sdhc_children
title: Supplemental Demographic and Housing Characteristics, children in households

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract: 11}
  root: US

neighbours: record  # one person's, who may move to another household
households:
  key: MAFID
  cap: 6  # children: the adults are left out first
  table: units
  takes: [HHT]
  from_members:
    PARTNER: {RELSHIP: 21..24}
  leave_out:
    - {RELSHIP: 37..38}  # group quarters
    - {QAGE: 18..115}

attributes:
  place:  # the child's relationship, and the type of household. Recodes name these by number, from 0.
    publish: labels
    levels:
      Own child; married couple: {RELSHIP: 25..27, PARTNER: [21, 23], HHT: 1}
      Own child; cohabiting couple: {RELSHIP: 25..27, PARTNER: [22, 24], HHT: 2..3}
      Own child; man with no partner: {RELSHIP: 25..27, PARTNER: '', HHT: 2}
      Own child; woman with no partner: {RELSHIP: 25..27, PARTNER: '', HHT: 3}
      Grandchild; married couple: {RELSHIP: 30, PARTNER: [21, 23], HHT: 1}
      Grandchild; cohabiting couple: {RELSHIP: 30, PARTNER: [22, 24], HHT: 2..3}
      Grandchild; man with no partner: {RELSHIP: 30, PARTNER: '', HHT: 2}
      Grandchild; woman with no partner: {RELSHIP: 30, PARTNER: '', HHT: 3}
      Other relative; married couple: {RELSHIP: &relative [28, 29, 31..33], PARTNER: [21, 23], HHT: 1}
      Other relative; cohabiting couple: {RELSHIP: *relative, PARTNER: [22, 24], HHT: 2..3}
      Other relative; man with no partner: {RELSHIP: *relative, PARTNER: '', HHT: 2}
      Other relative; woman with no partner: {RELSHIP: *relative, PARTNER: '', HHT: 3}
      Anyone else; married couple: {RELSHIP: &rest [20..24, 34..36], PARTNER: [21, 23], HHT: 1}
      Anyone else; cohabiting couple: {RELSHIP: *rest, PARTNER: [22, 24], HHT: [2, 3, 5, 7]}
      Anyone else; man with no partner: {RELSHIP: *rest, PARTNER: '', HHT: [2, 4, 5]}
      Anyone else; woman with no partner: {RELSHIP: *rest, PARTNER: '', HHT: [3, 6, 7]}
  age:
    column: QAGE
    codes: {0 to 3: 0..3, 4 and 5: 4..5, 6 to 11: 6..11, 12 to 17: 12..17}
    publish: labels
  hispanic:  # this and the next are the child's
    column: CENHISP
    codes: {Not Hispanic: 1, Hispanic: 2}
    publish: labels
  race:
    column: CENRACE
    codes: {White: 01, Black: 02, AIAN: 03, Asian: 04, NHPI: 05, Other: 06, Two or more: 07..63}
    publish: labels

recodes:
  relationship:
    of: place
    groups: {
      Householder or spouse or partner or nonrelative: 12..15, Own child of a married couple: 0,
      Own child of a cohabiting couple: 1, Own child of a man with no partner: 2,
      Own child of a woman with no partner: 3, Grandchild: 4..7, Other relative: 8..11}
  type:
    of: place
    groups: {
      Married couple: [0, 4, 8, 12], Cohabiting couple: [1, 5, 9, 13], Man with no partner: [2, 6, 10, 14],
      Woman with no partner: [3, 7, 11, 15]}

# Applies only with given.release.
given:
  product: pl94_persons
  totals_of: {hhgq: Household, votingage: Under 18}

# The states' shares are a little over the least that give the Bureau's margins in every table, however many counties a
# state has. The counties and tracts have the rest. Each numerator is rho times 1,000.
budget:
  mechanism: discrete_gaussian
  rho: 1.385
  delta: 1e-10
  only_children: own_queries
  geolevels: {us: 10/1385, state: 1010/1385, county: 145/1385, tract: 220/1385}
  queries:  # each query's share of us, state, county, tract
    type:                       [0, 0, 25/145, 40/220]
    relationship:               [0, 0, 20/145, 100/220]
    relationship*race:          [0, 976/1010, 40/145, 0]
    relationship*hispanic:      [3/10, 10/1010, 0, 0]
    relationship*hispanic*race: [3/10, 10/1010, 30/145, 45/220]
    relationship*age:           [3/10, 10/1010, 25/145, 30/220]
    detailed:                   [1/10, 4/1010, 5/145, 5/220]

tables: [total, type, relationship, relationship*age, relationship*hispanic*race]
