"""From a seal to a manifest: estimate, verify, and only then call the folder a release."""

from functools import partial
from typing import Any

from das.engine.tasks import Engine, only_read
from das.errors import BadInput
from das.files.digests import digest, json_bytes
from das.files.folder import Folder
from das.files.lock import locked
from das.files.outputs import delete_temporaries, is_temporary
from das.public.release.certificate import certificate
from das.public.release.group_solving import solve_groups
from das.public.release.job import Job
from das.public.release.manifest import manifest_of
from das.public.release.method import Method, check_solver
from das.public.release.spine_shape import spine_shape
from das.public.release.stages import begin, clear_staging, discard_estimates, solve_tree
from das.public.release.verify import VerificationFailure, verify
from das.store.command import Command, forget_command
from das.store.release import (
    CERTIFICATE,
    MANIFEST,
    SEAL,
    Release,
    check_not_in_a_release,
    open_sealed,
    read_document,
    release_folder,
    staging_of,
)


def finish(engine: Engine, uri: str, method: Method) -> None:
    """Estimate, verify, and write the manifest. The caller holds the release's lock."""
    job = Job(open_sealed(uri), staging_of(uri), method)
    folder = job.release.folder
    if not folder.exists(MANIFEST):
        begin(job)
        solved = solve_groups(engine, job.release) if job.release.product.groups else solve_tree(engine, job)
        release = job.release.with_files(solved.files | {SEAL: digest(folder.read_twice(SEAL))})
        page = certificate(release, method, solved.tally, spine_shape(engine, release))
        release = release.with_files(folder.put(CERTIFICATE, page))
        delete_temporaries(folder)
        try:
            verify(engine, release)
        except VerificationFailure:
            discard_estimates(job)  # so that the next attempt does not trust them
            raise
        folder.ensure(MANIFEST, json_bytes(manifest_of(release, method, solved.tally)))
    clear_staging(job.staging)
    forget_command(uri)


def check_same_method(folder: Folder, method: Method) -> None:
    """Fail unless the finished release in this folder was made by this method."""
    manifest = read_document(folder, MANIFEST)
    if Method(manifest["estimator"], manifest["solver"]) != method:
        raise BadInput(
            f"{folder.uri} is a finished release, made with estimator={manifest['estimator']} "
            f"solver={manifest['solver']}. For another from the same measurements, at no cost in privacy, run "
            f"`das estimate release={folder.uri} output.path=NEW estimator={method.estimator} solver={method.solver}`."
        )


def estimate(
    engine: Engine, source: str, target: str | None, method: Method, lock_seconds: int, command: Command | None = None
) -> tuple[dict[str, Any], bool]:
    """Make a release from sealed measurements, in place or in a copy at `target`.

    `command` repeats the call. Returns the manifest, and whether it was there already.
    """
    sealed = open_sealed(source)
    output = release_folder(target or source)
    with locked(staging_of(output.uri), output.uri, lock_seconds):
        was_done = output.exists(MANIFEST)
        if output.uri != sealed.folder.uri:
            _check_copy_target(sealed, output)
        if was_done:
            check_same_method(output, method)
        else:
            check_solver(engine, method, sealed)
            if command:
                command.record(output.uri)
        if not output.exists(SEAL):
            _copy_measurements(engine, sealed, output)
        finish(engine, output.uri, method)
        return read_document(output, MANIFEST), was_done


def _check_copy_target(sealed: Release, output: Folder) -> None:
    """Fail unless the folder is empty, or holds a copy of these measurements, whole or begun."""
    check_not_in_a_release(output.uri)
    if output.exists(SEAL):
        is_ours = output.digest(SEAL) == sealed.folder.digest(SEAL)
    else:
        is_ours = all(output.digest(name) == sealed.files.get(name) for name in output.list() if not is_temporary(name))
    if not is_ours:
        raise BadInput(f"{output.uri} holds other files, and nothing is ever overwritten. Give a new output.path.")


def _copy_measurements(engine: Engine, sealed: Release, output: Folder) -> None:
    """Copy every sealed file, and the seal last."""
    task = partial(_copy, sealed, output)
    engine.map("Copying the measurements", task, list(sealed.files), size=only_read(sealed.size()))
    output.ensure(SEAL, sealed.folder.read_twice(SEAL))


def _copy(sealed: Release, output: Folder, name: str) -> None:
    output.ensure(name, sealed.read(name))
