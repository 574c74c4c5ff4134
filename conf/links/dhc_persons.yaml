# How `das link` forms households from releases of dhc_persons and dhc_households. It lies apart from those presets,
# since a plan's digest covers all of its product's YAML. The gaps in age are round figures, and were fitted to no data.
link:
  households: dhc_households
  key: MAFID
  members: {hhgq: Household}
  occupied: {h1: Occupied}

  role: relgq
  head: Householder not living alone
  head_alone: Householder living alone
  age: age
  sex: sex
  roles:  # `gap` is the member's age less the householder's
    Opposite-sex spouse: {gap: 0, spread: 5, least_gap: -40, most_gap: 40, sex: other}
    Opposite-sex partner: {gap: 0, spread: 6, least_gap: -40, most_gap: 40, sex: other}
    Same-sex spouse: {gap: 0, spread: 7, least_gap: -40, most_gap: 40, sex: same}
    Same-sex partner: {gap: 0, spread: 7, least_gap: -40, most_gap: 40, sex: same}
    Biological child: {gap: -29, spread: 6, least_gap: -70, most_gap: -12}
    Adopted child: {gap: -34, spread: 9, most_gap: -12}
    Stepchild: {gap: -26, spread: 9, most_gap: -1}
    Sibling: {gap: 0, spread: 7, least_gap: -40, most_gap: 40}
    Parent: {gap: 28, spread: 6, least_gap: 12, most_gap: 70}
    Grandchild: {gap: -52, spread: 9, most_gap: -26}
    Parent-in-law: {gap: 27, spread: 8, least_gap: 1}
    Child-in-law: {gap: -27, spread: 8, most_gap: -1}
    Other relative: {gap: -10, spread: 22}
    Roommate: {gap: 0, spread: 10}
    Foster child: {gap: -36, spread: 11, most_gap: -5}
    Other nonrelative: {gap: -8, spread: 20}
  at_most_one:
    - [Opposite-sex spouse, Opposite-sex partner, Same-sex spouse, Same-sex partner]
  alike: [hispanic, cenrace]
  household_tables: [tenure*age_band, tenure*hispanic*race]  # which dhc_households does not list itself

  follows:  # a household has the first level whose conditions hold
    size: {1: {size: 1}, 2: {size: 2}, 3: {size: 3}, 4: {size: 4}, 5: {size: 5}, 6: {size: 6}, 7 or more: {}}
    type:
      Married couple: {has: [Opposite-sex spouse, Same-sex spouse]}
      Other family of a man: {has: 6..14, head: {sex: Male}}  # from Biological child to Other relative
      Other family of a woman: {has: 6..14}
      Man alone: {size: 1, head: {sex: Male}}
      Woman alone: {size: 1}
      Man with nonrelatives: {head: {sex: Male}}
      Woman with nonrelatives: {}
    sex: {Male: {head: {sex: Male}}, Female: {}}
    hispanic: {Hispanic: {head: {hispanic: Hispanic}}, Not Hispanic: {}}
    race:
      White: {head: {cenrace: 01}}
      Black: {head: {cenrace: 02}}
      AIAN: {head: {cenrace: 03}}
      Asian: {head: {cenrace: 04}}
      NHPI: {head: {cenrace: 05}}
      Other: {head: {cenrace: 06}}
      Two or more: {}
    age_band:
      15 to 24: {head: {age: 15..24}}
      25 to 34: {head: {age: 25..34}}
      35 to 44: {head: {age: 35..44}}
      45 to 54: {head: {age: 45..54}}
      55 to 59: {head: {age: 55..59}}
      60 to 64: {head: {age: 60..64}}
      65 to 74: {head: {age: 65..74}}
      75 to 84: {head: {age: 75..84}}
      85 and over: {}
