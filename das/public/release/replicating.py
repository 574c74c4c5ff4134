"""Filling a folder of replicates, one at a time, and going on from wherever an earlier try stopped."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

from das import __version__, progress
from das.engine.tasks import Engine, only_read
from das.errors import BadInput
from das.files.digests import Digests, digest, json_bytes
from das.files.folder import Folder
from das.files.lock import locked
from das.files.outputs import delete_temporaries, is_temporary
from das.model.agreement import agreement_of
from das.public.estimate.neighbourhoods import Leans
from das.public.release.job import StandIn
from das.public.release.leans import learn_leans
from das.public.release.rerun import Mechanism, draw_start, rerun
from das.store.release import MANIFEST, REPLICATES, Release, level_file, read_document, release_folder, staging_of
from das.store.replicates import (
    RERUN,
    START,
    Index,
    Replicates,
    counts_file,
    manifest_sha256,
    marked_as_simulated,
    read_index,
    replicate_folder,
)

_WORK = "work"  # in the staging folder: the one replicate that is being made
_ATTEMPT = f"{_WORK}/replicate.json"


@dataclass(frozen=True)
class Replication:
    """What to replicate, and how."""

    release: Release
    count: int
    given: Replicates | None  # of the release that it agrees with
    mechanism: Mechanism

    @property
    def taken_as_exact(self) -> str | None:
        """The product of the nearest earlier release whose noise the replicates leave out, if there is one."""
        if self.given is not None:
            return self.given.index.taken_as_exact
        return self.release.plan.given and agreement_of(self.release.product).earlier_product


def replicate(engine: Engine, wanted: Replication, uri: str, lock_seconds: int) -> tuple[Index, int]:
    """See that a folder holds at least the wanted replicates. Returns its index, and how many this call made."""
    folder, staging, private = release_folder(uri), staging_of(uri), wanted.release.plan.private
    with locked(staging, folder.uri, lock_seconds):
        index = _begin(folder, wanted)
        numbers = [number for number in range(1, index.count + 1) if not _is_whole(folder, index, number)]
        if numbers:
            leans = learn_leans(engine, wanted.release)
        for number in numbers:
            index = replace(index, finished=number - 1)
            index.write(folder, private=private)
            with progress.stage(f"Making replicate {number} of {index.count}"), progress.silenced():
                index = replace(index, files=index.files | _make(engine, wanted, leans, number, folder, staging))
        index = replace(index, finished=index.count)
        index.write(folder, private=private)
        for name in (_WORK, "tmp"):
            staging.delete(name)
        delete_temporaries(staging)
    return index, len(numbers)


def _begin(folder: Folder, wanted: Replication) -> Index:
    """Take up the folder's index, or make a new one. Refuses a folder that holds anything else."""
    index = Index(manifest_sha256(wanted.release), taken_as_exact=wanted.taken_as_exact, count=wanted.count)
    if folder.exists(REPLICATES):
        found = read_index(folder)
        if found.release_sha256 != index.release_sha256:
            raise BadInput(f"{folder.uri} holds replicates of another release. Give a new output.path.")
        if found.taken_as_exact != index.taken_as_exact:
            raise BadInput(
                f"{folder.uri} was begun with other given.replicates, or with none. Give the same as then, or a new "
                "output.path."
            )
        index = replace(found, count=max(wanted.count, found.ever_made))
    elif not all(map(is_temporary, folder.list())):
        raise BadInput(f"{folder.uri} holds other files, and nothing is ever overwritten. Give a new output.path.")
    if wanted.given is not None and len(wanted.given) < index.count:
        raise BadInput(
            f"given.replicates has {len(wanted.given)} replicates, and {index.count} are needed. Repeat its "
            f"`das replicate` with count={index.count}."
        )
    return index


def _is_whole(folder: Folder, index: Index, number: int) -> bool:
    """Say whether a replicate was finished, and its files are still as they were written."""
    files = {name: file for name, file in index.files.items() if name.startswith(replicate_folder(number))}
    return bool(files) and all(folder.holds(name, file) for name, file in files.items())


def _make(engine: Engine, wanted: Replication, leans: Leans, number: int, folder: Folder, staging: Folder) -> Digests:
    """Make one replicate in the staging folder, and copy its blocks to `folder`."""
    release, given = wanted.release, wanted.given
    name = f"{manifest_sha256(release)} {number}"
    attempt = json_bytes({"replicate": name, "taken_as_exact": wanted.taken_as_exact, "das_version": __version__})
    if not staging.holds(_ATTEMPT, digest(attempt)):
        staging.delete(_WORK)
        staging.put(_ATTEMPT, attempt)
    # The seed is public, so that anyone can make the same replicates. What it hides is only a simulation.
    seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
    earlier = {kind: None if given is None else given.counts(number, kind) for kind in (START, RERUN)}
    estimator = read_document(release.folder, MANIFEST)["estimator"]
    # A stand-in flatters the estimator that made it. So `bayes` is tried on what GLS gives, and the others on a draw.
    stand_in = StandIn(seed, leans, keeps_exact_gls=estimator == "bayes")
    start = draw_start(engine, release, f"{staging.uri}/{_WORK}/{START}", stand_in, earlier[START])
    result = rerun(
        engine,
        release,
        start.counts_of,
        f"{staging.uri}/{_WORK}/{RERUN}",
        seed,
        earlier[RERUN],
        mechanism=wanted.mechanism,
        estimator=estimator,
    )
    task = partial(_keep_blocks, {START: start, RERUN: result}, folder, number)
    kept = engine.map("Keeping the blocks", task, release.pack_numbers(), size=only_read(2 * result.size("mdf/")))
    return {name: file for files in kept for name, file in files.items()}


def _keep_blocks(made: dict[str, Release], folder: Folder, number: int, pack: int) -> Digests:
    """Copy one pack's blocks of a replicate's start and of its rerun."""
    files: Digests = {}
    for kind, counts in made.items():
        data = counts.read(level_file("mdf", counts.product, counts.product.hierarchy.lowest, pack))
        files |= folder.put(counts_file(number, kind, pack), marked_as_simulated(data, private=counts.plan.private))
    return files
