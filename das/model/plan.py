"""The measurement plan: a product, a spine and what the release builds on. Noise and accounting both follow from it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from das.errors import BadInput
from das.model.product import Product
from das.model.product_yaml import parse_product
from das.model.spine import SpineRule, check_rule

FORMAT_VERSION = 1
IMPORTED = "imported"  # as a spine's name


@dataclass(frozen=True)
class Plan:
    """All that is settled before any noise is drawn."""

    product: Product
    source: dict[str, Any]  # the product's YAML, with the budget keys that overrode it
    spine: SpineRule
    given: str | None  # the digest of the earlier release's manifest
    not_private: tuple[str, ...]  # why the release has no guarantee; empty when it has one

    def __post_init__(self) -> None:
        check_rule(self.spine, self.product)

    @property
    def private(self) -> bool:
        """Whether the release has a privacy guarantee."""
        return not self.not_private

    @property
    def is_imported(self) -> bool:
        """Whether another program drew the noise."""
        return self.spine.name == IMPORTED

    @property
    def digest(self) -> str:
        """The SHA-256 of `for_review`, by which an approval names the plan."""
        return hashlib.sha256(self.for_review()).hexdigest()

    def for_review(self) -> bytes:
        """Write the plan as a board approves it. This leaves out the earlier release, which may not exist yet."""
        return (json.dumps(self.document() | {"given": None}, indent=1) + "\n").encode()

    def document(self) -> dict[str, Any]:
        """Give the plan as a JSON document, which `plan_from` reads back."""
        return {
            "format_version": FORMAT_VERSION,
            "product": self.source,
            "spine": asdict(self.spine),
            "given": self.given,
            "not_private": list(self.not_private),
        }

    def differences(self, other: "Plan") -> str:
        """Name the keys in which two plans differ, for a message."""
        if self.product.name != other.product.name:
            return "product"
        ours, theirs = self._by_key(), other._by_key()
        differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
        return ", ".join(differing) or "order of keys"

    def _by_key(self) -> dict[str, Any]:
        """Give the plan's contents under the names by which a user knows them."""
        return {
            **self.source,
            "spine": self.spine,
            "given.release": self.given,
            "being private (noise.test_seed)": self.not_private,
        }


def check_version(document: dict[str, Any], what: str) -> None:
    """Refuse a document of another format version. `what` names it in the message."""
    if document.get("format_version") != FORMAT_VERSION:
        raise BadInput(
            f"{what} has format version {document.get('format_version')}, and this das reads version "
            f"{FORMAT_VERSION}. Upgrade das."
        )


def plan_from(document: dict[str, Any], source: str) -> Plan:
    """Read a plan back from its `document`. `source` names the file in errors."""
    check_version(document, source)
    spine = document["spine"]
    return Plan(
        product=parse_product(document["product"], source),
        source=document["product"],
        spine=SpineRule(spine["name"], follow=tuple(spine["follow"])),
        given=document["given"],
        not_private=tuple(document["not_private"]),
    )
