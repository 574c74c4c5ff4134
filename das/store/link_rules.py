"""Finding the YAML of the rules for linking: in a product, in a file of its own, or under `conf/links`."""

from das.files.places import read_file
from das.model.document import MAX_BYTES, Node, read_yaml
from das.model.link_yaml import SECTION
from das.model.plan import Plan
from das.store.products import CONF, presets


def rules_in_file(uri: str) -> Node:
    """Read a file's `link` section. Its other keys are left alone, so that a product's own YAML will do."""
    return Node(read_yaml(read_file(uri, "rules.path", MAX_BYTES), uri), source=uri)[SECTION]


def rules_of_product(plan: Plan) -> Node:
    """Give the `link` section of a plan's product, or else of the preset that it stands for. It may be empty."""
    product = plan.product
    if SECTION not in plan.source and product.namesake in presets("links"):
        return rules_in_file(str(CONF / "links" / f"{product.namesake}.yaml"))
    return Node(plan.source, source=product.name).get(SECTION)
