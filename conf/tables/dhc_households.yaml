# The tables of households and housing units in the 2020 Demographic and Housing Characteristics file that the preset
# dhc_households can give, in its words. Names, cell order and labels follow the Bureau's table matrix.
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
  j_to_v: &j_to_v
    J:
      title: Black or African American Alone, Not Hispanic or Latino Householder
      where: {race: Black, hispanic: Not Hispanic}
    K:
      title: American Indian and Alaska Native Alone, Not Hispanic or Latino Householder
      where: {race: AIAN, hispanic: Not Hispanic}
    L: {title: 'Asian Alone, Not Hispanic or Latino Householder', where: {race: Asian, hispanic: Not Hispanic}}
    M:
      title: Native Hawaiian and Other Pacific Islander Alone, Not Hispanic or Latino Householder
      where: {race: NHPI, hispanic: Not Hispanic}
    N:
      title: Some Other Race Alone, Not Hispanic or Latino Householder
      where: {race: Other, hispanic: Not Hispanic}
    O:
      title: Two or More Races, Not Hispanic or Latino Householder
      where: {race: Two or more, hispanic: Not Hispanic}
    P: {title: 'White Alone, Hispanic or Latino Householder', where: {race: White, hispanic: Hispanic}}
    Q:
      title: Black or African American Alone, Hispanic or Latino Householder
      where: {race: Black, hispanic: Hispanic}
    R:
      title: American Indian and Alaska Native Alone, Hispanic or Latino Householder
      where: {race: AIAN, hispanic: Hispanic}
    S: {title: 'Asian Alone, Hispanic or Latino Householder', where: {race: Asian, hispanic: Hispanic}}
    T:
      title: Native Hawaiian and Other Pacific Islander Alone, Hispanic or Latino Householder
      where: {race: NHPI, hispanic: Hispanic}
    U: {title: 'Some Other Race Alone, Hispanic or Latino Householder', where: {race: Other, hispanic: Hispanic}}
    V: {title: 'Two or More Races, Hispanic or Latino Householder', where: {race: Two or more, hispanic: Hispanic}}

named_tables:
  H1:
    title: Housing Units

  H3:
    title: Occupancy Status
    cells:
      Occupied: {h1: Occupied}
      Vacant: {h1: Vacant}

  H4:
    title: Tenure
    where: {h1: Occupied}
    iterations: [*a_to_i, *j_to_v]
    cells:
      Owned with a mortgage or a loan: {tenure: Owned with a mortgage}
      Owned free and clear: {tenure: Owned outright}
      Renter occupied: {tenure: [Rented, Occupied rent-free]}

  H5:
    title: Vacancy Status
    where: {h1: Vacant}
    cells:
      For rent: {tenure: Vacant for rent}
      Rented, not occupied: {tenure: Vacant and rented}
      For sale only: {tenure: Vacant for sale}
      Sold, not occupied: {tenure: Vacant and sold}
      For seasonal, recreational, or occasional use: {tenure: Vacant seasonally}
      For migrant workers: {tenure: Vacant for migrant workers}
      Other vacant: {tenure: Other vacant}

  H6:
    title: Race of Householder
    where: {h1: Occupied}
    cells: &races
      Householder who is White alone: {race: White}
      Householder who is Black or African American alone: {race: Black}
      Householder who is American Indian and Alaska Native alone: {race: AIAN}
      Householder who is Asian alone: {race: Asian}
      Householder who is Native Hawaiian and Other Pacific Islander alone: {race: NHPI}
      Householder who is Some Other Race alone: {race: Other}
      Householder who is Two or More Races: {race: Two or more}

  H7:
    title: Hispanic or Latino Origin of Householder by Race of Householder
    where: {h1: Occupied}
    cells: &origins_by_race
      Not Hispanic or Latino householder: {hispanic: Not Hispanic, cells: *races}
      Hispanic or Latino householder: {hispanic: Hispanic, cells: *races}

  H9:
    title: Household Size
    where: {h1: Occupied}
    cells: &sizes
      '{}-person household': {size: 1..6}
      7-or-more-person household: {size: 7}

  H10:
    title: Tenure by Race of Householder
    where: {h1: Occupied}
    cells:
      Owner occupied: {owned: Owned, cells: *races}
      Renter occupied: {owned: Not owned, cells: *races}

  H11:
    title: Tenure by Hispanic or Latino Origin of Householder
    where: {h1: Occupied}
    cells:
      Owner occupied:
        owned: Owned
        cells: &origins
          Not Hispanic or Latino householder: {hispanic: Not Hispanic}
          Hispanic or Latino householder: {hispanic: Hispanic}
      Renter occupied: {owned: Not owned, cells: *origins}

  H12:
    title: Tenure by Household Size
    where: {h1: Occupied}
    iterations: *a_to_i
    cells:
      Owner occupied: {owned: Owned, cells: *sizes}
      Renter occupied: {owned: Not owned, cells: *sizes}

  H13:
    title: Tenure by Age of Householder
    where: {h1: Occupied}
    iterations: *a_to_i
    cells:
      Owner occupied:
        owned: Owned
        cells: &ages
          Householder {} years: {age_band: 1..8}
          Householder 85 years and over: {age_band: 9}
      Renter occupied: {owned: Not owned, cells: *ages}

  H14:
    title: Tenure by Household Type by Age of Householder
    where: {h1: Occupied}
    cells:
      Owner occupied:
        owned: Owned
        cells: &types_by_age
          Family households:
            type: 1..3
            cells:
              Married couple:
                type: Married couple
                cells: &three_ages
                  Householder 15 to 34 years: {age_band: 1..2}
                  Householder 35 to 64 years: {age_band: 3..6}
                  Householder 65 years and over: {age_band: 7..9}
              Other family:
                type: 2..3
                cells:
                  Male householder, no spouse present: {type: Other family of a man, cells: *three_ages}
                  Female householder, no spouse present: {type: Other family of a woman, cells: *three_ages}
          Nonfamily households:
            type: 4..7
            cells:
              Male householder:
                type: 4..5
                cells:
                  Living alone: {type: Man alone, cells: *three_ages}
                  Not living alone: {type: Man with nonrelatives, cells: *three_ages}
              Female householder:
                type: 6..7
                cells:
                  Living alone: {type: Woman alone, cells: *three_ages}
                  Not living alone: {type: Woman with nonrelatives, cells: *three_ages}
      Renter occupied: {owned: Not owned, cells: *types_by_age}

  HCT1:
    title: Tenure by Hispanic or Latino Origin of Householder by Race of Householder
    where: {h1: Occupied}
    cells:
      Owner occupied: {owned: Owned, cells: *origins_by_race}
      Renter occupied: {owned: Not owned, cells: *origins_by_race}

  P16:
    title: Household Type
    where: {h1: Occupied}
    iterations: [*a_to_i, *j_to_v]
    cells:
      Family households:
        type: 1..3
        cells:
          Married couple family: {type: Married couple}
          Other family:
            type: 2..3
            cells:
              Male householder, no spouse present: {type: Other family of a man}
              Female householder, no spouse present: {type: Other family of a woman}
      Nonfamily households:
        type: 4..7
        cells:
          Householder living alone: {type: [Man alone, Woman alone]}
          Householder not living alone: {type: [Man with nonrelatives, Woman with nonrelatives]}

  PCT1:
    title: Hispanic or Latino Origin of Householder by Race of Householder
    where: {h1: Occupied}
    cells: H7

  PCT3:
    title: Household Type by Age of Householder
    where: {h1: Occupied}
    cells:
      Family households: {type: 1..3, cells: *ages}
      Nonfamily households: {type: 4..7, cells: *ages}

  PCT7:
    title: Household Type by Household Size
    where: {h1: Occupied}
    iterations: *a_to_i
    cells:
      Family households:
        type: 1..3
        cells:
          '{}-person household': {size: 2..6}
          7-or-more-person household: {size: 7}
      Nonfamily households: {type: 4..7, cells: *sizes}

  PCT16:
    title: Nonfamily Households by Sex of Householder by Living Alone by Age of Householder
    where: {type: 4..7}
    cells:
      Male householder:
        type: 4..5
        cells:
          Living alone:
            type: Man alone
            cells: &two_ages
              Householder 15 to 64 years: {age_band: 1..6}
              Householder 65 years and over: {age_band: 7..9}
          Not living alone: {type: Man with nonrelatives, cells: *two_ages}
      Female householder:
        type: 6..7
        cells:
          Living alone: {type: Woman alone, cells: *two_ages}
          Not living alone: {type: Woman with nonrelatives, cells: *two_ages}
