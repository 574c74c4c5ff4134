# Households and vacant units, in a schema of our own. It is not the Bureau's, which has 522 types of household.
extends: pl94_units
name: dhc_households
title: Demographic and Housing Characteristics, households and housing units
records: {table: units, kind: Housing unit, not_applicable: 0}

given:
  product: pl94_units
  agrees_on: [h1]

attributes:
  tenure:  # or vacancy status
    levels:
      Owned with a mortgage: {TEN: 1, VACS: 0}
      Owned outright: {TEN: 2, VACS: 0}
      Rented: {TEN: 3, VACS: 0}
      Occupied rent-free: {TEN: 4, VACS: 0}
      Vacant for rent: {TEN: 0, VACS: 1}
      Vacant and rented: {TEN: 0, VACS: 2}
      Vacant for sale: {TEN: 0, VACS: 3}
      Vacant and sold: {TEN: 0, VACS: 4}
      Vacant seasonally: {TEN: 0, VACS: 5}
      Vacant for migrant workers: {TEN: 0, VACS: 6}
      Other vacant: {TEN: 0, VACS: 7}
    also:
      HH_STATUS: {1: 0..3, 2: 4..10}
  sex:  # this and the next three are the householder's
    column: HHSEX
    codes: {Vacant: 0, Male: 1, Female: 2}
  age_band:
    column: THHLDRAGE
    codes: 0..9
    labels: [Vacant, 15 to 24, 25 to 34, 35 to 44, 45 to 54, 55 to 59, 60 to 64, 65 to 74, 75 to 84, 85 and over]
  hispanic:
    column: THHSPAN
    codes: {Vacant: 0, Not Hispanic: 1, Hispanic: 2}
  race:
    column: THHRACE
    codes: 00..07
    labels: [Vacant, White, Black, AIAN, Asian, NHPI, Other, Two or more]
  size:
    column: HHSIZE
    codes: 0..7
    labels: [Vacant, 1, 2, 3, 4, 5, 6, 7 or more]
  type:
    column: HHT
    codes:
      Vacant: 0
      Married couple: 1
      Other family of a man: 2
      Other family of a woman: 3
      Man alone: 4
      Man with nonrelatives: 5
      Woman alone: 6
      Woman with nonrelatives: 7

recodes:
  h1:
    of: tenure
    groups: {Vacant: 4..10, Occupied: 0..3}
  owned:
    of: tenure
    groups: {Vacant: 4..10, Owned: 0..1, Not owned: 2..3}

structural_zeros:
  # A vacant unit has no household, and an occupied one has every attribute.
  - {h1: Vacant, sex: 1..2}
  - {h1: Vacant, age_band: 1..9}
  - {h1: Vacant, hispanic: 1..2}
  - {h1: Vacant, race: 1..7}
  - {h1: Vacant, size: 1..7}
  - {h1: Vacant, type: 1..7}
  - {h1: Occupied, sex: 0}
  - {h1: Occupied, age_band: 0}
  - {h1: Occupied, hispanic: 0}
  - {h1: Occupied, race: 0}
  - {h1: Occupied, size: 0}
  - {h1: Occupied, type: 0}
  # The type agrees with the householder's sex, and with the size.
  - {sex: Male, type: [3, 6, 7]}
  - {sex: Female, type: [2, 4, 5]}
  - {size: 1, type: [1, 2, 3, 5, 7]}
  - {size: 2..7, type: [4, 6]}

units:
  Housing unit: {where: {RTYPE: 2, GQTYPE: 000}, also: {GQTYPE_PL: 0}}
  Federal detention centre: {where: {RTYPE: 4, GQTYPE: 101}, also: {GQTYPE_PL: 1}}
  Federal prison: {where: {RTYPE: 4, GQTYPE: 102}, also: {GQTYPE_PL: 1}}
  State prison: {where: {RTYPE: 4, GQTYPE: 103}, also: {GQTYPE_PL: 1}}
  Local jail: {where: {RTYPE: 4, GQTYPE: 104}, also: {GQTYPE_PL: 1}}
  Correctional residential facility: {where: {RTYPE: 4, GQTYPE: 105}, also: {GQTYPE_PL: 1}}
  Military disciplinary barracks: {where: {RTYPE: 4, GQTYPE: 106}, also: {GQTYPE_PL: 1}}
  Juvenile group home: {where: {RTYPE: 4, GQTYPE: 201}, also: {GQTYPE_PL: 2}}
  Juvenile treatment centre: {where: {RTYPE: 4, GQTYPE: 202}, also: {GQTYPE_PL: 2}}
  Juvenile correctional facility: {where: {RTYPE: 4, GQTYPE: 203}, also: {GQTYPE_PL: 2}}
  Nursing facility: {where: {RTYPE: 4, GQTYPE: 301}, also: {GQTYPE_PL: 3}}
  Mental hospital: {where: {RTYPE: 4, GQTYPE: 401}, also: {GQTYPE_PL: 4}}
  Hospital as only home: {where: {RTYPE: 4, GQTYPE: 402}, also: {GQTYPE_PL: 4}}
  Hospice: {where: {RTYPE: 4, GQTYPE: 403}, also: {GQTYPE_PL: 4}}
  Military treatment facility: {where: {RTYPE: 4, GQTYPE: 404}, also: {GQTYPE_PL: 4}}
  Residential school: {where: {RTYPE: 4, GQTYPE: 405}, also: {GQTYPE_PL: 4}}
  College housing: {where: {RTYPE: 4, GQTYPE: 501}, also: {GQTYPE_PL: 5}}
  Military quarters: {where: {RTYPE: 4, GQTYPE: 601}, also: {GQTYPE_PL: 6}}
  Military ship: {where: {RTYPE: 4, GQTYPE: 602}, also: {GQTYPE_PL: 6}}
  Shelter: {where: {RTYPE: 4, GQTYPE: 701}, also: {GQTYPE_PL: 7}}
  Adult group home: {where: {RTYPE: 4, GQTYPE: 801}, also: {GQTYPE_PL: 7}}
  Adult treatment centre: {where: {RTYPE: 4, GQTYPE: 802}, also: {GQTYPE_PL: 7}}
  Merchant vessel: {where: {RTYPE: 4, GQTYPE: 900}, also: {GQTYPE_PL: 7}}
  Workers' quarters: {where: {RTYPE: 4, GQTYPE: 901}, also: {GQTYPE_PL: 7}}
  Other group quarters: {where: {RTYPE: 4, GQTYPE: [997, 702, 704, 706, 903, 904]}, also: {GQTYPE_PL: 7}}

# Rho and the levels' shares are the Bureau's, with its three middle levels added up as our tract. The queries are ours.
budget:
  mechanism: discrete_gaussian
  rho: 7.7005
  delta: 1e-10
  geolevels:
    us: 4834/77005
    state: 17012/77005
    county: 14454/77005
    tract: 36285/77005
    block_group: 4260/77005
    block: 160/77005
  queries:
    tenure: 0.2
    owned*hispanic*race: 0.15
    owned*age_band: 0.1
    size: 0.1
    sex*size*type: 0.15
    owned*sex*age_band*type: 0.1
    tenure*hispanic*race*size: 0.1
    detailed: 0.1

estimation:
  rounding: [tenure, size, type]

tables: [total, tenure, size, type, owned*age_band, owned*hispanic*race]
