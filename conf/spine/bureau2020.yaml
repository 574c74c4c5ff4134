# The Census Bureau's own rule for the 2020 redistricting release.
name: bureau2020
follow: []
