# The 2018 end-to-end test, for an input of one county. Its check that noise had been added took a further 0.0001.
extends: pl94_persons
name: e2e2018
title: The 2018 end-to-end test, persons

geography:
  columns: {TABBLKST: 2, TABBLKCOU: 3, TABTRACTCE: 6, TABBLK: 4}
  levels: {county: 5, tract: 11, block_group: 12, block: 15}

exact_totals: county
units:
  Occupied housing unit: {where: {RTYPE: 2, GQTYPE_PL: 0, HH_STATUS: 1}, holds: 0, min: 1, max: 99}
  Vacant housing unit: {where: {RTYPE: 2, GQTYPE_PL: 0, HH_STATUS: 2}, holds: 0, min: 0, max: 0}
  Adult correctional facility: {where: {RTYPE: 4, GQTYPE_PL: 1, HH_STATUS: 0}, holds: 1, min: 1, max: 99999}
  Juvenile facility: {where: {RTYPE: 4, GQTYPE_PL: 2, HH_STATUS: 0}, holds: 2, min: 1, max: 99999}
  Nursing facility: {where: {RTYPE: 4, GQTYPE_PL: 3, HH_STATUS: 0}, holds: 3, min: 1, max: 99999}
  Other institution: {where: {RTYPE: 4, GQTYPE_PL: 4, HH_STATUS: 0}, holds: 4, min: 1, max: 99999}
  College housing: {where: {RTYPE: 4, GQTYPE_PL: 5, HH_STATUS: 0}, holds: 5, min: 1, max: 99999}
  Military quarters: {where: {RTYPE: 4, GQTYPE_PL: 6, HH_STATUS: 0}, holds: 6, min: 1, max: 99999}
  Other noninstitutional facility: {where: {RTYPE: 4, GQTYPE_PL: 7, HH_STATUS: 0}, holds: 7, min: 1, max: 99999}

budget:
  mechanism: geometric
  epsilon: 0.2499
  geolevels: {county: 1/4, tract: 1/4, block_group: 1/4, block: 1/4}
  queries:
    hhgq: 0.225
    votingage*hispanic*cenrace: 0.675
    detailed: 0.1

estimation: {}
