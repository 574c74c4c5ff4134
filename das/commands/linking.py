"""The commands that make whole households from published releases, and sample them. Neither reads anything secret."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from das.commands import defaults
from das.commands.arguments import LedgerChoice, check_some, engine_or_default
from das.commands.as_keys import Keys, engine_keys, written
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.outputs import new_output
from das.files.places import folder_at, normal_uri
from das.model.document import Node
from das.model.hierarchy import Hierarchy
from das.model.link_rules import LinkRules
from das.model.product import refuse_groups
from das.public.linking import run
from das.public.linking.arranging import check_evidence
from das.public.linking.certificate import check_claims, check_sources
from das.public.linking.verify import verify_linked
from das.public.publish.provenance import PROVENANCE, warnings, write_provenance
from das.public.publish.sample import SAMPLE_FILES, Sample, draw_sample, sample_notes
from das.public.release.manifest import check_plan
from das.store.command import Command
from das.store.earlier import with_earlier
from das.store.given import check_same_areas
from das.store.link_rules import rules_in_file, rules_of_product
from das.store.linked import LinkPlan, Source, open_linked
from das.store.release import SEAL, Release, check_not_in_a_release, open_release, read_document, release_folder


@dataclass(frozen=True)
class LinkedRelease:
    """A linked release that is finished and verified."""

    uri: str
    hierarchy: Hierarchy
    manifest: dict[str, Any]
    was_there: bool = False  # it was finished already, and nothing was changed


@dataclass(frozen=True)
class Sampled:
    """A folder with a public-use sample."""

    uri: str
    sample: Sample
    warnings: list[str]  # one for each reason why the linked release has no guarantee


def link(
    releases: Sequence[str],
    output: str,
    *,
    rules: str | None = None,
    lock_seconds: int = defaults.LOCK_SECONDS,
    engine: Engine | None = None,
) -> LinkedRelease:
    """Arrange a release's persons into another's households. Any further releases are evidence.

    `rules` is a file with a `link` section, in place of the persons' own. The same call finishes one that stopped.
    """
    opened = [open_release(uri) for uri in check_some(releases)]
    for release in opened:
        if release.product.groups:
            raise refuse_groups(release.folder.uri, cannot="be linked")
    if len({release.product.namesake for release in opened}) < len(opened):
        raise BadInput("release lists two releases of one product. Keep one.")
    check_not_in_a_release(output)
    section, opened = _in_order(opened, rules)
    plan = LinkPlan(tuple(map(_source, opened)), section.value)
    parsed = plan.rules(section.source)
    _check_fit(parsed, opened)
    engine = engine_or_default(engine)
    keys: Keys = {"release": f"[{','.join(map(normal_uri, releases))}]", "output.path": normal_uri(output)}
    keys |= {"rules.path": rules and normal_uri(rules), **engine_keys(engine)}
    command = Command("link", written(keys))
    manifest, was_there = run.link(engine, plan, opened, output, lock_seconds=lock_seconds, command=command)
    return LinkedRelease(release_folder(output).uri, parsed.persons.hierarchy, manifest, was_there)


def verify(
    release: str,
    *,
    production: bool = False,
    approved_digest: str | None = None,
    ledger: LedgerChoice | None = None,
    engine: Engine | None = None,
) -> LinkedRelease:
    """Raise unless a linked release is whole, and keeps its rules and its counts.

    With `production`, the releases that it shows must also be private and charged.
    """
    linked = open_linked(release)
    manifest = check_claims(linked, verify_linked(engine_or_default(engine), linked))
    check_sources(linked, production=production, ledger=ledger.open() if ledger else None)
    if approved_digest:
        check_plan(linked, linked.link.digest, approved_digest)
    return LinkedRelease(linked.folder.uri, linked.rules.persons.hierarchy, manifest)


def sample(
    release: str,
    output: str,
    *,
    fraction: Fraction = defaults.SAMPLE_FRACTION,
    least_population: int = defaults.SAMPLE_POPULATION,
    seed: int = defaults.SEED,
) -> Sampled:
    """Draw whole households from a linked release, with weights, in areas of at least `least_population` persons."""
    if not 0 < fraction <= 1:
        raise BadInput("sample.fraction must be above 0, and at most 1. For one household in twenty, give 0.05.")
    linked = open_linked(release)
    check_not_in_a_release(output)
    with new_output(folder_at(output), writes=[*SAMPLE_FILES, *PROVENANCE]) as folder:
        drawn = draw_sample(linked, folder, fraction=fraction, least_population=least_population, seed=seed)
        write_provenance(folder, [linked.persons], sample_notes(drawn))
    return Sampled(folder.uri, drawn, warnings([linked.persons]))


def _in_order(releases: list[Release], rules: str | None) -> tuple[Node, list[Release]]:
    """Find the rules, and put first the release of persons and then that of households."""
    if rules is not None:
        persons, section = releases[0], rules_in_file(rules)
    else:
        found = [(release, section) for release in releases if (section := rules_of_product(release.plan))]
        if not found:
            raise BadInput(
                "None of these releases has rules for linking. List one of dhc_persons and one of dhc_households. For "
                "products of your own, list the persons first, and give a file with a `link` section as rules.path."
            )
        persons, section = found[0]
    wanted, others = section["households"].text(), [release for release in releases if release is not persons]
    households = next((each for each in others if wanted in (each.product.name, each.product.namesake)), None)
    if households is None:
        listed = ", ".join(release.product.name for release in releases)
        raise BadInput(
            f"link.households asks for a release of {wanted}, after that of the persons. These are of {listed}. "
            "Correct that key, or the list: release='[PERSONS,HOUSEHOLDS]'."
        )
    further = sorted((each for each in others if each is not households), key=lambda each: each.product.name)
    return section, [persons, households, *further]


def _source(release: Release) -> Source:
    is_charged = read_document(release.folder, SEAL)["ledger"] is not None
    return Source(release.plan, shows=tuple(with_earlier(release)), is_charged=is_charged)


def _check_fit(rules: LinkRules, releases: list[Release]) -> None:
    """Refuse releases that are not of the persons' own areas, or whose records the linked ones cannot be counted as."""
    persons, households, *further = releases
    hierarchy = persons.product.hierarchy
    if persons.product.table == households.product.table:
        raise BadInput(f"{persons.folder.uri} and {households.folder.uri} count the same table. Link two tables.")
    for release in (households, *further):
        highest = hierarchy.lowest if release is households else hierarchy.pack_level
        if not hierarchy.contains(release.product.hierarchy) or release.product.hierarchy.lowest < highest:
            raise BadInput(
                f"{release.folder.uri} does not have the geolevels of {persons.folder.uri}, down to the "
                f"{hierarchy.levels[highest]}. Give releases of products that do."
            )
        if release.product.table not in (persons.product.table, households.product.table):
            raise BadInput(f"{release.folder.uri} counts {release.product.table}, which are not linked. Leave it out.")
        check_same_areas(release, persons)
    check_evidence(rules, [release.product for release in releases])
