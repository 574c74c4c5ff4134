"""What one task of verification has found."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

from das.public.release.noise_size import Sample
from das.store.release import Release


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    read: set[str] = field(default_factory=set)  # the files whose digests have been checked
    spent: dict[str, set[Fraction]] = field(default_factory=dict)  # by geocode: on each path from it to a block
    residuals: list[Sample] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)

    def checked(self, release: Release, name: str) -> bytes:
        self.read.add(name)
        return release.read(name)
