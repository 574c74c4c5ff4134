# The tables of the 2020 Supplemental DHC that the preset sdhc_persons gives, in its words. The cells are in the Bureau's
# order. An average's numerator is a table too, and its denominator is in sdhc_households.yaml.
groups:  # for `iterations`
  a_to_i: &a_to_i
    A: {title: White Alone Householder, where: {race: White}}
    B: {title: Black or African American Alone Householder, where: {race: Black}}
    C: {title: American Indian and Alaska Native Alone Householder, where: {race: AIAN}}
    D: {title: Asian Alone Householder, where: {race: Asian}}
    E: {title: Native Hawaiian and Other Pacific Islander Alone Householder, where: {race: NHPI}}
    F: {title: Some Other Race Alone Householder, where: {race: Other}}
    G: {title: Two or More Races Householder, where: {race: Two or more}}
    H: {title: Hispanic or Latino Householder, where: {hispanic: Hispanic}}
    I: {title: 'White Alone, Not Hispanic or Latino Householder', where: {race: White, hispanic: Not Hispanic}}

named_tables:
  num_PH1:
    title: Population in Households by Age
    iterations: *a_to_i
    cells:
      Under 18 years: {votingage: Under 18}
      18 years and over: {votingage: 18 and over}

  PH1:
    title: Average Household Size by Age
    iterations: *a_to_i
    cells: num_PH1
    per: denom_PH1

  PH2:
    title: Household Type for the Population in Households
    cells:
      In married couple household:
        type: [Opposite-sex married couple, Same-sex married couple]
        cells:
          Opposite-sex married couple: {type: Opposite-sex married couple}
          Same-sex married couple: {type: Same-sex married couple}
      In cohabiting couple household:
        type: [Opposite-sex cohabiting couple, Same-sex cohabiting couple]
        cells:
          Opposite-sex cohabiting couple: {type: Opposite-sex cohabiting couple}
          Same-sex cohabiting couple: {type: Same-sex cohabiting couple}
      Male householder, no spouse or partner present:
        type: [Man alone, Man with others]
        cells:
          Living alone: {type: Man alone}
          Living with others: {type: Man with others}
      Female householder, no spouse or partner present:
        type: [Woman alone, Woman with others]
        cells:
          Living alone: {type: Woman alone}
          Living with others: {type: Woman with others}

  PH4:
    title: Population in Families by Age
    where: {family: In a family}
    iterations: *a_to_i
    cells: num_PH1

  PH5:
    title: Average Family Size by Age
    where: {family: In a family}
    iterations: *a_to_i
    cells: num_PH1
    per: denom_PH5

  PH7:
    title: Population in Occupied Housing Units by Tenure
    iterations: *a_to_i
    cells:
      Owned with a mortgage or a loan: {tenure: Owned with a mortgage}
      Owned free and clear: {tenure: Owned outright}
      Renter occupied: {tenure: Rented}

  PH8:
    title: Average Household Size of Occupied Housing Units by Tenure
    iterations: *a_to_i
    cells:
      Owner occupied: {tenure: [Owned with a mortgage, Owned outright]}
      Renter occupied: {tenure: Rented}
    per: denom_PH8
