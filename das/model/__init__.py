"""What is measured and what must hold: products, the spine, bounds, budgets and neighbours. No I/O of data."""
