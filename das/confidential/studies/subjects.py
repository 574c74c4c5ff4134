"""What can be compared with the truth: a release, or the output of a baseline."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from das.confidential.measure.truth import TrueCounts
from das.errors import BadInput
from das.files.checked import CheckedFiles
from das.files.digests import Digests, json_bytes
from das.files.folder import Folder
from das.files.parquet import part
from das.files.places import folder_at
from das.model.accounting import product_headline
from das.model.arrays import Histograms, Ints, Texts
from das.model.plan import FORMAT_VERSION, Plan, plan_from
from das.model.product import Product, refuse_groups
from das.store.linked import cells_file, is_linked, open_linked
from das.store.mdf import mdf_bytes, read_mdf
from das.store.microdata import records_of
from das.store.release import MANIFEST, Release, level_file, microdata_file, open_release, read_document

BASELINE = "baseline.json"
BASELINE_FILES = (BASELINE, "counts_by_block", "microdata")  # all that a baseline's folder holds


class Span(NamedTuple):
    """A file of blocks, with its first and last GEOID."""

    file: str
    first: str
    last: str


@dataclass(frozen=True)
class Written:
    """A baseline's files for some blocks."""

    files: Digests
    span: Span  # of the file that has their histograms
    blocks: int


@dataclass(frozen=True)
class Subject:
    """A release or a baseline's output, as a study reads it."""

    name: str
    method: str  # an estimator, or a baseline's method
    description: str
    plan: Plan
    files: CheckedFiles
    spans: list[Span]  # the files of its blocks' histograms
    blocks: int
    release: Release | None  # None for a baseline or a linked release, which have no measurements

    def histograms(self, geoids: Texts) -> Histograms:
        """Read the histograms of these blocks, which are in GEOID order."""
        if isinstance(self.files, Release):
            return self.files.of_blocks(geoids)
        names = overlapping(self.spans, geoids)
        return read_mdf(self.plan.product.schema, map(self.files.read, names), geoids)


def overlapping(spans: list[Span], geoids: Texts) -> list[str]:
    """Name the files that can hold any of these blocks, which are in GEOID order."""
    return [span.file for span in spans if span.first <= geoids[-1] and geoids[0] <= span.last]


def open_subject(uri: str) -> Subject:
    """Open a release or a baseline's output, under the name of its folder."""
    folder = folder_at(uri)
    name = folder.uri.rpartition("/")[2]
    if folder.exists(BASELINE):
        return _baseline_subject(name, folder)
    release = open_release(uri)
    if release.product.groups:
        raise refuse_groups(uri, cannot="be studied in this way")
    return _release_subject(name, release)


def _baseline_subject(name: str, folder: Folder) -> Subject:
    document = read_document(folder, BASELINE)
    return Subject(
        name=name,
        method=document["method"],
        description=document["description"],
        plan=plan_from(document["plan"], folder.uri),
        files=CheckedFiles(folder, document["files"]),
        spans=[Span(*span) for span in document["spans"]],
        blocks=document["blocks"],
        release=None,
    )


def _release_subject(name: str, release: Release) -> Subject:
    product, layout = release.product, release.layout()
    estimator = read_document(release.folder, MANIFEST)["estimator"]
    spans = [
        Span(level_file("mdf", product, product.hierarchy.lowest, pack.number), pack.first, pack.last)
        for pack in layout.packs
    ]
    description = f"{estimator} on the {release.plan.spine.name} spine, at {product_headline(product)}"
    if product.households:
        description += f". The truth here has the same cap of {product.households.cap}, so its bias is not shown"
    return Subject(
        name=name,
        method=estimator,
        description=description,
        plan=release.plan,
        files=release,
        spans=spans,
        blocks=layout.blocks,
        release=release,
    )


def _linked_subjects(uri: str) -> list[Subject]:
    """Open the persons and the households of a linked release."""
    linked = open_linked(uri)
    layout = linked.persons.layout()
    description = f"linked from {', '.join(source.plan.product.name for source in linked.link.sources)}"
    return [
        Subject(
            name=linked.folder.uri.rpartition("/")[2],
            method="link",
            description=description,
            plan=part.plan,
            files=part,
            spans=[Span(cells_file(part.table, pack.number), pack.first, pack.last) for pack in layout.packs],
            blocks=layout.blocks,
            release=None,
        )
        for part in (linked.persons, linked.households)
    ]


def open_subjects(uris: tuple[str, ...]) -> list[Subject]:
    """Open several subjects. Those whose folders have the same name are numbered."""
    by_folder = [_linked_subjects(uri) if is_linked(uri) else [open_subject(uri)] for uri in uris]
    names = [subjects[0].name for subjects in by_folder]
    return [
        replace(subject, name=f"{name} ({number + 1})") if names.count(name) > 1 else subject
        for number, (name, subjects) in enumerate(zip(names, by_folder))
        for subject in subjects
    ]


def check_same_input(truth: TrueCounts, subject: Subject) -> None:
    """Fail unless a subject has as many blocks as the truth, and the same first and last."""
    layout = truth.public.layout()
    first = min(span.first for span in subject.spans)
    last = max(span.last for span in subject.spans)
    if subject.blocks != layout.blocks or first != layout.packs[0].first or last != layout.packs[-1].last:
        raise BadInput(
            f"{subject.files.folder.uri} has other areas than input.path. Give the input that it was made from."
        )


def write_blocks(
    output: Folder, product: Product, number: int, geoids: Texts, counts: Histograms, units: Ints
) -> Written:
    """Write a baseline's histograms and microdata for some blocks, in files with this number."""
    name = f"counts_by_block/{part(number)}"
    files = output.put(name, mdf_bytes(product.schema, geoids, counts, private=False))
    files |= output.put(microdata_file(number), records_of(product, geoids, counts, units).as_parquet(private=False))
    return Written(files, Span(name, first=geoids[0], last=geoids[-1]), blocks=len(geoids))


def finish_baseline(
    output: Folder, plan: Plan, pieces: list[Written], *, method: str, description: str
) -> dict[str, Any]:
    """Write the `baseline.json` that lists a baseline's files, and return it."""
    document = {
        "format_version": FORMAT_VERSION,
        "warning": "For comparison only. This is not a release, and is as confidential as its input.",
        "private": False,
        "method": method,
        "description": description,
        "plan": plan.document(),
        "blocks": sum(piece.blocks for piece in pieces),
        "spans": [tuple(piece.span) for piece in pieces],
        "files": {name: digest for piece in pieces for name, digest in piece.files.items()},
    }
    output.write(BASELINE, json_bytes(document))
    return document
