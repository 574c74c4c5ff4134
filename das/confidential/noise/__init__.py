"""Exact noise, as a function of the run key and of each answer's address."""
