# The persons of a small census, with the rules by which `das link` puts them into households.yaml's households.
name: persons
title: Census of persons
geography:
  columns: [REG, PROV, MUN, EA]
  levels: {nation: 0, region: REG, province: PROV, municipality: MUN, ea: EA}
attributes:
  sex: {column: SEX, codes: [M, F]}
  age: {column: AGE, codes: 0..110}
  cit: {column: CIT, codes: [NAT, EU, NEU]}
  rel: {column: REL, codes: [HEAD, PARTNER, CHILD, OTHER]}
  hhtype: {column: HHTYPE, codes: [single, couple, couple_kids, lone_parent, other]}
recodes:
  band: {of: age, starts: [0, 15, 25, 45, 65]}
structural_zeros:
  - {age: 0..14, rel: [HEAD, PARTNER]}
  - {hhtype: single, rel: [PARTNER, CHILD, OTHER]}
tables: [total, sex*age, sex*band*cit, rel*hhtype, band*rel, band*hhtype]
defaults: {estimator: bayes}
budget:
  rho: 1
  geolevels: {nation: 1/10, region: 1/10, province: 1/5, municipality: 1/5, ea: 2/5}
  queries: {
    total: 1/10, sex*age: 1/10, sex*band*cit: 1/5, rel*hhtype: 1/5, band*rel: 1/10, band*hhtype: 1/10, detailed: 1/5}

link:
  households: households
  key: HHID
  role: rel
  head: HEAD
  age: age
  sex: sex
  roles:
    PARTNER: {gap: 0, spread: 4}
    CHILD: {gap: -29, spread: 6, most_gap: -14}
  at_most_one: [PARTNER]
  alike: [cit]
  follows:
    size: {1: {size: 1}, 2: {size: 2}, 3: {size: 3}, 4: {size: 4}, 5: {size: 5}, 6: {size: 6}, 7: {size: 7}, 8: {}}
    type:
      single: {size: 1}
      other: {has: OTHER}
      couple: {has: PARTNER, size: 2}
      couple_kids: {has: PARTNER}
      lone_parent: {}
  shared: {hhtype: type}
