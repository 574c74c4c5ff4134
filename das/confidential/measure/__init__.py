"""The stages from records to a sealed Noisy Measurement File. Confidential side."""
