# Persons joined to their households: the tables PH1, PH2, PH4, PH5, PH7 and PH8 of the 2020 Supplemental DHC.
name: sdhc_persons
title: Supplemental Demographic and Housing Characteristics, persons in households

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract: 11}
  root: US

neighbours: record  # one person's, who may move to another household
households:
  key: MAFID
  cap: 10
  table: units
  takes: [TEN, HHT, THHSPAN, THHRACE]
  from_members:
    PARTNER: {RELSHIP: 21..24}
  leave_out:
    - {RELSHIP: 37..38}  # group quarters

attributes:
  votingage:
    column: QAGE
    codes: {Under 18: 0..17, 18 and over: 18..115}
    publish: labels
  place:  # the type of household, and whether the person is in its family. Recodes name these by number, from 0.
    publish: labels
    levels:
      Opposite-sex married couple; in the family:
        {PARTNER: 21, HHT: 1, RELSHIP: &family [20, 21, 23, 25..33]}
      Opposite-sex married couple; not in a family:
        {PARTNER: 21, HHT: 1, RELSHIP: &unrelated [22, 24, 34..36]}
      Same-sex married couple; in the family: {PARTNER: 23, HHT: 1, RELSHIP: *family}
      Same-sex married couple; not in a family: {PARTNER: 23, HHT: 1, RELSHIP: *unrelated}
      Opposite-sex cohabiting couple; in the family: {PARTNER: 22, HHT: 2..3, RELSHIP: *family}
      Opposite-sex cohabiting couple; not in a family:
        - {PARTNER: 22, HHT: 2..3, RELSHIP: *unrelated}
        - {PARTNER: 22, HHT: [5, 7], RELSHIP: &no_family [20, 22, 24, 34..36]}
      Same-sex cohabiting couple; in the family: {PARTNER: 24, HHT: 2..3, RELSHIP: *family}
      Same-sex cohabiting couple; not in a family:
        - {PARTNER: 24, HHT: 2..3, RELSHIP: *unrelated}
        - {PARTNER: 24, HHT: [5, 7], RELSHIP: *no_family}
      Man alone: {PARTNER: '', HHT: 4, RELSHIP: 20}
      Man with others; in the family: {PARTNER: '', HHT: 2, RELSHIP: *family}
      Man with others; not in a family:
        - {PARTNER: '', HHT: 2, RELSHIP: *unrelated}
        - {PARTNER: '', HHT: 5, RELSHIP: *no_family}
      Woman alone: {PARTNER: '', HHT: 6, RELSHIP: 20}
      Woman with others; in the family: {PARTNER: '', HHT: 3, RELSHIP: *family}
      Woman with others; not in a family:
        - {PARTNER: '', HHT: 3, RELSHIP: *unrelated}
        - {PARTNER: '', HHT: 7, RELSHIP: *no_family}
  tenure:
    column: TEN
    codes: {Owned with a mortgage: 1, Owned outright: 2, Rented: 3..4}
    publish: labels
  hispanic:  # this and the next are the householder's
    column: THHSPAN
    codes: {Not Hispanic: 1, Hispanic: 2}
    publish: labels
  race:
    column: THHRACE
    codes: {White: 01, Black: 02, AIAN: 03, Asian: 04, NHPI: 05, Other: 06, Two or more: 07}
    publish: labels

recodes:
  type:
    of: place
    groups: {
      Opposite-sex married couple: 0..1, Same-sex married couple: 2..3, Opposite-sex cohabiting couple: 4..5,
      Same-sex cohabiting couple: 6..7, Man alone: 8, Man with others: 9..10, Woman alone: 11,
      Woman with others: 12..13}
  family:
    of: place
    groups: {In a family: [0, 2, 4, 6, 9, 12], Not in a family: [1, 3, 5, 7, 8, 10, 11, 13]}

# Applies only with given.release.
bounds_on: votingage
given:
  product: pl94_persons
  totals_of: {hhgq: Household}

# The states' shares are a little over the least that give the Bureau's margins in every table, however many counties a
# state has. The counties and tracts have the rest. Each numerator is rho times 1,000.
budget:
  mechanism: discrete_gaussian
  rho: 1.13
  delta: 1e-10
  only_children: own_queries
  geolevels: {us: 20/1130, state: 590/1130, county: 200/1130, tract: 320/1130}
  queries:  # each query's share of us, state, county, tract
    votingage*family:               [0, 0, 20/200, 70/320]
    tenure:                         [0, 0, 20/200, 70/320]
    type:                           [5/20, 27/590, 30/200, 70/320]
    votingage*race:                 [0, 125/590, 0, 0]
    votingage*family*race:          [0, 160/590, 45/200, 30/320]
    tenure*race:                    [0, 188/590, 45/200, 30/320]
    votingage*family*hispanic:      [4/20, 30/590, 0, 0]
    tenure*hispanic:                [4/20, 20/590, 0, 0]
    votingage*family*hispanic*race: [3/20, 20/590, 18/200, 22/320]
    tenure*hispanic*race:           [2/20, 15/590, 18/200, 22/320]
    detailed:                       [2/20, 5/590, 4/200, 6/320]

tables: [total, votingage*family, type, tenure, votingage*family*hispanic*race, tenure*hispanic*race]
