"""The stages from a sealed Noisy Measurement File to a verified release. Publishable side."""
