# The tabulation hierarchy itself.
name: standard
follow: []
