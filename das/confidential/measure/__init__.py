"""From records to sealed noisy measurements: the true counts, the life of the run key, and special tabulations."""
