"""The run key, and the random bits that it gives to each address.

Bits are AES-256 of a 128-bit counter. No state is kept, so any task, retry or partitioning gets the same bits.

    bytes 0-7    the geounit's ordinal
    bytes 8-11   in round 0 the answer's number divided by 8, as eight answers share a block; later, its number
    bytes 12-13  the round of refinement
    byte  14     the query
    byte  15     the geolevel
"""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from das.model.arrays import Ints

# Of the way in which answers get their addresses: this layout, and the numbering of geounits, queries and answers.
# One key under two numberings could give two answers the same noise, so a work folder is bound to it.
ADDRESS_VERSION = 1
LANES = 8  # 16-bit prefixes in one AES block


@dataclass(frozen=True)
class RunKey:
    """The secret from which all of one run's noise follows. It is never printed or pickled."""

    secret: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.secret) != 32:
            raise ValueError("a run key has 256 bits")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a run key is never pickled: each task reads it from the work folder")

    @staticmethod
    def fresh() -> "RunKey":
        """Make a key from the operating system's randomness."""
        return RunKey(secrets.token_bytes(32))

    @staticmethod
    def for_testing(seed: int) -> "RunKey":
        """Make a key that anyone can work out. It protects nothing."""
        return RunKey(hashlib.sha256(f"das test seed {seed}".encode()).digest())


def random_blocks(key: RunKey, level: int, query: int, round_: int, ordinals: Ints, numbers: Ints) -> Ints:
    """Give two 64-bit words for each pair of `ordinals` and `numbers`, which broadcast together."""
    if not (0 <= level < 2**8 and 0 <= query < 2**8 and 0 <= round_ < 2**16):
        raise ValueError("the address does not fit the counter")
    if numbers.size and not 0 <= numbers.min() <= numbers.max() < 2**32:
        raise ValueError("the answer number does not fit the counter")
    counters = np.empty((*np.broadcast_shapes(ordinals.shape, numbers.shape), 2), "<u8")
    counters[..., 0] = ordinals
    counters[..., 1] = numbers.astype(np.uint64) | np.uint64(level << 56 | query << 48 | round_ << 32)
    # ECB over distinct counters is counter mode, with the counters chosen freely.
    cipher = Cipher(algorithms.AES(key.secret), modes.ECB()).encryptor()
    words = np.empty(counters.size + 2, "<u8")  # the library wants a block to spare
    cipher.update_into(counters.reshape(-1).view(np.uint8).data, words.view(np.uint8).data)
    return words[:-2].reshape(counters.shape)
