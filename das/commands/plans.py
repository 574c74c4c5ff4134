"""From what a user chooses to the plan that it describes."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from das.commands import defaults
from das.commands.arguments import number_node, one_of
from das.confidential.ingest.source import Input, why_not_private
from das.confidential.measure.work import has_begun
from das.errors import BadInput
from das.files.dialects import column_key
from das.model.budget import GAUSSIAN, GEOMETRIC, MECHANISMS, Budget
from das.model.document import Node
from das.model.neighbours import Earlier
from das.model.plan import Plan
from das.model.product import Product
from das.model.product_checks import check_names, check_size, check_zeros
from das.model.product_yaml import delta_of, parse_product
from das.model.spine import SpineRule
from das.store.earlier import with_earlier
from das.store.given import open_given
from das.store.group_lists import read_lists, with_lists
from das.store.ledger import Ledger
from das.store.products import presets, product_document
from das.store.release import MANIFEST

SEEDED = "its noise comes from a test seed"
BUILT_ON_NOT_PRIVATE = "it builds on a release that is not private"
_NUMBERS = ("rho", "epsilon", "delta")


@dataclass(frozen=True, kw_only=True)
class BudgetChoice:
    """What to spend. Whatever is None is left to the product."""

    mechanism: str | None = None
    rho: Fraction | None = None
    epsilon: Fraction | None = None
    delta: Fraction | None = None


@dataclass(frozen=True, kw_only=True)
class PlanChoice:
    """All that a user chooses of a plan."""

    product: str = defaults.PRODUCT  # a preset, or the path of a YAML file
    spine: str | None = None  # by default the product's own, or else the standard one
    follow: tuple[str, ...] = ()  # further area columns for the optimized spine
    given: str | None = None  # the folder of an earlier release to agree with
    groups: str | None = None  # the folder of code lists, for a product of groups
    budget: BudgetChoice = BudgetChoice()


DEFAULT_PLAN = PlanChoice()


def plan_of(
    choice: PlanChoice = DEFAULT_PLAN,
    *,
    has_test_seed: bool = False,
    source: Input | None = None,
    output: str | None = None,
    work: str | None = None,
    takes_groups: bool = False,
) -> Plan:
    """Make the plan, with every reason why a release of it would not be private.

    `source` is the input, which may be marked so. `output` and `work` show whether the run has begun already.
    A product of groups is refused unless the caller `takes_groups`.
    """
    document = product_document(choice.product)
    if document.get("groups") and not takes_groups:
        raise BadInput(
            f"{choice.product} has tables of groups and no microdata, and this command is only for microdata. "
            "Name another product."
        )
    document = _with_its_lists(document, choice)
    document["budget"] = _budget_section(Node(document, source=choice.product)["budget"], choice.budget)
    product = _checked_product(document, choice.product, output=output, work=work)
    spine = SpineRule(
        name=one_of(defaults.SPINES, choice.spine or product.default_spine or defaults.SPINE, key="spine"),
        follow=tuple(sorted({column_key(column) for column in choice.follow})),
    )
    not_private = []
    if has_test_seed:
        not_private.append(SEEDED)
    if source:
        not_private += why_not_private(source, product)
    given_digest = None
    if choice.given:
        earlier = open_given(choice.given, product)
        given_digest = earlier.folder.digest(MANIFEST)["sha256"]
        if not earlier.plan.private:
            not_private.append(BUILT_ON_NOT_PRIVATE)
    return Plan(product, document, spine, given_digest, tuple(not_private))


def earlier_releases(given: str | None, product: Product, ledger: Ledger | None) -> list[Earlier]:
    """List the given release and those that it builds on, each with whether the ledger has paid for it."""
    if given is None:
        return []
    releases = with_earlier(open_given(given, product))
    if ledger is None:
        return [replace(earlier, paid=None) for earlier in releases]
    history = ledger.history()
    releases = [history.identified(earlier, given) for earlier in releases]
    return [replace(earlier, paid=history.has_paid(earlier)) for earlier in releases]


def table_budget(choice: BudgetChoice, *, records_changed: int) -> Budget:
    """Make a budget that is spent on one table, for neighbours that differ in so many records."""
    if choice.rho is not None:
        mechanism, total = GAUSSIAN, number_node(choice.rho, key="budget.rho")
    else:
        mechanism, total = GEOMETRIC, number_node(choice.epsilon, key="budget.epsilon")
    if (choice.rho is None) == (choice.epsilon is None) or choice.mechanism not in (None, mechanism):
        raise BadInput("Give either budget.rho, for discrete Gaussian noise, or budget.epsilon, for geometric noise.")
    delta = delta_of(number_node(choice.delta, key="budget.delta"))
    whole = (Fraction(1),)
    return Budget(mechanism, total.positive(), delta, whole, query_shares=(whole,), records_changed=records_changed)


def _with_its_lists(document: dict[str, Any], choice: PlanChoice) -> dict[str, Any]:
    """Read into a product the folder of code lists that the user names, or else that it names itself."""
    section = Node(document, source=choice.product).get("groups")
    if choice.groups and not section:
        raise BadInput(f"groups.path: {choice.product} has no groups. Leave it out, or add product=ddhc_a.")
    if choice.groups:
        return with_lists(document, read_lists(choice.groups))
    if section.get("path"):
        return with_lists(document, read_lists(section["path"].text()))
    return document


def _checked_product(document: dict[str, Any], name: str, *, output: str | None, work: str | None) -> Product:
    """Parse the product, and hold it to the limits. A run that was paid for before a limit was set must finish."""
    try:
        check_size(Node(document, source=name))
        product = parse_product(document, name)
        check_names(product, Node(document, source=name))
        check_zeros(Node(document, source=name))
        _check_namesake(product, Node(document, source=name))
        return product
    except BadInput:
        if output is None or not has_begun(output, work):
            raise
    return parse_product(document, name)


def _check_namesake(product: Product, document: Node) -> None:
    """Refuse a product that stands for a preset of other records."""
    if product.namesake == product.name or product.namesake not in presets("product"):
        return
    theirs = product_document(product.namesake)
    if product.groups and "groups" in theirs:  # a preset has no lists of its own
        theirs = with_lists(theirs, {key: document["groups"][key].value for key in ("codes", "list")})
    other = parse_product(theirs, product.namesake)
    ours = product.table, product.schema.attributes, product.hierarchy, product.units, product.households
    if ours != (other.table, other.schema.attributes, other.hierarchy, other.units, other.households):
        document["stands_for"].fail(
            f"{other.name} has other records, geolevels, units or households. Give this product its own name."
        )


def _budget_section(section: Node, choice: BudgetChoice) -> dict[str, Any]:
    """Put the choice into the product's budget section. Numbers go in lowest terms, so 0.5 and 1/2 are one plan."""
    mechanism = section.get("mechanism", GAUSSIAN).choice(*MECHANISMS)
    nodes = dict(section.items())
    if choice.mechanism and one_of(MECHANISMS, choice.mechanism, key="budget.mechanism") != mechanism:
        mechanism = choice.mechanism
        nodes.pop("rho", None)
        nodes.pop("epsilon", None)
    for name, number in (("rho", choice.rho), ("epsilon", choice.epsilon), ("delta", choice.delta)):
        if number is not None:
            nodes[name] = number_node(number, key=f"budget.{name}")
    numbers = {name: str(nodes[name].positive()) for name in _NUMBERS if name in nodes}
    rest = {name: node.value for name, node in nodes.items() if name not in ("mechanism", *_NUMBERS)}
    return {"mechanism": mechanism, **numbers, **rest}
