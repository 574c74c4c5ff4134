# The households of the same census as persons.yaml.
name: households
title: Census of households
records: {table: households}
geography:
  columns: [REG, PROV, MUN, EA]
  levels: {nation: 0, region: REG, province: PROV, municipality: MUN, ea: EA}
attributes:
  tenure: {column: TENURE, codes: [OWN, RENT, OTH]}
  dwelling: {column: DWELL, codes: [HOUSE, FLAT, OTHER]}
  type: {column: HHTYPE, codes: [single, couple, couple_kids, lone_parent, other]}
  size: {column: HHSIZE, codes: {1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: 6, 7: 7, 8: 8..99}}
structural_zeros:
  - {type: single, size: 2..8}
  - {type: [couple, couple_kids, lone_parent, other], size: 1}
tables: [total, type, size, tenure*dwelling, tenure*type]
defaults: {estimator: bayes}
budget:
  rho: 1/4
  geolevels: {nation: 1/10, region: 1/10, province: 1/5, municipality: 1/5, ea: 2/5}
  queries: {total: 1/5, type: 1/5, size: 1/5, tenure*dwelling: 1/5, detailed: 1/5}
