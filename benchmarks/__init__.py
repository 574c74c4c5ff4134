"""Measurements of speed and accuracy. Each module is run with `python -m`; the Makefile has the commands."""
