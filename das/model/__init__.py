"""What is measured and what must hold: schema, spine, constraints and budget. No I/O of data."""
