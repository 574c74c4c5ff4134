"""The layouts of a release and of the ledger."""
