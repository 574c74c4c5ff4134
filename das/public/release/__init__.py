"""From a sealed Noisy Measurement File to a verified release, its replicates and its unbiased estimates."""
