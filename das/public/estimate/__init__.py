"""Estimation from noisy measurements: arrays in, arrays out. Publishable side."""
