"""The coverage of every published interval and margin of error."""

from statistics import NormalDist

COVERAGE = 0.9
Z_90 = NormalDist().inv_cdf(0.95)  # standard errors on each side of an estimate
