# Every key, with its default. `das COMMAND --help` says which keys a command takes, and what they do.
defaults:
  - spine: standard
  - profile: development
  - _self_

product: pl94_persons
estimator: null
solver: null
release: null
format: null

input: {path: null, public: null}
output: {path: null}
work: {path: null}
geography: {publish: null}
given: {release: null}
budget: {mechanism: null, rho: null, epsilon: null, delta: null}
source: {format: null, path: null, units: null, geography: null, infer_units: null, states: null, totals: null}
ledger: {path: null, cap_rho: null, enter: null, revision: null}
dataset: {id: null}
plan: {digest: null}
schedule: {path: null, delivery: null}
lock: {seconds: 120}
noise: {test_seed: null}
engine: null
local: {workers: null}
spark: {master: "local[*]", driver_memory: 3g, blocks_per_task: null}

query: null
cells: {sum: null, minus: null, over: null}
geolevel: null
areas: {path: null, column: null, within: null, name: null}
check: {count: null}

method: null
swap: {rate: "0.05"}
sweep:
  {rho: null, epsilon: null, products: null, estimators: null, repeats: 3, geolevel: null, table: total, metric: mae,
   target: null, steps: 4}
workload: {tables: null, geolevels: null, areas: null}
audit: {tests: null, known: null, secret: null, coverage: 1, runs: 1000000, noise_scale: 1}

scale: "0.01"
seed: 1
states: null
