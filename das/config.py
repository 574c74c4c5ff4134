"""Settings: `key=value` overrides composed by Hydra, and the plan that they describe."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from das.confidential.ingest.source import why_not_private
from das.confidential.measure.work import has_begun
from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.model.budget import GAUSSIAN, MECHANISMS
from das.model.document import Node
from das.model.plan import Plan
from das.model.product import Product
from das.model.product_checks import check_names, check_size
from das.model.product_yaml import parse_product
from das.model.spine import SpineRule
from das.store.given import open_given
from das.store.ledger import Ledger, open_ledger
from das.store.products import CONF, presets, product_document
from das.store.release import MANIFEST

_GROUPS = ("spine", "profile")
_LISTS = ("spine.follow", "release")


def load_settings(command: str, keys: Collection[str], overrides: Sequence[str]) -> Node:
    """Every value comes back as text, so that `0.1` stays exact and `06` keeps its zero."""
    pairs = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        key = key.lstrip("+")
        if not equals:
            raise BadInput(f"{override!r} is not of the form key=value. See `das {command} --help`.")
        if key not in keys:
            raise BadInput(f"`das {command}` has no key {key}. {suggest(key, keys)}")
        pairs[key] = value
    # Hydra would look for a user's own product among the presets.
    own = {"product": _unquoted(pairs.pop("product"))} if "product" in pairs else {}
    outer = GlobalHydra.instance().hydra  # the calling program may be using Hydra itself
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            composed = compose("config", [_override(key, value) for key, value in pairs.items()])
    except (HydraException, OmegaConfBaseException) as error:
        raise BadInput(f"The overrides cannot be read: {str(error).splitlines()[0]}. Check their quotes.") from None
    finally:
        GlobalHydra.instance().hydra = outer
    return Node(_as_text(OmegaConf.to_container(composed)) | own)


def _override(key: str, value: str) -> str:
    """Quote the value, or Hydra would take the commas and equals signs of a path for its own syntax."""
    if key in _GROUPS:
        return f"{key}={Node(value, key).choice(*presets(key))}"
    if key in _LISTS and re.fullmatch(r"\[.*\]", value):
        return f"{key}=[{','.join(_quoted(item.strip()) for item in value[1:-1].split(',') if item.strip())}]"
    return f"{key}={_quoted(value)}"


def _quoted(value: str) -> str:
    return QuotedString(_unquoted(value), Quote.single).with_quotes()


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return None if value is None else str(value)


def setting(settings: Node, key: str) -> Node:
    for name in key.split("."):
        settings = settings.get(name)
    return settings


def optional(settings: Node, key: str) -> str | None:
    node = setting(settings, key)
    return node.text() if node else None


def required(settings: Node, key: str) -> str:
    value = optional(settings, key)
    if value is None:
        raise BadInput(f"{key} is required. Add {key}=... to the command.")
    return value


def is_production(settings: Node) -> bool:
    return required(settings, "profile.name") == "production"


def named_ledger(settings: Node) -> Ledger | None:
    """The ledger that the settings name, if any."""
    if any(optional(settings, key) for key in ("ledger.path", "dataset.id", "ledger.revision")):
        return open_ledger(required(settings, "ledger.path"), required(settings, "dataset.id"))
    return None


def ledger_of(settings: Node) -> Ledger | None:
    """The ledger of a command that reads confidential data, which production must have."""
    ledger = named_ledger(settings)
    if ledger is None and is_production(settings):
        raise BadInput("profile=production requires a ledger. Add ledger.path=... and dataset.id=...")
    return ledger


def approved_digest(settings: Node) -> str | None:
    """`plan.digest`, which production must have."""
    approved = optional(settings, "plan.digest")
    if is_production(settings) and not approved:
        raise BadInput(
            "profile=production requires plan.digest. Write the plan with `das budget output.path=DIR`, have it "
            "approved, and give its digest."
        )
    return approved


def check_approved(settings: Node, plan: Plan) -> None:
    """Refuse a plan other than the approved one and, in production, one that is not private."""
    if is_production(settings) and not plan.private:
        raise BadInput(f"profile=production refuses this run, as {'; '.join(plan.not_private)}. Remove the cause.")
    approved = approved_digest(settings)
    if approved and approved.lower() != plan.digest:
        raise BadInput(
            "plan.digest is not the digest of this plan, so it is not the one that was approved. Give the product, "
            "spine and budget keys that `das budget` was given, or have this plan approved."
        )


def plan_of(settings: Node) -> Plan:
    name = required(settings, "product")
    document = product_document(name)
    document["budget"] = _with_overrides(Node(document, source=name)["budget"], settings["budget"])
    product = _checked_product(settings, document, name)
    follow = (column for names in setting(settings, "spine.follow").texts() for column in names.split(","))
    spine = SpineRule(required(settings, "spine.name"), tuple(sorted(set(map(column_key, follow)))))
    not_private = ["its noise comes from a test seed"] if setting(settings, "noise.test_seed") else []
    if source := optional(settings, "input.path"):
        not_private += why_not_private(source, product)
    given_digest = None
    if uri := optional(settings, "given.release"):
        given = open_given(uri, product)
        given_digest = given.folder.digest(MANIFEST)["sha256"]
        not_private += [] if given.plan.private else ["it builds on a release that is not private"]
    return Plan(product, document, spine, given_digest, tuple(not_private))


def _checked_product(settings: Node, document: dict[str, Any], name: str) -> Product:
    """The product, if it keeps to the limits. A run that was paid for before a limit was set must still finish."""
    try:
        check_size(Node(document, source=name))
        product = parse_product(document, name)
        check_names(product, Node(document, source=name))
        return product
    except BadInput:
        output = optional(settings, "output.path")
        if output is None or not has_begun(output, optional(settings, "work.path")):
            raise
    return parse_product(document, name)


def _with_overrides(budget: Node, overrides: Node) -> dict[str, Any]:
    """The product's budget section. Numbers are put in lowest terms, so that 0.5 and 1/2 are one plan."""
    mechanism = budget.get("mechanism", GAUSSIAN).choice(*MECHANISMS)
    nodes = dict(budget.items())
    if overrides.get("mechanism") and overrides["mechanism"].choice(*MECHANISMS) != mechanism:
        mechanism = overrides["mechanism"].text()
        nodes = {key: node for key, node in nodes.items() if key not in ("rho", "epsilon")}
    nodes |= {key: node for key, node in overrides.items() if node}
    numbers: dict[str, str] = {key: str(nodes[key].positive()) for key in ("rho", "epsilon", "delta") if key in nodes}
    rest = {key: node.value for key, node in nodes.items() if key not in numbers and key != "mechanism"}
    return {"mechanism": mechanism, **numbers, **rest}
