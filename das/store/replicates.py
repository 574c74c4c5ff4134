"""A folder of replicates: simulated reruns of a release, from which its counts get margins of error.

Each replicate has two sets of block counts. Its `start` stands in for the truth, and its `rerun` is what the release's
plan and estimator made of that. The folder has no plan, seal, manifest or microdata, so nothing opens it as a release.
"""

from dataclasses import asdict, dataclass, field

import numpy as np
import pyarrow as pa

from das.errors import BadInput, DasError
from das.files.checked import CheckedFiles
from das.files.digests import Data, Digests, json_bytes
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_bytes, parquet_table, part
from das.files.places import folder_at
from das.model.arrays import Histograms, Ints, Texts
from das.model.plan import FORMAT_VERSION
from das.store.mdf import read_mdf
from das.store.release import MANIFEST, REPLICATES, Release, read_document

START, RERUN = "start", "rerun"
SIMULATED_MARK = "simulations for margins of error, not a release"


def counts_file(number: int, kind: str, pack: int) -> str:
    """Name the file of a pack's blocks in one replicate. `kind` is `START` or `RERUN`."""
    return f"{replicate_folder(number)}{kind}/{part(pack)}"


def marked_as_simulated(mdf: Data, *, private: bool) -> pa.Buffer:
    """Add a column to a file of block counts, so that even out of its folder it cannot pass for a release's."""
    rows = parquet_table(mdf)
    return parquet_bytes(rows.append_column("not a release", pa.repeat(SIMULATED_MARK, len(rows))), private=private)


def replicate_folder(number: int) -> str:
    """Name the subfolder of one replicate, with its slash. They are numbered from 1."""
    return f"replicate-{number:03d}/"


@dataclass(frozen=True)
class Index:
    """The contents of `REPLICATES`, which is written first and again after each replicate."""

    release_sha256: str  # of the release's manifest
    taken_as_exact: str | None  # the product of an earlier release, somewhere under this one, that was not rerun
    count: int  # that were asked for
    finished: int = 0
    files: Digests = field(default_factory=dict)

    @property
    def ever_made(self) -> int:
        """How many replicates it lists the files of. That is more than `finished` while one is being mended."""
        return len({name.partition("/")[0] for name in self.files})

    def write(self, folder: Folder, *, private: bool) -> None:
        """Put it in the folder."""
        use = SIMULATED_MARK
        if not private:
            use += f"; {NOT_PRIVATE_MARK}"
        folder.put(REPLICATES, json_bytes({"format_version": FORMAT_VERSION, "use": use, **asdict(self)}))


def read_index(folder: Folder) -> Index:
    """Read the index of a folder of replicates."""
    document = read_document(folder, REPLICATES)
    try:
        return Index(**{name: document[name] for name in Index.__dataclass_fields__})
    except KeyError:
        raise BadInput(f"{folder.uri}/{REPLICATES} is damaged. Make the replicates again in a new folder.") from None


@dataclass(frozen=True)
class SimulatedCounts(Release):
    """A release's public files, with one replicate's block counts in place of its own."""

    stored: CheckedFiles
    number: int
    kind: str

    def histograms(self, level: int, shards: Ints | tuple[int, ...], geocodes: Texts) -> Histograms:
        """Read some blocks' simulated counts. No other level is kept."""
        assert level == self.product.hierarchy.lowest
        names = [counts_file(self.number, self.kind, pack) for pack in np.unique(shards).tolist()]
        try:
            files = [self.stored.read(name) for name in names]
        except DasError as error:
            fault = str(error).removesuffix(" Restore it from a copy.")
            raise DasError(f"{fault} Repeat the `das replicate` that made it, which mends it.") from None
        return read_mdf(self.product.schema, files, geocodes)


@dataclass(frozen=True)
class Replicates:
    """The finished replicates of a release."""

    release: Release
    folder: Folder
    index: Index

    def __len__(self) -> int:
        return self.index.count

    def counts(self, number: int, kind: str) -> SimulatedCounts:
        """Give the `START` or the `RERUN` of one replicate."""
        release, stored = self.release, CheckedFiles(self.folder, self.index.files)
        return SimulatedCounts(release.folder, release.files, release.plan, stored=stored, number=number, kind=kind)


def manifest_sha256(release: Release) -> str:
    """Give the digest by which replicates, and later releases, name a release."""
    return release.folder.digest(MANIFEST)["sha256"]


def open_replicates(uri: str, releases: list[Release]) -> Replicates:
    """Open a finished folder of replicates, which must be of one of these releases."""
    folder = folder_at(uri)
    if not folder.exists(REPLICATES):
        raise BadInput(f"{folder.uri} has no {REPLICATES}. Give the output.path of a `das replicate`, or run one.")
    index = read_index(folder)
    if index.finished < index.count:
        raise BadInput(
            f"{folder.uri} has only {index.finished} of its {index.count} replicates. Repeat the `das replicate` that "
            "began it."
        )
    for release in releases:
        if manifest_sha256(release) == index.release_sha256:
            return Replicates(release, folder, index)
    names = " or ".join(release.folder.uri for release in releases)
    raise BadInput(f"{folder.uri} holds replicates of another release than {names}. Make its own with `das replicate`.")
