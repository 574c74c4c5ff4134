"""A typed function for each command. They return values and print nothing: to follow one, see `das.progress`.

    releasing    run, check, measure, estimate, verify
    schedule     scheduled
    publishing   query, tabulate, export
    linking      link, verify, sample
    planning     budget, budget_of_release, ledger, strategy
    inputs       synth, import_
    special      special_tab
    comparing    evaluate, baseline
    sweeping     sweep
    auditing     audit

Nothing is imported here, so that a command loads only what it needs.
"""
