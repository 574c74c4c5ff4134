"""What one task of verification has found."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction

import pyarrow as pa

from das.errors import DasError
from das.model.arrays import Histograms
from das.public.release.noise_size import Sample
from das.store.release import Release


@dataclass
class Findings:
    """One shard's faults, and what the driver needs from it for the checks of the whole release."""

    faults: list[str] = field(default_factory=list)
    read: set[str] = field(default_factory=set)  # the files whose digests have been checked
    spent: dict[str, set[Fraction]] = field(default_factory=dict)  # by geocode: on each path from it to a block
    given: Histograms | None = None  # of a pack's highest geounits, where those say which answers are measured
    residuals: list[Sample] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)

    def checked(self, release: Release, name: str) -> bytes:
        """Read a file, fail unless it has its digest, and note that it need not be read again."""
        self.read.add(name)
        return release.read(name)

    @contextmanager
    def noting_failures(self, release: Release, what: str) -> Iterator[None]:
        """Note it as a fault if a block finds a file missing or altered, or finds `what` malformed."""
        try:
            yield
        except DasError as error:
            first_sentence = str(error).removeprefix(f"{release.folder.uri}/").split(". ")[0]
            self.faults.append(first_sentence)
        except (ValueError, KeyError, IndexError, TypeError, ZeroDivisionError, pa.ArrowException) as error:
            self.faults.append(f"{what} is malformed ({error})")
