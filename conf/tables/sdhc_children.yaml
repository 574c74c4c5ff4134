# The tables of the 2020 Supplemental DHC that the preset sdhc_children gives, in its words and in the Bureau's order.
groups:  # for `iterations`
  a_to_i: &a_to_i
    A: {title: White Alone, where: {race: White}}
    B: {title: Black or African American Alone, where: {race: Black}}
    C: {title: American Indian and Alaska Native Alone, where: {race: AIAN}}
    D: {title: Asian Alone, where: {race: Asian}}
    E: {title: Native Hawaiian and Other Pacific Islander Alone, where: {race: NHPI}}
    F: {title: Some Other Race Alone, where: {race: Other}}
    G: {title: Two or More Races, where: {race: Two or more}}
    H: {title: Hispanic or Latino, where: {hispanic: Hispanic}}
    I: {title: 'White Alone, Not Hispanic or Latino', where: {race: White, hispanic: Not Hispanic}}

named_tables:
  PH3:
    title: Household Type by Relationship for the Population Under 18 Years
    iterations: *a_to_i
    cells:
      Householder, spouse, unmarried partner, or nonrelative:
        relationship: Householder or spouse or partner or nonrelative
      Own child:
        relationship: Own child*
        cells:
          In married couple family: {relationship: Own child of a married couple}
          In cohabiting couple family: {relationship: Own child of a cohabiting couple}
          In male householder, no spouse or partner present family:
            relationship: Own child of a man with no partner
          In female householder, no spouse or partner present family:
            relationship: Own child of a woman with no partner
      Other relatives:
        relationship: [Grandchild, Other relative]
        cells:
          Grandchild: {relationship: Grandchild}
          Other relatives: {relationship: Other relative}

  PH6:
    title: Family Type and Age for Own Children Under 18 Years
    where: {relationship: Own child*}
    cells:
      In married couple family:
        relationship: Own child of a married couple
        cells: &ages
          Under 4 years: {age: 0 to 3}
          4 and 5 years: {age: 4 and 5}
          6 to 11 years: {age: 6 to 11}
          12 to 17 years: {age: 12 to 17}
      In cohabiting couple family:
        relationship: Own child of a cohabiting couple
        cells: *ages
      In male householder, no spouse or partner present family:
        relationship: Own child of a man with no partner
        cells: *ages
      In female householder, no spouse or partner present family:
        relationship: Own child of a woman with no partner
        cells: *ages
