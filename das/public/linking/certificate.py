"""What a linked release says of itself, in its manifest and its certificate, and checking that."""

from collections import Counter
from typing import Any

from das import __version__
from das.files.pages import render
from das.model.accounting import unit_totals
from das.model.hierarchy import Hierarchy
from das.model.plan import FORMAT_VERSION
from das.model.words import in_words
from das.public.release.manifest import failure
from das.store.ledger import Ledger
from das.store.linked import Linked, LinkPlan
from das.store.release import MANIFEST, read_document

_TALLIES = ("persons", "households", "blocks_changed", "households_changed", "persons_changed")


def totals_of(link: LinkPlan) -> dict[str, dict[str, Any]]:
    """Give what the releases that it shows cost together, by unit. There is none unless the loss of each is known."""
    losses = [earlier.loss for earlier in link.shows if earlier.loss]
    if len(losses) < len(link.shows):
        return {}
    return unit_totals(losses, link.sources[0].plan.product.budget.delta)


def changes_text(hierarchy: Hierarchy, tally: Counter[str] | dict[str, Any]) -> str:
    """Say what had to be changed before the blocks could be linked."""
    block = in_words(hierarchy.levels[-1])
    if not tally["blocks_changed"]:
        return f"every {block} could be linked as it stood"
    return (
        f"{tally['blocks_changed']:,} {block}s could not be linked as they stood: {tally['persons_changed']:,} persons "
        f"were changed so that they could be heads, and {tally['households_changed']:,} households were added or taken "
        "away. blocks.parquet lists them"
    )


def certificate(linked: Linked, tally: Counter[str]) -> bytes:
    """Make the certificate's page, for a linked release whose other files are all written."""
    return render(
        "linked.html",
        link=linked.link,
        rules=linked.rules,
        totals=totals_of(linked.link),
        changes=changes_text(linked.rules.persons.hierarchy, tally),
        version=__version__,
        files=dict(sorted(linked.files.items())),
    )


def manifest_of(linked: Linked, tally: Counter[str]) -> dict[str, Any]:
    """Make the manifest of a linked release whose files have been verified."""
    return {
        **_claims(linked, tally),
        "together": totals_of(linked.link),
        "das_version": __version__,
        "files": dict(sorted(linked.files.items())),
    }


def _claims(linked: Linked, tally: Counter[str]) -> dict[str, Any]:
    link = linked.link
    return {
        "format_version": FORMAT_VERSION,
        "product": "linked",
        "private": link.private,
        "not_private_because": link.not_private,
        "rho": "0",
        "key": linked.rules.key,
        "sources": [
            {"product": each.plan.product.name, "manifest_sha256": each.shows[0].manifest_sha256}
            for each in link.sources
        ],
        "plan_sha256": link.digest,
        **{name: tally[name] for name in _TALLIES},
    }


def check_claims(linked: Linked, tally: Counter[str]) -> dict[str, Any]:
    """Fail unless the manifest says what the release's own files do. Returns the manifest."""
    manifest = read_document(linked.folder, MANIFEST)
    if wrong := [key for key, value in _claims(linked, tally).items() if manifest.get(key) != value]:
        raise failure(linked, f"{MANIFEST} disagrees with its files on {', '.join(wrong)}", "Restore it from a copy.")
    return manifest


def check_sources(linked: Linked, *, production: bool, ledger: Ledger | None) -> None:
    """Fail unless any ledger has paid for all that it shows. In production, all must be private and paid for."""
    link = linked.link
    if production and not link.private:
        raise failure(linked, f"it is NOT PRIVATE, as {'; '.join(link.not_private)}", "Link private releases.")
    unpaid = []
    if ledger:
        history = ledger.history()
        unpaid = [each for each in link.shows if not history.has_paid(history.identified(each, linked.folder.uri))]
    elif production:
        unpaid = [source.shows[0] for source in link.sources if not source.is_charged]
        unpaid += [earlier for source in link.sources for earlier in source.shows if earlier.paid is False]
    if unpaid:
        raise failure(
            linked,
            f"it shows the counts of a release of {unpaid[0].product} that was not charged",
            "Enter that one with `das ledger ledger.enter=RELEASE`, and name the ledger here.",
        )
