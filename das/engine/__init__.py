"""Running tasks, on Spark or on this machine's cores, and walking the tree with them."""
