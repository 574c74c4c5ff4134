# A ledger and an approved plan are required, and nothing that is not private may run.
name: production
