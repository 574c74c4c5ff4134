"""The United States census's own codes, tables and spine rules."""
