"""An attack on one's own tables: rebuild the records of each block, and link them to an outside file.

The outside file is simulated from the truth. It gives a person's block and the `known` attributes, and the attacker
wants the `secret` ones. A block's table that crosses both is its records: P1 to P4 give that table by subtraction.
Each outside person is then paired with one rebuilt record that agrees on what is known.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.subjects import Subject, check_same_input
from das.engine.tasks import Engine
from das.model.arrays import Histograms, Ints, entry_rows, histograms
from das.model.schema import Query

UNPROTECTED = "unprotected tables"
GUESSES = ("guess the wider area's largest group", "guess at random from the wider area")
AMONG = ("everyone", "outside_largest_group", "unique_in_block")


@dataclass(frozen=True)
class Attack:
    truth: TrueCounts
    subjects: list[Subject]
    known: Query
    secret: Query
    coverage: float  # the share of persons in the outside file
    seed: int


def reconstruct(engine: Engine, attack: Attack) -> dict[str, Any]:
    for subject in attack.subjects:
        check_same_input(attack.truth, subject)
    sums: Counter[Any] = Counter()
    packs = attack.truth.public.pack_numbers()
    for found in engine.map("Rebuilding and linking", partial(_attack_pack, attack), packs, size=attack.truth.size):
        sums.update(found)
    described = {UNPROTECTED: "the truth, tabulated", **{s.name: s.description for s in attack.subjects}}
    described |= dict.fromkeys(GUESSES, "needs no table of blocks")
    return {
        "known": [axis.name for axis in attack.known.axes],
        "secret": [axis.name for axis in attack.secret.axes],
        "records": sums["records"],
        "outside_file": {among: sums[among] for among in AMONG},
        "sources": {
            name: {
                "description": description,
                "rebuilt": None if name in GUESSES else sums[name, "rebuilt"],
                "recovered": {among: sums[name, among] for among in AMONG},
            }
            for name, description in described.items()
        },
    }


def _attack_pack(attack: Attack, number: int) -> Counter[Any]:
    truth, rng = attack.truth, np.random.default_rng([attack.seed, number])
    pack = truth.of_pack(number)
    real = _table(attack, pack.counts)
    key, secret = _records(real)
    area = truth.areas(pack, truth.product.hierarchy.lowest - 1)[1][key // attack.known.size]
    make_up = histograms(area, secret, np.ones_like(area), (area.max(initial=0) + 1, attack.secret.size))
    largest = np.asarray(make_up.argmax(axis=1)).ravel()[area]
    listed = rng.random(len(key)) < attack.coverage
    among = dict(zip(AMONG, (listed, listed & (secret != largest), listed & (np.repeat(real.data, real.data) == 1))))
    sums = Counter[Any]({"records": len(key), **{name: int(inside.sum()) for name, inside in among.items()}})
    neighbours = np.argsort(area, kind="stable")
    drawn = np.searchsorted(area[neighbours], area) + rng.integers(np.bincount(area)[area]) if len(key) else key
    claims = dict(zip(GUESSES, (largest, secret[neighbours[drawn]])))
    tables = {UNPROTECTED: real, **{s.name: _table(attack, s.histograms(pack.geoids)) for s in attack.subjects}}
    for name, table in tables.items():
        sums[name, "rebuilt"] = int(real.minimum(table).sum())
        claims[name] = _linked(rng, key, *_records(table))
    for name, claim in claims.items():
        sums.update({(name, group): int(((claim == secret) & inside).sum()) for group, inside in among.items()})
    return sums


def _table(attack: Attack, counts: Histograms) -> Histograms:
    """By block and known values, then secret values."""
    known, secret = (attack.truth.product.answers(query)[counts.indices] for query in (attack.known, attack.secret))
    shape = counts.shape[0] * attack.known.size, attack.secret.size
    return histograms(entry_rows(counts) * attack.known.size + known, secret, counts.data, shape)


def _records(table: Histograms) -> tuple[Ints, Ints]:
    return np.repeat(entry_rows(table), table.data), np.repeat(table.indices, table.data)


def _linked(rng: np.random.Generator, persons: Ints, rebuilt: Ints, secrets: Ints) -> Ints:
    """The secret of the record that each person is paired with, or -1 where records run out. Keys are in order."""
    turn = np.empty(len(persons), np.int64)
    turn[np.lexsort((rng.random(len(persons)), persons))] = np.arange(len(persons)) - np.searchsorted(persons, persons)
    shuffled = np.append(secrets[np.lexsort((rng.random(len(rebuilt)), rebuilt))], -1)
    at = np.searchsorted(rebuilt, persons) + turn
    return shuffled[np.where(at < np.searchsorted(rebuilt, persons, "right"), at, -1)]
