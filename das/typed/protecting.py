"""Making a release from tables, and asking what became of a run."""

import os
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

from das import progress
from das.commands import defaults, releasing
from das.commands import status as statuses
from das.commands.arguments import LedgerChoice
from das.commands.plans import BudgetChoice, PlanChoice
from das.confidential.ingest.handed import Handed
from das.confidential.ingest.source import Input
from das.errors import BadInput
from das.model.document import Node
from das.typed.calls import Path, Table, engine_named, folder_named, names_of, path_or_table, quietly
from das.typed.release import Release, open_release

Exact: TypeAlias = str | int | float | Fraction  # a float counts as its shortest decimal, so 0.1 is 1/10


def protect(
    *,
    output: Path,
    persons: Table | None = None,
    units: Table | None = None,
    geography: Table | None = None,
    input: Path | None = None,
    product: Path = defaults.PRODUCT,
    rho: Exact | None = None,
    epsilon: Exact | None = None,
    delta: Exact | None = None,
    mechanism: str | None = None,
    spine: str | None = None,
    follow: str | Sequence[str] = (),
    given: Path | Release | None = None,
    groups: Path | None = None,
    publish: str | Sequence[str] | None = None,
    estimator: str | None = None,
    solver: str | None = None,
    ledger: Path | None = None,
    dataset: str | None = None,
    revision: str | None = None,
    production: bool = False,
    plan_digest: str | None = None,
    work: Path | None = None,
    engine: str | None = None,
    test_seed: int | None = None,
    **tables: Table,
) -> Release:
    """Make a verified release in the folder `output`, as `das run` does. The same call finishes one that stopped.

    Args:
        persons, units, geography: each a path, or a pandas, Arrow or Spark table. A product whose records have
            another name, such as `households`, takes them under that name. The geography is public: never make it
            from the records.
        input: in place of those, a folder that holds the tables.
        product: a preset, or a YAML file of your own.
        rho, epsilon, delta, mechanism: in place of the product's own budget, such as `rho="1/2"`.
        spine, follow: the tree of areas that is measured, and further columns for the optimized one to follow.
        given: an earlier release that this one must agree with.
        groups: for `ddhc_a` and `ddhc_b`, the folder of code lists.
        publish: the geography's further columns to keep. By default that is all of them.
        estimator, solver: how the microdata are made from the noisy measurements.
        ledger, dataset, revision: the ledger's folder, the population's name in it, and a name for a second draw.
        production, plan_digest: `production=True` requires a ledger, and the digest of the approved plan.
        work: the confidential folder for the run key and the counts. By default it is beside the output.
        engine: "spark", or "local" for this machine's cores with no Java.
        test_seed: makes the noise repeatable, and the release NOT PRIVATE.

    Raises:
        BadInput: for a fault in the arguments or the tables, before any budget is spent.
        LedgerRefusal: if the ledger does not allow the noise.
    """
    with quietly():
        if (ledger is None) != (dataset is None):
            raise BadInput("A ledger is named by both ledger= and dataset=. Give both.")
        budget = BudgetChoice(
            mechanism=mechanism,
            rho=_exact(rho, "rho"),
            epsilon=_exact(epsilon, "epsilon"),
            delta=_exact(delta, "delta"),
        )
        options = releasing.RunOptions(
            plan=PlanChoice(
                product=os.fspath(product),
                spine=spine,
                follow=names_of(follow),
                given=given.path if isinstance(given, Release) else path_or_table(given),
                groups=None if groups is None else folder_named(groups, "groups"),
                budget=budget,
            ),
            publish=None if publish is None else names_of(publish),
            estimator=estimator,
            solver=solver,
            test_seed=None if test_seed is None else Node(str(test_seed), "test_seed").whole(-(2**63), 2**63 - 1),
            production=production,
            approved_digest=plan_digest,
            ledger=None if ledger is None else LedgerChoice(os.fspath(ledger), str(dataset)),
            revision=revision,
            work=path_or_table(work),
        )
        finished = releasing.run(
            _input_of(input, {"persons": persons, "units": units, "geography": geography, **tables}),
            os.fspath(output),
            options,
            engine=engine_named(engine),
        )
        if finished.was_there:
            progress.warn(
                f"{finished.uri} already holds a release of this plan, and that is what you get. No record was read. "
                "To protect other records, give a new output."
            )
        if test_seed is None and not finished.plan.private:
            progress.warn(f"This release is NOT PRIVATE: {'; '.join(finished.plan.not_private)}. Do not publish it.")
    return open_release(finished.uri)


def status(release: Path, *, work: Path | None = None) -> statuses.Status:
    """Say how far the run to `release` got, what it cost, what confidential files it left, and how to go on."""
    return statuses.status(os.fspath(release), work=path_or_table(work))


def _exact(number: Exact | None, name: str) -> Fraction | None:
    return None if number is None else Node(str(number), name).positive()


def _input_of(folder: Path | None, tables: dict[str, Table | None]) -> Input:
    given = {name: path_or_table(table) for name, table in tables.items() if table is not None}
    if folder is None:
        return Handed(given)
    if given:
        raise BadInput(f"With input=, the tables come from that folder, so {min(given)}= has no place. Leave one out.")
    return os.fspath(folder)
