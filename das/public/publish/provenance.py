"""The note that ends every folder of tables or exports, and says where its figures came from."""

from das.files.folder import Folder
from das.files.marks import NOT_PRIVATE_NOTE
from das.model.accounting import product_headline
from das.store.earlier import builds_on
from das.store.release import Release

_README = "README.txt"
PROVENANCE = (_README, NOT_PRIVATE_NOTE)  # the files that `write_provenance` may write


def origin(release: Release) -> list[str]:
    """Lines that say what a release is, and what it promises."""
    plan = release.plan
    lines = [
        f"{plan.product.name}: {product_headline(plan.product)}; plan {plan.digest}",
        f"The invariants are {'; '.join(plan.product.invariants())}.",
    ]
    if earlier := builds_on(release):
        lines.append(
            f"That is on top of the loss of {', '.join(each.product for each in earlier)}, which it builds on."
        )
    return lines + warnings([release])


def warnings(releases: list[Release]) -> list[str]:
    """A line for each reason why one of these releases has no guarantee."""
    plans = (release.plan for release in releases if not release.plan.private)
    return list(dict.fromkeys(f"NOT PRIVATE: {'; '.join(plan.not_private)}. Do not publish it." for plan in plans))


def write_provenance(output: Folder, releases: list[Release]) -> None:
    if warnings(releases):
        output.write(NOT_PRIVATE_NOTE, "\n".join([*warnings(releases), ""]).encode())
    lines = ["Written by das from these releases. Their counts hold noise: add small areas up before relying on them."]
    output.write(_README, "\n".join([*lines, *(line for each in releases for line in origin(each)), ""]).encode())
