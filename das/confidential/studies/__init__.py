"""Comparing with the truth: evaluation, baselines, sweeps, audits and trials of plans. Confidential side."""
