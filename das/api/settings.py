"""The keys that several commands share, as objects."""

from dataclasses import replace
from fractions import Fraction

from das.commands import COMMANDS
from das.config import ledger_of, load_settings, optional, required, setting
from das.engine.choice import ENGINES, EngineChoice, choose_engine
from das.engine.tasks import Engine
from das.errors import BadInput
from das.model.budget import GAUSSIAN, GEOMETRIC, Budget
from das.model.document import Node
from das.model.neighbours import Earlier
from das.model.plan import Plan
from das.model.product_yaml import delta_of
from das.public.publish.areas import AreaChoice
from das.store.earlier import with_earlier
from das.store.given import open_given
from das.store.ledger import Ledger


def settings_of(command: str, overrides: tuple[str, ...]) -> Node:
    return load_settings(command, COMMANDS[command].keys, overrides)


def engine_of(settings: Node) -> Engine:
    name, workers = settings.get("engine"), setting(settings, "local.workers")
    choice = EngineChoice(
        name=name.choice(*ENGINES) if name else None,
        spark_master=required(settings, "spark.master"),
        spark_driver_memory=required(settings, "spark.driver_memory"),
        local_workers=workers.whole(1, 1024) if workers else None,
    )
    return choose_engine(choice)


def areas_of(settings: Node) -> AreaChoice:
    return AreaChoice(*(optional(settings, key) for key in ("geolevel", "areas.path", "areas.column", "areas.within")))


def wants_json(settings: Node) -> bool:
    return bool(settings.get("format")) and settings["format"].choice("text", "json") == "json"


def releases_of(settings: Node) -> tuple[str, ...]:
    return settings.get("release").texts() or (required(settings, "release"),)


def earlier_releases(settings: Node, plan: Plan, ledger: Ledger | None) -> list[Earlier]:
    """`given.release` and those that it builds on, each with whether the ledger has paid for it."""
    uri = optional(settings, "given.release")
    if uri is None:
        return []
    earlier = with_earlier(open_given(uri, plan.product))
    if ledger is None:
        return [replace(each, paid=None) for each in earlier]
    history = ledger.history()
    earlier = [history.identified(each, uri) for each in earlier]
    return [replace(each, paid=history.has_paid(each)) for each in earlier]


def record_read(settings: Node, command: str, source: str) -> None:
    if ledger := ledger_of(settings):
        ledger.record_read(command, source)


def listed(settings: Node, key: str) -> list[Node]:
    """A key's values, which have commas between them."""
    items = (item.strip() for item in (optional(settings, key) or "").strip("[]").split(","))
    return [Node(item, key) for item in dict.fromkeys(items) if item]


def seed_of(settings: Node) -> int | None:
    seed = setting(settings, "noise.test_seed")
    return seed.whole(-(2**63)) if seed else None


def lock_seconds_of(settings: Node) -> int:
    return setting(settings, "lock.seconds").whole(2, 86_400)


def share_of(settings: Node, key: str) -> float:
    node = setting(settings, key)
    if node.positive() > 1:
        node.fail(f"{node.value} is not allowed. Give a share of at most 1, such as 0.05.")
    return float(node.number())


def budget_of(settings: Node, default_epsilon: str | None = None) -> Budget:
    """A budget that is spent on one table, and has nothing to do with any product's."""
    rho, epsilon, delta = (setting(settings, f"budget.{key}") for key in ("rho", "epsilon", "delta"))
    if not rho and not epsilon:
        epsilon = Node(default_epsilon)
    mechanism = GAUSSIAN if rho else GEOMETRIC
    if bool(rho) == bool(epsilon) or optional(settings, "budget.mechanism") not in (None, mechanism):
        raise BadInput("Give either budget.rho, for discrete Gaussian noise, or budget.epsilon, for geometric noise.")
    whole = (Fraction(1),)
    return Budget(mechanism, (rho or epsilon).positive(), delta_of(delta), whole, (whole,))
