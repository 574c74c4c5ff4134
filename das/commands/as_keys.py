"""A call that makes a release, written as the command line's keys."""

from typing import TYPE_CHECKING

from das.commands import defaults
from das.commands.plans import PlanChoice
from das.engine.choice import EngineChoice
from das.engine.local import Local, usable_cores
from das.engine.spark import Spark
from das.engine.tasks import Engine
from das.files.places import normal_uri
from das.store.products import presets

if TYPE_CHECKING:
    from das.commands.releasing import RunOptions

Keys = dict[str, object]  # None for a key that is left out


def written(keys: Keys) -> dict[str, str]:
    """Write the keys that have a value."""
    return {key: str(value) for key, value in keys.items() if value is not None}


def run_keys(options: "RunOptions") -> Keys:
    """Give the keys of a run's options."""
    ledger = options.ledger
    return {
        **_plan_keys(options.plan),
        "geography.publish": None if options.publish is None else ",".join(options.publish) or "none",
        "estimator": options.estimator,
        "solver": options.solver,
        "noise.test_seed": options.test_seed,
        "profile": "production" if options.production else None,
        "plan.digest": options.approved_digest,
        "ledger.path": ledger and normal_uri(ledger.path),
        "dataset.id": ledger and ledger.dataset,
        "ledger.revision": options.revision,
        "work.path": options.work and normal_uri(options.work),
        "lock.seconds": _unless(defaults.LOCK_SECONDS, options.lock_seconds),
        "spark.blocks_per_task": options.blocks_per_task,
    }


def _plan_keys(plan: PlanChoice) -> Keys:
    return {
        "product": plan.product if plan.product in presets("product") else normal_uri(plan.product),
        "spine": plan.spine,
        "spine.follow": ",".join(plan.follow) or None,
        "given.release": plan.given and normal_uri(plan.given),
        "groups.path": plan.groups and normal_uri(plan.groups),
        "budget.mechanism": plan.budget.mechanism,
        "budget.rho": plan.budget.rho,
        "budget.epsilon": plan.budget.epsilon,
        "budget.delta": plan.budget.delta,
    }


def engine_keys(engine: Engine) -> Keys:
    """Give the keys that choose an engine, where the default would be another."""
    if isinstance(engine, Local):
        return {"engine": "local", "local.workers": _unless(usable_cores(), engine.processes)}
    if isinstance(engine, Spark):
        return {
            "spark.master": _unless(EngineChoice.spark_master, engine.master),
            "spark.driver_memory": _unless(EngineChoice.spark_driver_memory, engine.driver_memory),
        }
    return {}


def _unless(default: object, value: object) -> object:
    return None if value == default else value
