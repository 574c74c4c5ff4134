# The persons' tables of the 2020 redistricting (P.L. 94-171) file, in the words of the preset pl94_persons.
# Any product gives them that has the attributes or recodes in `of`, with as many levels.
named_tables:
  P1:
    title: Race
    of: votingage*hispanic*cenrace
    cell_prefix: P001
    cells: &races
      Population of one race:
        cenrace: 01..06
        cells:
          White alone: {cenrace: 01}
          Black or African American alone: {cenrace: 02}
          American Indian and Alaska Native alone: {cenrace: 03}
          Asian alone: {cenrace: 04}
          Native Hawaiian and Other Pacific Islander alone: {cenrace: 05}
          Some Other Race alone: {cenrace: 06}
      Population of two or more races:
        cenrace: 07..63
        cells:
          Population of two races:
            cenrace: 07..21
            cells:
              White; Black or African American: {cenrace: 07}
              White; American Indian and Alaska Native: {cenrace: 08}
              White; Asian: {cenrace: 09}
              White; Native Hawaiian and Other Pacific Islander: {cenrace: 10}
              White; Some Other Race: {cenrace: 11}
              Black or African American; American Indian and Alaska Native: {cenrace: 12}
              Black or African American; Asian: {cenrace: 13}
              Black or African American; Native Hawaiian and Other Pacific Islander: {cenrace: 14}
              Black or African American; Some Other Race: {cenrace: 15}
              American Indian and Alaska Native; Asian: {cenrace: 16}
              American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander: {cenrace: 17}
              American Indian and Alaska Native; Some Other Race: {cenrace: 18}
              Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 19}
              Asian; Some Other Race: {cenrace: 20}
              Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 21}
          Population of three races:
            cenrace: 22..41
            cells:
              White; Black or African American; American Indian and Alaska Native: {cenrace: 22}
              White; Black or African American; Asian: {cenrace: 23}
              White; Black or African American; Native Hawaiian and Other Pacific Islander: {cenrace: 24}
              White; Black or African American; Some Other Race: {cenrace: 25}
              White; American Indian and Alaska Native; Asian: {cenrace: 26}
              White; American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander: {cenrace: 27}
              White; American Indian and Alaska Native; Some Other Race: {cenrace: 28}
              White; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 29}
              White; Asian; Some Other Race: {cenrace: 30}
              White; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 31}
              Black or African American; American Indian and Alaska Native; Asian: {cenrace: 32}
              Black or African American; American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander: {cenrace: 33}
              Black or African American; American Indian and Alaska Native; Some Other Race: {cenrace: 34}
              Black or African American; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 35}
              Black or African American; Asian; Some Other Race: {cenrace: 36}
              Black or African American; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 37}
              American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 38}
              American Indian and Alaska Native; Asian; Some Other Race: {cenrace: 39}
              American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 40}
              Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 41}
          Population of four races:
            cenrace: 42..56
            cells:
              White; Black or African American; American Indian and Alaska Native; Asian: {cenrace: 42}
              White; Black or African American; American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander: {cenrace: 43}
              White; Black or African American; American Indian and Alaska Native; Some Other Race: {cenrace: 44}
              White; Black or African American; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 45}
              White; Black or African American; Asian; Some Other Race: {cenrace: 46}
              White; Black or African American; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 47}
              White; American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 48}
              White; American Indian and Alaska Native; Asian; Some Other Race: {cenrace: 49}
              White; American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 50}
              White; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 51}
              Black or African American; American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 52}
              Black or African American; American Indian and Alaska Native; Asian; Some Other Race: {cenrace: 53}
              Black or African American; American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 54}
              Black or African American; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 55}
              American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 56}
          Population of five races:
            cenrace: 57..62
            cells:
              White; Black or African American; American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander: {cenrace: 57}
              White; Black or African American; American Indian and Alaska Native; Asian; Some Other Race: {cenrace: 58}
              White; Black or African American; American Indian and Alaska Native; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 59}
              White; Black or African American; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 60}
              White; American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 61}
              Black or African American; American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 62}
          Population of six races:
            cenrace: 63
            cells:
              White; Black or African American; American Indian and Alaska Native; Asian; Native Hawaiian and Other Pacific Islander; Some Other Race: {cenrace: 63}

  P2:
    title: Hispanic or Latino, and Not Hispanic or Latino by Race
    of: votingage*hispanic*cenrace
    cell_prefix: P002
    cells:
      Hispanic or Latino: {hispanic: Hispanic}
      Not Hispanic or Latino: {hispanic: Not Hispanic, cells: *races}

  P3:
    title: Race for the Population 18 Years and Over
    of: votingage*hispanic*cenrace
    cell_prefix: P003
    where: {votingage: 18 and over}
    cells: P1

  P4:
    title: Hispanic or Latino, and Not Hispanic or Latino by Race for the Population 18 Years and Over
    of: votingage*hispanic*cenrace
    cell_prefix: P004
    where: {votingage: 18 and over}
    cells: P2

  P5:
    title: Group Quarters Population by Major Group Quarters Type
    of: hhgq
    cell_prefix: P005
    where: {hhgq: 1..7}
    cells:
      Institutionalized population:
        hhgq: 1..4
        cells:
          Correctional facilities for adults: {hhgq: 1}
          Juvenile facilities: {hhgq: 2}
          Nursing facilities/Skilled-nursing facilities: {hhgq: 3}
          Other institutional facilities: {hhgq: 4}
      Noninstitutionalized population:
        hhgq: 5..7
        cells:
          College/University student housing: {hhgq: 5}
          Military quarters: {hhgq: 6}
          Other noninstitutional facilities: {hhgq: 7}
