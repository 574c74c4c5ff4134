"""The note that ends every folder of tables or exports, and says where its figures came from."""

from collections.abc import Sequence

from das.files.folder import Folder
from das.files.marks import NOT_PRIVATE_NOTE
from das.model.accounting import product_headline
from das.model.neighbours import cap_note
from das.store.earlier import builds_on
from das.store.linked import LinkedPart
from das.store.release import Release

_README = "README.txt"
PROVENANCE = (_README, NOT_PRIVATE_NOTE)  # the files that `write_provenance` may write


def origin(release: Release) -> list[str]:
    """Say what a release is, and what it promises, in a few lines."""
    if isinstance(release, LinkedPart):
        shown = ", ".join(earlier.product for earlier in release.linked.link.shows)
        return [
            f"Linked households, with the guarantee of {shown} together. See their certificate.",
            *warnings([release]),
        ]
    plan = release.plan
    lines = [
        f"{plan.product.name}: {product_headline(plan.product)}; plan {plan.digest}",
        f"The invariants are {'; '.join(plan.product.invariants())}.",
    ]
    if plan.product.households:
        lines.append(cap_note(plan.product))
    if earlier := builds_on(release):
        products = ", ".join(each.product for each in earlier)
        lines.append(f"That is on top of the loss of {products}, which it builds on.")
    return lines + warnings([release])


def warnings(releases: list[Release]) -> list[str]:
    """Give a line for each reason why one of these releases has no guarantee."""
    plans = (release.plan for release in releases if not release.plan.private)
    return list(dict.fromkeys(f"NOT PRIVATE: {'; '.join(plan.not_private)}. Do not publish it." for plan in plans))


def write_provenance(output: Folder, releases: list[Release], notes: Sequence[str] = ()) -> None:
    """Write a folder's README, with any notes, and a note beside it if one of its releases is not private."""
    if reasons := warnings(releases):
        _write_lines(output, NOT_PRIVATE_NOTE, reasons)
    advice = "add small areas up before relying on them"
    if any(release.product.groups for release in releases):
        advice = "small groups are left out of small areas, so do not add those up"
    lines = [f"Written by das from these releases. Their counts hold noise: {advice}."]
    for release in {release.folder.uri: release for release in releases}.values():  # a linked one has several parts
        lines += origin(release)
    _write_lines(output, _README, [*lines, *notes])


def _write_lines(output: Folder, name: str, lines: list[str]) -> None:
    output.write(name, "".join(f"{line}\n" for line in lines).encode())
