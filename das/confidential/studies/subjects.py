"""What can be compared with the truth: a release, or the output of a baseline."""

from dataclasses import dataclass, replace
from typing import Any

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
from das.model.product import Product
from das.store.mdf import mdf_bytes, read_mdf
from das.store.microdata import records_of
from das.store.release import MANIFEST, Release, level_file, microdata_file, open_release, read_document

BASELINE = "baseline.json"
BASELINE_FILES = (BASELINE, "counts_by_block", "microdata")  # all that a baseline's folder holds
Span = tuple[str, str, str]  # a file of block counts, and its first and last GEOID
Written = tuple[Digests, Span, int]  # a baseline's files for some blocks, and how many those are


@dataclass(frozen=True)
class Subject:
    name: str
    method: str  # an estimator, or a baseline's method
    description: str
    plan: Plan
    files: CheckedFiles
    spans: list[Span]
    blocks: int
    release: Release | None  # None for a baseline

    def histograms(self, geoids: Texts) -> Histograms:
        """Of blocks in GEOID order."""
        names = overlapping(self.spans, geoids)
        return read_mdf(self.plan.product.schema, map(self.files.read, names), geoids)


def overlapping(spans: list[Span], geoids: Texts) -> list[str]:
    """The files that can hold any of these blocks, which are in GEOID order."""
    return [name for name, first, last in spans if first <= geoids[-1] and geoids[0] <= last]


def open_subject(uri: str) -> Subject:
    folder = folder_at(uri)
    name = folder.uri.rpartition("/")[2]
    if folder.exists(BASELINE):
        found = read_document(folder, BASELINE)
        return Subject(
            name=name,
            method=found["method"],
            description=found["description"],
            plan=plan_from(found["plan"], folder.uri),
            files=CheckedFiles(folder, found["files"]),
            spans=found["spans"],
            blocks=found["blocks"],
            release=None,
        )
    release = open_release(uri)
    product = release.product
    layout = release.layout()
    estimator = read_document(folder, MANIFEST)["estimator"]
    spans = [(level_file("mdf", product, product.hierarchy.lowest, p.number), p.first, p.last) for p in layout.packs]
    description = f"{estimator} on the {release.plan.spine.name} spine, at {product_headline(product)}"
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


def open_subjects(uris: tuple[str, ...]) -> list[Subject]:
    """Named by their folders, and numbered where those repeat."""
    found = list(map(open_subject, uris))
    names = [subject.name for subject in found]
    return [replace(s, name=f"{s.name} ({n})") if names.count(s.name) > 1 else s for n, s in enumerate(found, 1)]


def check_same_input(truth: TrueCounts, subject: Subject) -> None:
    layout = truth.public.layout()
    ours = layout.blocks, layout.packs[0].first, layout.packs[-1].last
    theirs = subject.blocks, min(span[1] for span in subject.spans), max(span[2] for span in subject.spans)
    if ours != theirs:
        raise BadInput(
            f"{subject.files.folder.uri} has other areas than input.path. Give the input that it was made from."
        )


def write_part(
    output: Folder, product: Product, number: int, geoids: Texts, counts: Histograms, units: Ints
) -> Written:
    name = f"counts_by_block/{part(number)}"
    files = output.put(name, mdf_bytes(product.schema, geoids, counts, private=False))
    files |= output.put(microdata_file(number), records_of(product, geoids, counts, units).as_parquet(private=False))
    return files, (name, geoids[0], geoids[-1]), len(geoids)


def finish_baseline(output: Folder, plan: Plan, method: str, description: str, parts: list[Written]) -> dict[str, Any]:
    document = {
        "format_version": FORMAT_VERSION,
        "warning": "For comparison only. This is not a release, and is as confidential as its input.",
        "private": False,
        "method": method,
        "description": description,
        "plan": plan.document(),
        "blocks": sum(blocks for _, _, blocks in parts),
        "spans": [span for _, span, _ in parts],
        "files": {name: digest for files, _, _ in parts for name, digest in files.items()},
    }
    output.write(BASELINE, json_bytes(document))
    return document
