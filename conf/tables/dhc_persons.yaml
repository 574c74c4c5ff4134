# The persons' tables of the 2020 Demographic and Housing Characteristics file, in the words of the preset dhc_persons.
# Names, cell order and labels follow the Bureau's table matrix. `relgq` counts its levels from 0, as in the preset.
groups:  # for `iterations`
  a_to_i: &a_to_i
    A: {title: White Alone, where: {cenrace: White}}
    B: {title: Black or African American Alone, where: {cenrace: Black}}
    C: {title: American Indian and Alaska Native Alone, where: {cenrace: AIAN}}
    D: {title: Asian Alone, where: {cenrace: Asian}}
    E: {title: Native Hawaiian and Other Pacific Islander Alone, where: {cenrace: NHPI}}
    F: {title: Some Other Race Alone, where: {cenrace: Other}}
    G: {title: Two or More Races, where: {cenrace: 07..63}}
    H: {title: Hispanic or Latino, where: {hispanic: Hispanic}}
    I: {title: 'White Alone, Not Hispanic or Latino', where: {cenrace: White, hispanic: Not Hispanic}}
  j_to_o: &j_to_o
    J:
      title: Black or African American Alone, Not Hispanic or Latino
      where: {cenrace: Black, hispanic: Not Hispanic}
    K:
      title: American Indian and Alaska Native Alone, Not Hispanic or Latino
      where: {cenrace: AIAN, hispanic: Not Hispanic}
    L: {title: 'Asian Alone, Not Hispanic or Latino', where: {cenrace: Asian, hispanic: Not Hispanic}}
    M:
      title: Native Hawaiian and Other Pacific Islander Alone, Not Hispanic or Latino
      where: {cenrace: NHPI, hispanic: Not Hispanic}
    N: {title: 'Some Other Race Alone, Not Hispanic or Latino', where: {cenrace: Other, hispanic: Not Hispanic}}
    O: {title: 'Two or More Races, Not Hispanic or Latino', where: {cenrace: 07..63, hispanic: Not Hispanic}}
  p_to_ah: &p_to_ah
    P: {title: 'White Alone, Hispanic or Latino', where: {cenrace: White, hispanic: Hispanic}}
    Q: {title: 'Black or African American Alone, Hispanic or Latino', where: {cenrace: Black, hispanic: Hispanic}}
    R:
      title: American Indian and Alaska Native Alone, Hispanic or Latino
      where: {cenrace: AIAN, hispanic: Hispanic}
    S: {title: 'Asian Alone, Hispanic or Latino', where: {cenrace: Asian, hispanic: Hispanic}}
    T:
      title: Native Hawaiian and Other Pacific Islander Alone, Hispanic or Latino
      where: {cenrace: NHPI, hispanic: Hispanic}
    U: {title: 'Some Other Race Alone, Hispanic or Latino', where: {cenrace: Other, hispanic: Hispanic}}
    V: {title: 'Two or More Races, Hispanic or Latino', where: {cenrace: 07..63, hispanic: Hispanic}}
    W:
      title: White Alone or in Combination With One or More Other Races, Not Hispanic or Latino
      where: {cenrace: '*White*', hispanic: Not Hispanic}
    X:
      title: Black or African American Alone or in Combination With One or More Other Races, Not Hispanic or Latino
      where: {cenrace: '*Black*', hispanic: Not Hispanic}
    Y:
      title: American Indian and Alaska Native Alone or in Combination With One or More Other Races,
        Not Hispanic or Latino
      where: {cenrace: '*AIAN*', hispanic: Not Hispanic}
    Z:
      title: Asian Alone or in Combination With One or More Other Races, Not Hispanic or Latino
      where: {cenrace: '*Asian*', hispanic: Not Hispanic}
    AA:
      title: Native Hawaiian and Other Pacific Islander Alone or in Combination With One or More Other Races,
        Not Hispanic or Latino
      where: {cenrace: '*NHPI*', hispanic: Not Hispanic}
    AB:
      title: Some Other Race Alone or in Combination With One or More Other Races, Not Hispanic or Latino
      where: {cenrace: '*Other*', hispanic: Not Hispanic}
    AC:
      title: White Alone or in Combination With One or More Other Races, Hispanic or Latino
      where: {cenrace: '*White*', hispanic: Hispanic}
    AD:
      title: Black or African American Alone or in Combination With One or More Other Races, Hispanic or Latino
      where: {cenrace: '*Black*', hispanic: Hispanic}
    AE:
      title: American Indian and Alaska Native Alone or in Combination With One or More Other Races, Hispanic or Latino
      where: {cenrace: '*AIAN*', hispanic: Hispanic}
    AF:
      title: Asian Alone or in Combination With One or More Other Races, Hispanic or Latino
      where: {cenrace: '*Asian*', hispanic: Hispanic}
    AG:
      title: Native Hawaiian and Other Pacific Islander Alone or in Combination With One or More Other Races,
        Hispanic or Latino
      where: {cenrace: '*NHPI*', hispanic: Hispanic}
    AH:
      title: Some Other Race Alone or in Combination With One or More Other Races, Hispanic or Latino
      where: {cenrace: '*Other*', hispanic: Hispanic}

named_tables:
  P1:
    title: Total Population

  P3:
    title: Race
    cells: &seven_races
      White alone: {cenrace: White}
      Black or African American alone: {cenrace: Black}
      American Indian and Alaska Native alone: {cenrace: AIAN}
      Asian alone: {cenrace: Asian}
      Native Hawaiian and Other Pacific Islander alone: {cenrace: NHPI}
      Some Other Race alone: {cenrace: Other}
      Two or More Races: {cenrace: 07..63}

  P4:
    title: Hispanic or Latino Origin
    cells:
      Not Hispanic or Latino: {hispanic: Not Hispanic}
      Hispanic or Latino: {hispanic: Hispanic}

  P5:
    title: Hispanic or Latino Origin by Race
    cells:
      Not Hispanic or Latino: {hispanic: Not Hispanic, cells: *seven_races}
      Hispanic or Latino: {hispanic: Hispanic, cells: *seven_races}

  P6:
    title: Race (Total Races Tallied)
    tally: true
    total: Total races tallied
    cells: &races_tallied
      White alone or in combination with one or more other races: {cenrace: '*White*'}
      Black or African American alone or in combination with one or more other races: {cenrace: '*Black*'}
      American Indian and Alaska Native alone or in combination with one or more other races: {cenrace: '*AIAN*'}
      Asian alone or in combination with one or more other races: {cenrace: '*Asian*'}
      Native Hawaiian and Other Pacific Islander alone or in combination with one or more other races:
        {cenrace: '*NHPI*'}
      Some Other Race alone or in combination with one or more other races: {cenrace: '*Other*'}

  P7:
    title: Hispanic or Latino Origin by Race (Total Races Tallied)
    tally: true
    total: Total races tallied
    cells:
      Not Hispanic or Latino: {hispanic: Not Hispanic, cells: *races_tallied}
      Hispanic or Latino: {hispanic: Hispanic, cells: *races_tallied}

  P8:
    title: Race
    cells: pl94.P1

  P9:
    title: Hispanic or Latino, and Not Hispanic or Latino by Race
    cells: pl94.P2

  P10:
    title: Race for the Population 18 Years and Over
    where: {age: 18..115}
    cells: pl94.P1

  P11:
    title: Hispanic or Latino, and Not Hispanic or Latino by Race for the Population 18 Years and Over
    where: {age: 18..115}
    cells: pl94.P2

  P12:
    title: Sex by Age for Selected Age Categories
    iterations: [*a_to_i, *j_to_o, *p_to_ah]
    cells:
      Male:
        sex: Male
        cells: &selected_ages
          Under 5 years: {age: 0..4}
          5 to 9 years: {age: 5..9}
          10 to 14 years: {age: 10..14}
          15 to 17 years: {age: 15..17}
          18 and 19 years: {age: 18..19}
          20 years: {age: 20}
          21 years: {age: 21}
          22 to 24 years: {age: 22..24}
          25 to 29 years: {age: 25..29}
          30 to 34 years: {age: 30..34}
          35 to 39 years: {age: 35..39}
          40 to 44 years: {age: 40..44}
          45 to 49 years: {age: 45..49}
          50 to 54 years: {age: 50..54}
          55 to 59 years: {age: 55..59}
          60 and 61 years: {age: 60..61}
          62 to 64 years: {age: 62..64}
          65 and 66 years: {age: 65..66}
          67 to 69 years: {age: 67..69}
          70 to 74 years: {age: 70..74}
          75 to 79 years: {age: 75..79}
          80 to 84 years: {age: 80..84}
          85 years and over: {age: 85..115}
      Female: {sex: Female, cells: *selected_ages}

  P13:
    title: Median Age by Sex
    median: age
    iterations: *a_to_i
    unconfirmed: the rule for ties. A median that falls in a gap between ages is put in the gap's middle.
    total: ''
    cells:
      Both sexes: all
      Male: {sex: Male}
      Female: {sex: Female}

  P14:
    title: Sex by Age for the Population Under 20 Years
    where: {age: 0..19}
    cells:
      Male:
        sex: Male
        cells: &years_under_20
          Under 1 year: {age: 0}
          1 year: {age: 1}
          '{} years': {age: 2..19}
      Female: {sex: Female, cells: *years_under_20}

  P15:
    title: Population in Households by Age
    where: {relgq: 0..17}
    cells:
      Under 18 years: {age: 0..17}
      18 years and over: {age: 18..115}

  P17:
    title: Household Type (Including Living Alone) by Relationship
    cells:
      In households:
        relgq: 0..17
        cells:
          Householder:
            relgq: 0..1
            cells:
              Male:
                sex: Male
                cells: &alone_or_not
                  Living alone: {relgq: Householder living alone}
                  Not living alone: {relgq: Householder not living alone}
              Female: {sex: Female, cells: *alone_or_not}
          Opposite-sex spouse: {relgq: Opposite-sex spouse}
          Same-sex spouse: {relgq: Same-sex spouse}
          Opposite-sex unmarried partner: {relgq: Opposite-sex partner}
          Same-sex unmarried partner: {relgq: Same-sex partner}
          Biological child: {relgq: Biological child, cells: &minors {Under 18 years: {age: 0..17}}}
          Adopted child: {relgq: Adopted child, cells: *minors}
          Stepchild: {relgq: Stepchild, cells: *minors}
          Grandchild: {relgq: Grandchild, cells: *minors}
          Brother or sister: {relgq: Sibling}
          Parent: {relgq: Parent}
          Parent-in-law: {relgq: Parent-in-law}
          Son-in-law or daughter-in-law: {relgq: Child-in-law}
          Other relatives: {relgq: Other relative}
          Foster child: {relgq: Foster child}
          Other nonrelatives: {relgq: [Roommate, Other nonrelative]}
      In group quarters: &in_group_quarters
        relgq: 18..41
        cells:
          Institutionalized population: {relgq: 18..32}
          Noninstitutionalized population: {relgq: 33..41}

  P18:
    title: Group Quarters Population by Sex by Age by Major Group Quarters Type
    where: {relgq: 18..41}
    cells:
      Male:
        sex: Male
        cells: &ages_by_major_type
          Under 18 years:
            age: 0..17
            cells: &major_types
              Institutionalized population (101-106, 201-203, 301, 401-405):
                relgq: 18..32
                cells:
                  Correctional facilities for adults (101-106): {relgq: 18..23}
                  Juvenile facilities (201-203): {relgq: 24..26}
                  Nursing facilities/Skilled-nursing facilities (301): {relgq: 27}
                  Other institutional facilities (401-405): {relgq: 28..32}
              Noninstitutionalized population (501, 601-602, 701-702, 704, 706, 801-802, 900-901, 903-904):
                relgq: 33..41
                cells:
                  College/University student housing (501): {relgq: 33}
                  Military quarters (601-602): {relgq: 34..35}
                  Other noninstitutional facilities (701-702, 704, 706, 801-802, 900-901, 903-904): {relgq: 36..41}
          18 to 64 years: {age: 18..64, cells: *major_types}
          65 years and over: {age: 65..115, cells: *major_types}
      Female: {sex: Female, cells: *ages_by_major_type}

  PCO1:
    title: Group Quarters Population by Sex by Age
    where: {relgq: 18..41}
    cells:
      Male:
        sex: Male
        cells: &five_years
          Under 5 years: {age: 0..4}
          5 to 9 years: {age: 5..9}
          10 to 14 years: {age: 10..14}
          15 to 19 years: {age: 15..19}
          20 to 24 years: {age: 20..24}
          25 to 29 years: {age: 25..29}
          30 to 34 years: {age: 30..34}
          35 to 39 years: {age: 35..39}
          40 to 44 years: {age: 40..44}
          45 to 49 years: {age: 45..49}
          50 to 54 years: {age: 50..54}
          55 to 59 years: {age: 55..59}
          60 to 64 years: {age: 60..64}
          65 to 69 years: {age: 65..69}
          70 to 74 years: {age: 70..74}
          75 to 79 years: {age: 75..79}
          80 to 84 years: {age: 80..84}
          85 years and over: {age: 85..115}
      Female: {sex: Female, cells: *five_years}

  PCO2:
    title: Group Quarters Population in Institutional Facilities by Sex by Age
    where: {relgq: 18..32}
    total: Total (101-106, 201-203, 301, 401-405)
    cells: PCO1

  PCO3:
    title: Group Quarters Population in Correctional Facilities for Adults by Sex by Age
    where: {relgq: 18..23}
    total: Total (101-106)
    cells:
      Male:
        sex: Male
        cells: &prison_ages
          Under 20 years: {age: 0..19}
          20 to 24 years: {age: 20..24}
          25 to 29 years: {age: 25..29}
          30 to 34 years: {age: 30..34}
          35 to 39 years: {age: 35..39}
          40 to 44 years: {age: 40..44}
          45 to 49 years: {age: 45..49}
          50 to 54 years: {age: 50..54}
          55 to 59 years: {age: 55..59}
          60 to 64 years: {age: 60..64}
          65 to 69 years: {age: 65..69}
          70 to 74 years: {age: 70..74}
          75 to 79 years: {age: 75..79}
          80 to 84 years: {age: 80..84}
          85 years and over: {age: 85..115}
      Female: {sex: Female, cells: *prison_ages}

  PCO4:
    title: Group Quarters Population in Juvenile Facilities by Sex by Age
    where: {relgq: 24..26}
    total: Total (201-203)
    cells:
      Male:
        sex: Male
        cells: &juvenile_ages
          Under 5 years: {age: 0..4}
          5 to 9 years: {age: 5..9}
          10 to 14 years: {age: 10..14}
          15 to 19 years: {age: 15..19}
          20 to 24 years: {age: 20..24}
          25 years and over: {age: 25..115}
      Female: {sex: Female, cells: *juvenile_ages}

  PCO5:
    title: Group Quarters Population in Nursing Facilities/Skilled-Nursing Facilities by Sex by Age
    where: {relgq: 27}
    total: Total (301)
    cells:
      Male:
        sex: Male
        cells: &nursing_ages
          Under 25 years: {age: 0..24}
          25 to 29 years: {age: 25..29}
          30 to 34 years: {age: 30..34}
          35 to 39 years: {age: 35..39}
          40 to 44 years: {age: 40..44}
          45 to 49 years: {age: 45..49}
          50 to 54 years: {age: 50..54}
          55 to 59 years: {age: 55..59}
          60 to 64 years: {age: 60..64}
          65 to 69 years: {age: 65..69}
          70 to 74 years: {age: 70..74}
          75 to 79 years: {age: 75..79}
          80 to 84 years: {age: 80..84}
          85 years and over: {age: 85..115}
      Female: {sex: Female, cells: *nursing_ages}

  PCO6:
    title: Group Quarters Population in Other Institutional Facilities by Sex by Age
    where: {relgq: 28..32}
    total: Total (401-405)
    cells: PCO1

  PCO7:
    title: Group Quarters Population in Noninstitutional Facilities by Sex by Age
    where: {relgq: 33..41}
    total: Total (501, 601-602, 701-702, 704, 706, 801-802, 900-901, 903-904)
    cells: PCO1

  PCO8:
    title: Group Quarters Population in College/University Student Housing by Sex by Age
    where: {relgq: 33}
    total: Total (501)
    cells:
      Male:
        sex: Male
        cells: &college_ages
          Under 20 years: {age: 0..19}
          20 to 24 years: {age: 20..24}
          25 to 29 years: {age: 25..29}
          30 to 34 years: {age: 30..34}
          35 to 39 years: {age: 35..39}
          40 to 44 years: {age: 40..44}
          45 to 49 years: {age: 45..49}
          50 to 54 years: {age: 50..54}
          55 to 59 years: {age: 55..59}
          60 to 64 years: {age: 60..64}
          65 years and over: {age: 65..115}
      Female: {sex: Female, cells: *college_ages}

  PCO9:
    title: Group Quarters Population in Military Quarters by Sex by Age
    where: {relgq: 34..35}
    total: Total (601-602)
    cells: PCO8

  PCO10:
    title: Group Quarters Population in Other Noninstitutional Facilities by Sex by Age
    where: {relgq: 36..41}
    total: Total (701-702, 704, 706, 801-802, 900-901, 903-904)
    cells: PCO1

  PCT8:
    title: Relationship by Age for the Population Under 18 Years
    where: {age: 0..17}
    unconfirmed: own children are taken to be all biological, adopted and stepchildren, married or not.
    cells:
      In households:
        relgq: 0..17
        cells:
          Householder, spouse, or unmarried partner: {relgq: 0..5}
          Own child:
            relgq: [Biological child, Adopted child, Stepchild]
            cells: &childrens_ages
              Under 3 years: {age: 0..2}
              3 and 4 years: {age: 3..4}
              5 years: {age: 5}
              6 to 11 years: {age: 6..11}
              12 and 13 years: {age: 12..13}
              14 years: {age: 14}
              15 to 17 years: {age: 15..17}
          Other children: {relgq: 9..17, cells: *childrens_ages}
      In group quarters:
        relgq: 18..41
        cells:
          Institutionalized population: {relgq: 18..32, cells: *childrens_ages}
          Noninstitutionalized population: {relgq: 33..41, cells: *childrens_ages}

  PCT9:
    title: Household Type by Relationship for the Population 65 Years and Over
    where: {age: 65..115}
    iterations: *a_to_i
    cells:
      In households:
        relgq: 0..17
        cells:
          Householder:
            relgq: 0..1
            cells:
              Living alone:
                relgq: Householder living alone
                cells: &sexes {Male: {sex: Male}, Female: {sex: Female}}
              Not living alone: {relgq: Householder not living alone, cells: *sexes}
          Spouse or partner: {relgq: 2..5}
          Parent or parent-in-law: {relgq: [Parent, Parent-in-law]}
          Other relatives: {relgq: [6..9, Grandchild, Child-in-law, Other relative]}
          Other nonrelatives: {relgq: [Roommate, Foster child, Other nonrelative]}
      In group quarters: *in_group_quarters

  PCT11:
    title: Age of Grandchildren Under 18 Years Living With a Grandparent Householder
    where: {relgq: Grandchild, age: 0..17}
    cells:
      Under 3 years: {age: 0..2}
      3 and 4 years: {age: 3..4}
      5 years: {age: 5}
      6 to 11 years: {age: 6..11}
      12 to 17 years: {age: 12..17}

  PCT12:
    title: Sex by Single-Year Age
    iterations: [*a_to_i, *j_to_o]
    cells:
      Male:
        sex: Male
        cells: &single_years
          Under 1 year: {age: 0}
          1 year: {age: 1}
          '{} years': {age: 2..99}
          100 to 104 years: {age: 100..104}
          105 to 109 years: {age: 105..109}
          110 years and over: {age: 110..115}
      Female: {sex: Female, cells: *single_years}

  PCT13:
    title: Sex by Age for the Population in Households
    where: {relgq: 0..17}
    iterations: *a_to_i
    cells: P12

  PCT17:
    title: Household Type (Including Living Alone) by Relationship
    iterations: *a_to_i
    iterations_only: true
    cells: P17

  PCT18:
    title: Group Quarters Population by Sex by Age by Major Group Quarters Type
    where: {relgq: 18..41}
    iterations: *a_to_i
    iterations_only: true
    cells: P18

  PCT19:
    title: Group Quarters Population by Sex by Age by Group Quarters Type
    where: {relgq: 18..41}
    cells:
      Male:
        sex: Male
        cells: &ages_by_type
          Under 18 years:
            age: 0..17
            cells: &types
              Institutionalized population (101-106, 201-203, 301, 401-405):
                relgq: 18..32
                cells:
                  Correctional facilities for adults (101-106):
                    relgq: 18..23
                    cells:
                      Federal detention centers (101): {relgq: 18}
                      Federal prisons (102): {relgq: 19}
                      State prisons (103): {relgq: 20}
                      Local jails and other municipal confinement facilities (104): {relgq: 21}
                      Correctional residential facilities (105): {relgq: 22}
                      Military disciplinary barracks and jails (106): {relgq: 23}
                  Juvenile facilities (201-203):
                    relgq: 24..26
                    cells:
                      Group homes for juveniles (non-correctional) (201): {relgq: 24}
                      Residential treatment centers for juveniles (non-correctional) (202): {relgq: 25}
                      Correctional facilities intended for juveniles (203): {relgq: 26}
                  Nursing facilities/Skilled-nursing facilities (301): {relgq: 27}
                  Other institutional facilities (401-405):
                    relgq: 28..32
                    cells:
                      Mental (Psychiatric) hospitals and psychiatric units in other hospitals (401): {relgq: 28}
                      Hospitals with patients who have no usual home elsewhere (402): {relgq: 29}
                      In-patient hospice facilities (403): {relgq: 30}
                      Military treatment facilities with assigned patients (404): {relgq: 31}
                      Residential schools for people with disabilities (405): {relgq: 32}
              Noninstitutionalized population (501, 601-602, 701-702, 704, 706, 801-802, 900-901, 903-904):
                relgq: 33..41
                cells:
                  College/University student housing (501): {relgq: 33}
                  Military quarters (601-602):
                    relgq: 34..35
                    cells:
                      Military barracks and dormitories (non-disciplinary) (601): {relgq: 34}
                      Military ships (602): {relgq: 35}
                  Other noninstitutional facilities (701-702, 704, 706, 801-802, 900-901, 903-904):
                    relgq: 36..41
                    cells:
                      ? Emergency and transitional shelters (with sleeping facilities) for people experiencing
                        homelessness (701)
                      : {relgq: 36}
                      Group homes intended for adults (801): {relgq: 37}
                      Residential treatment centers for adults (802): {relgq: 38}
                      Maritime/merchant vessels (900): {relgq: 39}
                      Workers' group living quarters and Job Corps centers (901): {relgq: 40}
                      Other noninstitutional facilities (702, 704, 706, 903-904): {relgq: 41}
          18 to 64 years: {age: 18..64, cells: *types}
          65 years and over: {age: 65..115, cells: *types}
      Female: {sex: Female, cells: *ages_by_type}

  H8:
    title: Total Population in Occupied Housing Units
    where: {relgq: 0..17}
