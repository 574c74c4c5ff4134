# No ledger or approval is needed, and a test seed is allowed.
name: development
