# The denominators of the Supplemental DHC's averages, in the words of the preset dhc_households. That has published
# them already, so they cost nothing more.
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
  denom_PH1:
    title: Households
    where: {h1: Occupied}
    iterations: *a_to_i

  denom_PH5:
    title: Families
    where: {type: [Married couple, Other family of a man, Other family of a woman]}
    iterations: *a_to_i

  denom_PH8:
    title: Households by Tenure
    where: {h1: Occupied}
    iterations: *a_to_i
    cells:
      Owner occupied: {owned: Owned}
      Renter occupied: {owned: Not owned}
