"""Choosing a plan's queries and shares, and checking its size, from public facts and simulated errors alone."""
