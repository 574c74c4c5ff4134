"""The Bureau's file layouts, written from releases; and its published measurements, read into one."""
