# Households by their householder's detailed race, ethnicity and tribe. The groups come from groups.path.
name: ddhc_b
title: Detailed Demographic and Housing Characteristics B, households by race, ethnicity and tribe
records: {table: units, unit: housing unit}

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract: 11, block_group: 12, block: 15}
  root: US

attributes:
  type_5:
    column: HHT
    codes:
      Married couple: 1
      Other family of a man: 2
      Other family of a woman: 3
      Living alone: [4, 6]
      Nonfamily and not alone: [5, 7]
  tenure:
    column: TEN
    codes: {Owned with a mortgage: 1, Owned outright: 2, Rented or rent-free: 3..4}

recodes:
  family:
    of: type_5
    groups: {Family: 1..3, Nonfamily: 4..7}
  type_4:
    of: type_5
    groups: {Married couple: 1, Other family: 2..3, Living alone: 4, Nonfamily and not alone: 5}

# Applies only with given.release, whose totals of persons then choose the tables, as the Bureau's did.
given: {product: ddhc_a}

groups:
  traits:
    race: [QRACE1, QRACE2, QRACE3, QRACE4, QRACE5, QRACE6, QRACE7, QRACE8]
    ethnicity: QSPAN
  leave_out: {HHT: 0}  # vacant units, and group quarters
  areas:
    place: {column: PLACE, within: state, nowhere: 99999}
    tribal_area: {column: AIANHH, within: us, nowhere: 9999}
  tables:
    - {T03002: family, T03003: type_4, T03004: type_5}
    - {T04002: tenure}
  thresholds:  # the Bureau's
    detailed:
      us: [471, 971, 6971]
      state: [471, 971, 6971]
      county: [971, 4971, 19971]
      tract: [971, 4971, 19971]
      place: [971, 4971, 19971]
      tribal_area: [971, 4971, 19971]
    regional:
      us: [4971, 19971, 149971]
      state: [4971, 19971, 149971]
      county: [4971, 19971, 149970]
      tract: [4971, 19971, 149970]
      place: [4971, 19971, 149970]
  show_all_down_to: state
  least_deviations: 3.9

# The Bureau's shares. Each numerator is its rho for one of the two tables, times a million.
budget:
  rho: 17.79
  delta: 1e-10
  tiers:
    detailed: {
      us: 1920800/4447651, state: 1920800/4447651, county: 142869/4447651, tract: 142869/4447651,
      place: 142869/4447651, tribal_area: 142869/4447651}
    regional: {us: 6915/4447651, state: 6915/4447651, county: 6915/4447651, tract: 6915/4447651, place: 6915/4447651}
  first_stage: {us: 1/50, state: 1/50, county: 1/20, tract: 1/20, place: 1/20, tribal_area: 1/20}
