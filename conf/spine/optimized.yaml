# Tribal parts on the spine, and block groups cut to follow places, minor civil divisions and group quarters.
name: optimized
follow: []
