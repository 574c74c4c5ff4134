"""The command that reruns a release, for margins of error. It reads nothing confidential, and spends nothing."""

from dataclasses import dataclass

from das.commands import defaults
from das.commands.arguments import engine_or_default
from das.confidential.noise.mechanism import measure_simulation
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.places import folder_at
from das.model.product import refuse_groups
from das.public.publish.margins import caveats
from das.public.publish.provenance import warnings
from das.public.release import replicating
from das.store.release import Release, check_not_in_a_release, open_release
from das.store.replicates import Replicates, manifest_sha256, open_replicates


@dataclass(frozen=True)
class Replicated:
    """A finished folder of replicates."""

    uri: str
    count: int
    made: int  # by this call
    warnings: list[str]


def replicate(
    release: str,
    output: str,
    *,
    count: int = defaults.REPLICATES,
    given_release: str | None = None,
    given_replicates: str | None = None,
    lock_seconds: int = defaults.LOCK_SECONDS,
    engine: Engine | None = None,
) -> Replicated:
    """Make `count` replicates of a release. The same call finishes one that stopped, and a larger count adds more.

    If the release agrees with an earlier one, that one and its replicates let the margins take in its noise too.
    """
    opened = open_release(release)
    if opened.product.groups:
        raise refuse_groups(release, cannot="be replicated")
    if opened.plan.is_imported:
        raise BadInput(
            f"Another program drew the noise of {opened.folder.uri}, by a plan that das cannot rerun. For margins of "
            "error, use `das query`."
        )
    check_not_in_a_release(output)
    given = _given_replicates(opened, given_release, given_replicates)
    wanted = replicating.Replication(opened, count, given, mechanism=measure_simulation)
    index, made = replicating.replicate(engine_or_default(engine), wanted, output, lock_seconds)
    done = Replicates(opened, folder_at(output), index)
    return Replicated(done.folder.uri, len(done), made, warnings=[*caveats(done), *warnings([opened])])


def _given_replicates(release: Release, given_release: str | None, given_replicates: str | None) -> Replicates | None:
    """Open the replicates of the release that this one agrees with, if they are named."""
    if given_release is None and given_replicates is None:
        return None
    if release.plan.given is None:
        raise BadInput(f"{release.folder.uri} agrees with no earlier release. Leave out the given one.")
    if given_release is None or given_replicates is None:
        raise BadInput("given.release and given.replicates go together. Give both.")
    earlier = open_release(given_release)
    if manifest_sha256(earlier) != release.plan.given:
        raise BadInput(f"{earlier.folder.uri} is not the release that {release.folder.uri} was given. Name that one.")
    return open_replicates(given_replicates, [earlier])
