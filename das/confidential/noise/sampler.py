"""Exact sampling by inversion: the draw is the least k with U < P(X <= k), for a uniform U of endless bits.

Bits of U are revealed only until the certified bounds on the distribution function settle k: 16 bits and a table
nearly always, then 63 bits, then 128 more at a time against tighter bounds. Only integers are compared, and no
tail is cut off.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from das.confidential.noise.distribution import certified_cdf
from das.confidential.noise.stream import LANES, RunKey, random_blocks
from das.model.arrays import Ints
from das.model.budget import Noise
from das.model.kernels import kernel

VERSION = 1  # of the map from key and address to noise. A work folder is bound to it.
UNSETTLED = -(2**31)
_FIRST_BITS, _SECOND_BITS, _LATER_BITS = 16, 63, 128
_BATCH = 2**17  # draws at a time, so that counters and bits stay in the processor's cache

Bits = Callable[[int, Ints, Ints], Ints]  # round, ordinals, numbers -> two 64-bit words each


@dataclass(frozen=True)
class Table:
    """Bounds on the distribution function, at 63 bits, for the values from `first` up."""

    first: int
    lower: Ints
    upper: Ints
    by_prefix: Ints  # the draw for each 16-bit prefix of U, or UNSETTLED


def draw(key: RunKey, noise: Noise, level: int, query: int, ordinals: Ints, answers: int) -> Ints:
    """Give the noise on answers 0 to `answers` - 1 of one query, for each geounit."""
    return draw_from(partial(random_blocks, key, level, query), noise, ordinals, answers)


def draw_at(key: RunKey, noise: Noise, level: int, query: int, ordinals: Ints, answers: Ints, starts: Ints) -> Ints:
    """Give what `draw` does, at just some answers. They lie end to end, and each geounit's begin at its `starts`."""
    bits, table = partial(random_blocks, key, level, query), _table(noise)
    answers, starts = answers.astype(np.int32, copy=False), starts.astype(np.int64)
    draws, prefixes = np.empty(len(answers), np.int32), np.empty(len(answers), np.uint16)
    for first in range(0, len(answers), _BATCH):
        batch = slice(first, first + _BATCH)
        owners, blocks, places = _blocks_of(answers[batch], starts - first)
        lanes = bits(0, ordinals[owners], blocks).view("<u2").ravel()
        _look_up_at(table.by_prefix, lanes, places, prefixes[batch], draws[batch])
    if len(rest := np.flatnonzero(draws == UNSETTLED)):
        owners = np.searchsorted(starts, rest, side="right") - 1
        draws[rest] = _refine(bits, noise, prefixes[rest].astype(np.uint64), ordinals[owners], answers[rest])
    return draws


@kernel()
def _blocks_of(answers: Ints, starts: Ints) -> tuple[Ints, Ints, Ints]:
    """List the blocks of bits that some answers need, each once, by geounit and number.

    Also gives each answer's lane, with those blocks end to end.
    """
    owners, blocks, places = np.empty((3, len(answers)), np.int64)
    found = 0
    for owner in range(len(starts) - 1):
        last = -1
        for at in range(max(starts[owner], 0), min(starts[owner + 1], len(answers))):
            block = answers[at] // LANES
            if block != last:
                owners[found], blocks[found], last = owner, block, block
                found += 1
            places[at] = (found - 1) * LANES + answers[at] % LANES
    return owners[:found], blocks[:found], places


@kernel()
def _look_up_at(by_prefix: Ints, lanes: Ints, places: Ints, prefixes: Ints, draws: Ints) -> None:
    """Fill `prefixes` from these places of `lanes`, and `draws` from the table."""
    for at in range(len(places)):
        prefixes[at] = lanes[places[at]]
        draws[at] = by_prefix[prefixes[at]]


def draw_from(bits: Bits, noise: Noise, ordinals: Ints, answers: int) -> Ints:
    """Draw as `draw` does, from any source of bits."""
    table = _table(noise)
    draws = np.empty((len(ordinals), answers), np.int32)
    blocks = np.arange(-(-answers // LANES))
    step = max(1, _BATCH // answers)
    open_places, open_prefixes = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]
    for start in range(0, len(ordinals), step):
        rows = slice(start, start + step)
        prefixes = bits(0, ordinals[rows, None], blocks).view("<u2").reshape(-1, len(blocks) * LANES)
        places = _look_up(table.by_prefix, prefixes, draws[rows])
        open_places.append(places + start * answers)
        open_prefixes.append(prefixes[np.divmod(places, answers)].astype(np.uint64))
    row, answer = np.divmod(np.concatenate(open_places), answers)
    if len(row):
        draws[row, answer] = _refine(bits, noise, np.concatenate(open_prefixes), ordinals[row], answer)
    return draws


@kernel()
def _look_up(by_prefix: Ints, prefixes: Ints, draws: Ints) -> Ints:
    """Fill `draws`, and return the flat places that the table leaves open."""
    rows, answers = draws.shape
    places = np.empty(draws.size, np.int64)
    found = 0
    for row in range(rows):
        for answer in range(answers):
            value = by_prefix[prefixes[row, answer]]
            draws[row, answer] = value
            if value == UNSETTLED:
                places[found] = row * answers + answer
                found += 1
    return places[:found]


def _refine(bits: Bits, noise: Noise, prefixes: Ints, ordinals: Ints, answers: Ints) -> Ints:
    """Settle draws that their first 16 bits left open."""
    table, more = _table(noise), _SECOND_BITS - _FIRST_BITS
    prefixes = prefixes << np.uint64(more) | bits(1, ordinals, answers)[:, 0] >> np.uint64(64 - more)
    draws = _settle(table.first, table.lower, table.upper, prefixes, prefixes + np.uint64(1))
    for i in np.flatnonzero(draws == UNSETTLED):
        draws[i] = _break_tie(bits, noise, int(prefixes[i]), ordinals[i : i + 1], answers[i : i + 1])
    return draws


def _break_tie(bits: Bits, noise: Noise, prefix: int, ordinal: Ints, answer: Ints) -> int:
    """Settle one draw that 63 bits left open, with as many more as it takes."""
    known, round_ = _SECOND_BITS, 1
    while True:
        known, round_ = known + _LATER_BITS, round_ + 1
        high, low = bits(round_, ordinal, answer)[0].tolist()
        prefix = prefix << _LATER_BITS | high << 64 | low
        cdf = certified_cdf(noise, known)
        passed = bisect_right(cdf.upper, prefix)
        if 0 < passed < len(cdf.lower) and prefix + 1 <= cdf.lower[passed]:
            return cdf.first + passed


def _settle(first: int, lower: Ints, upper: Ints, starts: Ints, stops: Ints) -> Ints:
    """The draw for each range of U that surely lies between two steps of the distribution function."""
    passed = np.searchsorted(upper, starts, side="right")
    inside = (passed > 0) & (passed < len(lower)) & (stops <= lower[np.minimum(passed, len(lower) - 1)])
    return np.where(inside, first + passed, UNSETTLED).astype(np.int32)


@lru_cache(maxsize=256)
def _table(noise: Noise) -> Table:
    cdf = certified_cdf(noise, _SECOND_BITS)
    lower, upper = np.array(cdf.lower, np.uint64), np.array(cdf.upper, np.uint64)
    edges = np.arange(2**_FIRST_BITS + 1, dtype=np.uint64) << np.uint64(_SECOND_BITS - _FIRST_BITS)
    return Table(cdf.first, lower, upper, _settle(cdf.first, lower, upper, edges[:-1], edges[1:]))
