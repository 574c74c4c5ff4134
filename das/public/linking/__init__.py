"""Whole households from published releases: the rules as arrays, one pack's linking, and the release that it makes."""
