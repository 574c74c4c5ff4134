# Persons by detailed race, ethnicity and tribe. The groups themselves come from the folder that groups.path names.
name: ddhc_a
title: Detailed Demographic and Housing Characteristics A, persons by race, ethnicity and tribe

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {us: 0, state: 2, county: 5, tract: 11, block_group: 12, block: 15}
  root: US

attributes:
  sex:
    column: QSEX
    codes: {Male: 1, Female: 2}
  age_23:
    column: QAGE
    codes: {
      0 to 4: 0..4, 5 to 9: 5..9, 10 to 14: 10..14, 15 to 17: 15..17, 18 and 19: 18..19, 20: 20, 21: 21,
      22 to 24: 22..24, 25 to 29: 25..29, 30 to 34: 30..34, 35 to 39: 35..39, 40 to 44: 40..44, 45 to 49: 45..49,
      50 to 54: 50..54, 55 to 59: 55..59, 60 and 61: 60..61, 62 to 64: 62..64, 65 and 66: 65..66, 67 to 69: 67..69,
      70 to 74: 70..74, 75 to 79: 75..79, 80 to 84: 80..84, 85 and over: 85..115}

recodes:
  age_4:
    of: age_23
    groups: {0 to 17: 0..17, 18 to 44: 18..44, 45 to 64: 45..64, 65 and over: 65..115}
  age_9:
    of: age_23
    groups: {
      0 to 4: 0..4, 5 to 17: 5..17, 18 to 24: 18..24, 25 to 34: 25..34, 35 to 44: 35..44, 45 to 54: 45..54,
      55 to 64: 55..64, 65 to 74: 65..74, 75 and over: 75..115}

groups:
  traits:
    race: [QRACE1, QRACE2, QRACE3, QRACE4, QRACE5, QRACE6, QRACE7, QRACE8]
    ethnicity: QSPAN
  areas:
    place: {column: PLACE, within: state, nowhere: 99999}
    tribal_area: {column: AIANHH, within: us, nowhere: 9999}
  tables: {T02001: sex*age_4, T02002: sex*age_9, T02003: sex*age_23}
  thresholds:  # the Bureau's
    detailed:
      us: [471, 971, 6971]
      state: [471, 971, 6971]
      county: [971, 4971, 19971]
      tract: [971, 4971, 19971]
      place: [971, 4971, 19971]
      tribal_area: [971, 4971, 19971]
    regional: [4971, 19971, 149971]
  show_all_down_to: state
  least_deviations: 3.9  # so that no least total is above the Bureau's 22 and 94

# The Bureau's budget, doubled for neighbours that differ in one changed record. Each numerator is its rho times 1,000.
budget:
  rho: 9.888
  delta: 1e-10
  tiers:
    detailed: {us: 2134/4944, state: 2134/4944, county: 159/4944, tract: 159/4944, place: 159/4944, tribal_area: 159/4944}
    regional: {us: 8/4944, state: 8/4944, county: 8/4944, tract: 8/4944, place: 8/4944}
  # Less than the Bureau's tenth, since rounding to whole numbers that add up costs the cells a little.
  first_stage: {us: 1/50, state: 1/50, county: 1/20, tract: 1/20, place: 1/20, tribal_area: 1/20}
