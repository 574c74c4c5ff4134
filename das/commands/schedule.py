"""The command that a timer fires: which delivery it takes, and the releases that it makes of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from das.commands.arguments import LedgerChoice
from das.commands.releasing import Finished, RunOptions, check_options, run
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.places import folder_at
from das.model.agreement import agreement_of
from das.model.product import Product

COMPLETE = "_COMPLETE"


@dataclass(frozen=True)
class ScheduledRun:
    """One release to make of each delivery. The schedule sets its folders, its ledger and `production`."""

    name: str
    options: RunOptions
    given: str | None = None  # an earlier run's name
    engine: Engine | None = None


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Where deliveries arrive, as DATASET/NAME under `inputs`, and what is made of each."""

    inputs: str
    releases: str
    work: str
    ledger: str
    runs: tuple[ScheduledRun, ...]


@dataclass(frozen=True)
class Firing:
    """What one firing of a schedule took and made."""

    delivery: str | None  # None if no delivery is complete
    releases: list[Finished]


def scheduled(
    schedule: Schedule,
    *,
    delivery: str | None = None,
    before_each: Callable[[str, ScheduledRun], None] | None = None,
    after_each: Callable[[Finished], None] | None = None,
) -> Firing:
    """Make, in order, each release that a delivery lacks. By default that is the one marked complete last.

    `before_each` is told of the delivery and each run as it begins, and `after_each` of its release.
    """
    # A mistake in a later run must show before an earlier one has spent its budget.
    products = {each.name: check_options(replace(each.options, production=True)).product for each in schedule.runs}
    for each in schedule.runs:
        _check_given(each, products)
    delivery = _choose_delivery(schedule, delivery)
    if delivery is None:
        return Firing(delivery=None, releases=[])
    releases = []
    for each in schedule.runs:
        if before_each:
            before_each(delivery, each)
        release = run(
            source=f"{schedule.inputs}/{delivery}",
            output=f"{schedule.releases}/{delivery}/{each.name}",
            options=_options_for(schedule, each, delivery),
            engine=each.engine,
        )
        if after_each:
            after_each(release)
        releases.append(release)
    return Firing(delivery, releases)


def _check_given(each: ScheduledRun, products: dict[str, Product]) -> None:
    """Refuse a run that could not agree with the one that it is given, or that needs one and has none."""
    agreement = agreement_of(products[each.name])
    if each.given is None and agreement.repeats_counts:
        raise BadInput(
            f"The schedule's run {each.name} must agree with one of {agreement.earlier_product}. List that one "
            "first, and name it with `given`."
        )
    if each.given is not None:
        try:
            agreement.check_earlier(products[each.given], each.given)
        except BadInput as error:
            raise BadInput(f"The schedule's run {each.name} cannot be given {each.given}: {error}") from None


def _options_for(schedule: Schedule, each: ScheduledRun, delivery: str) -> RunOptions:
    given = None
    if each.given:
        given = f"{schedule.releases}/{delivery}/{each.given}"
    return replace(
        each.options,
        plan=replace(each.options.plan, given=given),
        work=f"{schedule.work}/{delivery}/{each.name}",
        ledger=LedgerChoice(schedule.ledger, dataset=delivery.partition("/")[0]),
        production=True,
    )


def _choose_delivery(schedule: Schedule, wanted: str | None) -> str | None:
    """Give DATASET/NAME of the delivery that was marked complete last, unless one is named."""
    folder = folder_at(schedule.inputs)
    markers = [name for name in folder.list() if name.count("/") == 2 and name.endswith(f"/{COMPLETE}")]
    if wanted:
        if f"{wanted}/{COMPLETE}" not in markers:
            raise BadInput(f"There is no {folder.uri}/{wanted}/{COMPLETE}. Name a complete delivery as DATASET/NAME.")
        return wanted
    if not markers:
        return None
    newest = max(markers, key=lambda name: (folder.modified(name), name))
    return newest.removesuffix(f"/{COMPLETE}")
