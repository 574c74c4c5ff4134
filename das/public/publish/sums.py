"""A sum of cells as a user types it, such as `votingage=2; cenrace=*Black*|Asian`."""

import re

from das.errors import BadInput
from das.model.schema import RANGE, Attribute, Axis, Schema, Selection
from das.progress import warn

_MOST_LABELS = 6  # in a message


def parse_cells(schema: Schema, text: str) -> Selection:
    """Parse `all`, or conditions joined by `;`, of which a cell must meet every one."""
    if text.strip().lower() == "all":
        return ()
    selection = []
    for condition in text.split(";"):
        match = re.fullmatch(r"\s*(\w+)\s*[=:](.+)", condition)
        if not match:
            raise BadInput(f"{condition!r} is not a condition. Write `all`, or such as 'name=code|label; name=*part*'.")
        name, words = match.groups()
        axis = schema.axis(name)
        attribute = schema.attributes[axis.attribute]
        groups = {group for word in words.split("|") for group in _select(axis, attribute, word.strip())}
        selection.append((axis, tuple(sorted(groups))))
    if not schema.cells_in(tuple(selection)).any():
        warn(f"No cell meets all of {text!r}. For either of two codes, join them with | and not ;.")
    return tuple(selection)


def _select(axis: Axis, attribute: Attribute, word: str) -> list[int]:
    """Find the groups of an axis that a word names: by a pattern with `*` if any label fits it, or else as usual."""
    if matching := axis.matching(word):
        return matching
    span = RANGE.fullmatch(word)
    if axis.name != attribute.name and (span or word.isdecimal()):
        return _numbered_groups(axis, attribute, word)
    if attribute.edges and span:
        bins = [number for number, edge in enumerate(attribute.edges[:-1]) if int(span[1]) <= edge <= int(span[2])]
        if bins:
            warn(f"{axis.name}={word} is taken as the bins that begin in that range: {_listed(axis, bins)}.")
            return bins
    return axis.select(word)


def _numbered_groups(recode: Axis, attribute: Attribute, word: str) -> list[int]:
    """Read numbers on a recode. They count its groups from 0, and are easily mistaken for its attribute's codes."""
    if word in recode.labels:
        return [recode.labels.index(word)]
    remedy = f"Name groups by their labels, or give codes as {attribute.name}={word}."
    if int(word.rpartition(".")[2]) >= recode.size:
        raise BadInput(f"{recode.name} has only the groups {_listed(recode, list(range(recode.size)))}. {remedy}")
    groups = recode.select(word)
    warn(f"{recode.name}={word} counts the groups from 0, and so is {_listed(recode, groups)}. {remedy}")
    return groups


def _listed(axis: Axis, groups: list[int]) -> str:
    labels = [axis.labels[group] for group in groups]
    if len(labels) > _MOST_LABELS:
        labels = [*labels[:2], "...", labels[-1]]
    return ", ".join(labels)
