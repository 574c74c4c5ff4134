"""The layouts of releases, replicates and the ledger; and finding the YAML of products, tables and linking rules."""
