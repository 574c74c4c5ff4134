"""`public/layout.json` as a typed record: how a release's blocks are divided into packs."""

from dataclasses import asdict, dataclass
from typing import Any

from das.model.plan import FORMAT_VERSION


@dataclass(frozen=True)
class PackSpan:
    """A pack's number, and the first and last GEOID of its blocks."""

    number: int
    first: str
    last: str


@dataclass(frozen=True)
class Layout:
    """How a release's blocks are divided into packs, and which geography they came from."""

    geography_sha256: str
    withheld_columns: tuple[str, ...]  # the geography's columns that the release does not keep
    children_per_shard: int  # the aim, above the packs
    blocks: int  # on the spine
    widest_family_in_packs: int
    packs: tuple[PackSpan, ...]  # those that have blocks on the spine, by number

    def document(self) -> dict[str, Any]:
        """Give the contents of the file."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def layout_from(document: dict[str, Any]) -> Layout:
    """Parse the contents of the file. The first releases of format version 1 do not list withheld columns."""
    return Layout(
        geography_sha256=document["geography_sha256"],
        withheld_columns=tuple(document.get("withheld_columns", ())),
        children_per_shard=document["children_per_shard"],
        blocks=document["blocks"],
        widest_family_in_packs=document["widest_family_in_packs"],
        packs=tuple(PackSpan(pack["number"], pack["first"], pack["last"]) for pack in document["packs"]),
    )
