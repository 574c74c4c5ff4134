"""Parse, call and print: the commands that make and check a release."""

from collections.abc import Sequence
from typing import Any

from das.cli.arguments import ledger_of, plan_choice_of
from das.cli.engines import engine_of
from das.cli.keys import CheckKeys, EstimateKeys, MeasureKeys, RunKeys, VerifyKeys
from das.cli.parsing import parse
from das.cli.summary import needs_text, summary
from das.commands import releasing
from das.commands.status import unfinished_run
from das.model.accounting import guarantee_notes, product_headline
from das.public.release.noise_size import FALSE_ALARMS
from das.store.linked import is_linked


def run(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das run`, and give the manifest."""
    keys = parse(RunKeys, overrides)
    finished = releasing.run(keys.input.path, keys.output.path, options_of(keys), engine=engine_of(keys))
    print_finished(finished)
    return finished.document


def measure(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das measure`, and give the seal."""
    keys = parse(MeasureKeys, overrides)
    finished = releasing.measure(keys.input.path, keys.output.path, options_of(keys), engine=engine_of(keys))
    print_finished(finished)
    return finished.document


def check(overrides: Sequence[str]) -> None:
    """Carry out `das check`."""
    keys = parse(CheckKeys, overrides)
    checked = releasing.check(keys.input.path, keys.output.path, options_of(keys), engine=engine_of(keys))
    product = checked.plan.product
    if not checked.plan.private:
        print(f"NOT PRIVATE: {'; '.join(checked.plan.not_private)}. None of the figures below would hold.")
    print(
        f"Nothing would be refused, and no noise was drawn. A run of {product.name} spends {product_headline(product)}."
    )
    print(needs_text(checked.needs, free_bytes=checked.free_bytes))
    if product.groups:
        print(checked.statement["suppression"])
    elif not product.measures_cells:
        print("Below the root it measures tables and not cells, so each area's records are shared out to fit those.")
    elif checked.obstacle:
        print(
            "Every estimator can serve it. gls and bayes take its queries one at a time, which is nearly as good as "
            f"exact GLS. That does not fit: {checked.obstacle}."
        )
    print(f"These columns of the geography are published (see geography.publish): {', '.join(checked.columns)}.")
    if checked.withheld_in_spine:
        columns = ", ".join(checked.withheld_in_spine)
        print(f"The spine is published too, and shows which blocks share an area of {columns}.")
    print(*guarantee_notes(checked.statement), sep="\n")
    if found := unfinished_run(keys.output.path, work=keys.work.path):
        print(f"\nThis run has begun already.\n{found}")


def estimate(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das estimate`, and give the manifest."""
    keys = parse(EstimateKeys, overrides)
    finished = releasing.estimate(
        keys.release,
        output=keys.output.path,
        estimator=keys.estimator,
        solver=keys.solver,
        lock_seconds=keys.lock.seconds,
        engine=engine_of(keys),
    )
    print_finished(finished)
    return finished.document


def verify(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das verify`, and give the manifest."""
    keys = parse(VerifyKeys, overrides)
    if is_linked(keys.release):
        from das.cli import linking  # only now, since few releases need all that it imports

        return linking.verify(keys)
    verified = releasing.verify(
        keys.release,
        production=keys.profile == "production",
        approved_digest=keys.plan.digest,
        ledger=ledger_of(keys),
        engine=engine_of(keys),
    )
    kept = "counts agree with each other" if verified.plan.product.groups else "records keep the invariants"
    print(f"Verified: every file is whole, all {verified.records:,} {kept}, and the NMF spends the plan.")
    if verified.noise_comparisons:
        print(
            f"{verified.noise_comparisons:,} comparisons with public facts found nothing wrong with the size of its "
            f"noise. They would catch an NMF with none, and fail a right one with a chance of at most {FALSE_ALARMS:g}."
        )
    else:
        print("It is too small, or its noise too slight, for public facts to show the size of that noise.")
    if keys.plan.digest:
        print("It is of the approved plan.")
    if verified.ledger:
        print(f"Its charge is in {verified.ledger.uri}, under {verified.ledger.dataset}.")
    if verified.earlier_charge_unknown:
        print("It does not record whether the release that it builds on was charged. Name the ledger to check that.")
    if "unit" not in verified.manifest:
        print(
            "Its certificate's figures for one attribute and for a short move may be too low. For the right ones, run "
            f"`das budget release={verified.uri}`."
        )
    print(summary(verified.uri, verified.plan, verified.manifest))
    return verified.manifest


def options_of(keys: RunKeys) -> releasing.RunOptions:
    """Gather a run's keys, but for its input, its output and its engine."""
    return releasing.RunOptions(
        plan=plan_choice_of(keys, keys.budget, groups=keys.groups.path),
        publish=keys.geography.publish,
        estimator=keys.estimator,
        solver=keys.solver,
        test_seed=keys.noise.test_seed,
        production=keys.profile == "production",
        approved_digest=keys.plan.digest,
        ledger=ledger_of(keys),
        revision=keys.ledger.revision,
        work=keys.work.path,
        lock_seconds=keys.lock.seconds,
        blocks_per_task=keys.spark.blocks_per_task,
    )


def print_finished(finished: releasing.Finished) -> None:
    """Print what a run spent and wrote."""
    if finished.was_there:
        print("This plan is already finished here. No record was read, no noise was drawn and nothing was changed.")
    print(summary(finished.uri, finished.plan, finished.document))
