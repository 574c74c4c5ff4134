"""The note that ends every folder of tables or exports, and says where its figures came from."""

from das.model.accounting import headline
from das.store.files import Folder
from das.store.release import Release

NOT_PRIVATE = "NOT_PRIVATE.txt"


def origin(release: Release) -> list[str]:
    plan = release.plan
    lines = [f"{plan.product.name}: {headline(plan.product.budget)}; plan {plan.digest}"]
    return lines + ([] if plan.private else [f"NOT PRIVATE: {'; '.join(plan.not_private)}. Do not publish it."])


def warnings(releases: list[Release]) -> list[str]:
    return list(dict.fromkeys(line for release in releases for line in origin(release)[1:]))


def write_provenance(output: Folder, releases: list[Release]) -> None:
    if warnings(releases):
        output.write(NOT_PRIVATE, "\n".join([*warnings(releases), ""]).encode())
    lines = ["Written by das from these releases. Their counts hold noise: add small areas up before relying on them."]
    output.write("README.txt", "\n".join([*lines, *(line for each in releases for line in origin(each)), ""]).encode())
