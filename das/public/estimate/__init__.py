"""Estimation from noisy measurements, and the annealing that links households: arrays in, arrays out."""
