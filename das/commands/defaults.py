"""The defaults that the commands' functions and the command line share. This imports nothing heavy."""

from fractions import Fraction

PRODUCT = "pl94_persons"
SPINES = ("bureau2020", "optimized", "standard")
SPINE = "standard"
LOCK_SECONDS = 120
REPLICATES, LEAST_REPLICATES, MOST_REPLICATES = 10, 2, 999
SEED = 1
SAMPLE_FRACTION = Fraction("0.05")
SAMPLE_POPULATION = 100_000  # as in the Bureau's public-use areas
SWAP_RATE = 0.05
SYNTH_SCALE = Fraction("0.01")
SYNTH_RECORDS = 20_000  # for any other product, with no geography
SYNTH_RECORDS_IN_BLOCK = 40

SWEEP_REPEATS = 3
SWEEP_TABLE = "total"
SWEEP_METRIC = "mae"
SWEEP_STEPS = 4

SEARCH_ROUNDS = 5
SEARCH_DRAWS = 4
SEARCH_SCALE = Fraction("0.001")

AUDIT_COVERAGE = 1.0
AUDIT_RUNS = 1_000_000
AUDIT_NOISE_SCALE = Fraction(1)
AUDIT_EPSILON = Fraction(1)
