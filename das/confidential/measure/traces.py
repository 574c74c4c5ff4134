"""What a run has left in its work folder, told without the key and without any count."""

from dataclasses import dataclass, replace

from das.confidential.ingest.diagnostics import DIAGNOSTICS
from das.confidential.ingest.handed import SPOOL
from das.confidential.measure.key import Account, read_binding
from das.confidential.measure.truth import COUNTS
from das.confidential.measure.work import KEY, PENDING_SEAL, may_be_a_copy_of_the_key
from das.errors import DasError
from das.files.places import folder_at
from das.model.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Traces:
    """The confidential files that remain of the run to one output."""

    uri: str  # of the work folder
    has_key: bool | None = False  # None where the folder cannot be read
    has_counts: bool | None = False
    has_records: bool = False  # the copy of a table that was in memory, which lies among the counts
    has_diagnostics: bool = False
    is_bound: bool = False  # the key is in its place, and is this run's
    awaits_seal: bool = False  # every measurement has been written and read back
    key_id: str | None = None
    account: Account | None = None
    plan: Plan | None = None
    obstacle: str | None = None  # why the folder or its key cannot be used


def traces_of(output: str, work_uri: str) -> Traces:
    """Look into a work folder, and change nothing."""
    try:
        work = folder_at(work_uri)
        names = work.list()
    except (OSError, DasError) as error:
        return Traces(uri=work_uri, has_key=None, has_counts=None, obstacle=f"{work_uri} cannot be read: {error}")
    traces = Traces(
        uri=work.uri,
        has_key=KEY in names or any(map(may_be_a_copy_of_the_key, names)),
        has_counts=any(name.startswith(f"{COUNTS}/") for name in names),
        has_records=any(name.startswith(f"{COUNTS}/") and f"/{SPOOL}/" in name for name in names),
        has_diagnostics=any(name.startswith(f"{DIAGNOSTICS}/") for name in names),
    )
    try:
        binding = read_binding(work)
        pending = work.read_json(PENDING_SEAL) if work.exists(PENDING_SEAL) else None
    except FileNotFoundError:  # a living run has just deleted it
        return traces_of(output, work_uri)
    except (OSError, ValueError, DasError) as error:
        return replace(traces, obstacle=str(error))
    if pending and pending["output"] == output:
        traces = replace(traces, awaits_seal=True, key_id=pending["seal"]["key_id"])
    if binding is None:
        return traces
    if binding.output != output:
        return replace(traces, obstacle=f"{work.uri} holds the key of another run, for {binding.output}.")
    return replace(traces, is_bound=True, key_id=binding.key_id, account=binding.account, plan=binding.counts.plan)
