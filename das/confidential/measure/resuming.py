"""Whether what a run finds in its output and work folders is an earlier try at the same run."""

from contextlib import suppress

from das.confidential.ingest.source import blocks_digest, open_source
from das.confidential.measure.key import Account, Binding, read_binding
from das.confidential.measure.request import Request
from das.engine.spark_tables import is_spark_table
from das.errors import BadInput
from das.files.folder import Folder
from das.files.outputs import is_temporary
from das.model.plan import Plan, plan_from
from das.progress import warn
from das.public.release.finish import check_same_method
from das.store.release import MANIFEST, PLAN, SEAL, PublicFiles, Release, read_document


def check_same_release(request: Request, sealed: Release) -> None:
    """Refuse sealed measurements that this request would not have made."""
    what = f"{sealed.folder.uri} holds a release"
    _check_geography(request, sealed)
    _check_same_columns(request, sealed, what)
    _check_charged(request, sealed.folder)
    if request.method and sealed.folder.exists(MANIFEST):
        check_same_method(sealed.folder, request.method)


def check_unused(request: Request, output: Folder, work: Folder) -> None:
    """Refuse an output that holds anything, given that it has no seal and that no key is bound to it."""
    if output.exists(PLAN):
        check_same_plan(
            request.plan, plan_from(read_document(output, PLAN), output.uri), f"{output.uri} holds a release"
        )
        if request.ledger:
            request.ledger.check(request.charge)
        raise BadInput(
            f"{output.uri} holds unfinished measurements, but their run key is not in {work.uri}. Give the work.path "
            "that began them. If it is lost, they cannot be finished, and new noise would spend the budget again."
        )
    if not all(map(is_temporary, output.list())):
        raise BadInput(f"{output.uri} holds files that are not a release. Give an empty or new output.path.")


def check_same_plan(plan: Plan, earlier: Plan, what: str) -> None:
    """Refuse a plan that is not the one of `what`, the earlier work that was found."""
    if (plan.digest, plan.given) != (earlier.digest, earlier.given):
        raise BadInput(
            f"{what} of another plan, which differs in: {plan.differences(earlier)}. Nothing was changed. "
            "Repeat the earlier settings, or give a new output.path."
        )


def _check_geography(request: Request, sealed: Release) -> None:
    """Refuse a release of another geography. It keeps no trace of the records, so nothing else tells inputs apart."""
    layout, product = sealed.layout(), request.plan.product
    try:
        source = open_source(request.input, product)
        if is_spark_table(source.geography.frame):
            return  # it is not computed just for this
        if source.geography.frame is None and source.geography_digest() == layout.geography_sha256:
            return
        blocks = blocks_digest(sealed.geography_tables(["GEOID"]))
        # Where either side has no digest of whole files, only the lists of blocks can be compared.
        is_by_blocks = blocks == layout.geography_sha256 or source.geography.frame is not None
        is_same = is_by_blocks and source.blocks_digest(product.hierarchy) == blocks
    except BadInput:
        return  # the input may be gone, and is not needed
    if not is_same:
        raise BadInput(
            f"{sealed.folder.uri} holds a release of an input with another geography. Give a new output.path."
        )


def _check_same_columns(request: Request, begun: PublicFiles, what: str) -> None:
    kept = begun.geography_columns()[1:]
    places = ("GEOID", *map(str.upper, begun.product.hierarchy.columns))
    if request.publish is not None and set(request.publish).difference(places) != set(kept):
        raise BadInput(
            f"{what} that publishes other columns of the geography: {', '.join(kept) or 'none'}. Nothing was changed. "
            "Repeat the earlier geography.publish, or give a new output.path."
        )


def _check_charged(request: Request, output: Folder) -> None:
    if request.ledger:
        charge = request.ledger.history().charge_of(read_document(output, SEAL)["key_id"])
        if charge is None or request.revision not in (None, charge.revision):
            raise BadInput(
                f"{output.uri} holds measurements that were not charged to this ledger, dataset and revision. "
                "Repeat the earlier settings, or give a new output.path."
            )


def resumable(request: Request, output: Folder, work: Folder) -> Binding | None:
    """Give the binding of the work folder's key, if it has one. Refuses a key that was made for another request."""
    binding = read_binding(work)
    if binding is None:
        return None
    if binding.output != output.uri:
        raise BadInput(
            f"{work.uri} holds an unfinished run for {binding.output}. Finish it, or give another work.path."
        ).about_run(binding.output, work.uri)
    check_same_plan(request.plan, binding.counts.plan, f"{work.uri} holds an unfinished run")
    _check_same_columns(request, binding.counts.public, f"{work.uri} holds an unfinished run")
    if binding.account != request.account:
        raise BadInput(f"{work.uri} holds an unfinished run that began with {_as_keys(binding.account)}. Repeat that.")
    with suppress(BadInput):
        source = open_source(request.input, request.plan.product)
        if any(table.frame is not None for table in source.each):
            warn("This run will finish on the counts that it took when it began. The tables given now are not read.")
        elif source.listing() != binding.listing:
            warn("The input has changed since this run began. It will finish on the counts that it took then.")
    return binding


def _as_keys(account: Account | None) -> str:
    """Write an account as the user gave it."""
    if account is None:
        return "no ledger"
    keys = {"path": "ledger.path", "dataset": "dataset.id", "revision": "ledger.revision"}
    return " ".join(f"{key}={account[name]}" for name, key in keys.items() if account.get(name))
