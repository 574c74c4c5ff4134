"""Comparing releases with the truth: evaluation, baselines, sweeps and audits. Confidential side."""
