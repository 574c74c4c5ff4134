"""A typed function for each command. They return values and print nothing: to follow one, see `das.progress`.

    releasing    run, check, measure, estimate, verify
    status       status
    schedule     scheduled
    replicating  replicate
    publishing   query, tabulate, export
    linking      link, verify, sample
    planning     budget, budget_of_release, ledger, datasets, strategy
    searching    search, on the data that `search_inputs` prepares
    inputs       synth, import_
    special      special_tab
    comparing    evaluate, baseline
    sweeping     sweep
    auditing     audit

They share `arguments`, `defaults`, `plans`, which makes a plan from a user's choices, and `as_keys`, which writes a
call as the command line's keys. Nothing is imported here, so that a command loads only what it needs.
"""
