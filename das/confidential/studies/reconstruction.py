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
from das.model.arrays import Bools, Histograms, Ints, entry_rows, histograms
from das.model.schema import Query

UNPROTECTED = "unprotected tables"
GUESS_LARGEST = "guess the wider area's largest group"
GUESS_AT_RANDOM = "guess at random from the wider area"
GUESSES = (GUESS_LARGEST, GUESS_AT_RANDOM)
_NO_CLAIM = -1  # in place of a secret


@dataclass(frozen=True)
class Attack:
    """Whose tables are attacked, and what the attacker knows and wants."""

    truth: TrueCounts
    subjects: list[Subject]
    known: Query
    secret: Query
    coverage: float  # the share of persons in the outside file
    seed: int


@dataclass(frozen=True)
class _Records:
    """Some records, in order of what is known of them."""

    known: Ints  # the block and the known values, as one number
    secret: Ints


@dataclass(frozen=True)
class _Outcome:
    """How the attack fared in one pack. A source is a set of tables, or a way to guess."""

    records: int
    listed: dict[str, int]  # persons in the outside file, by group
    rebuilt: dict[str, int]  # true records that were rebuilt, by source
    recovered: dict[str, dict[str, int]]  # listed persons whose secret was claimed rightly, by source and group


def reconstruct(engine: Engine, attack: Attack) -> dict[str, Any]:
    """Attack the true tables and each subject's, and count what is recovered, beside what guessing would recover."""
    truth = attack.truth
    for subject in attack.subjects:
        check_same_input(truth, subject)
    task = partial(_attack_pack, attack)
    packs = engine.map("Rebuilding and linking", task, truth.public.pack_numbers(), size=truth.size)

    descriptions = {UNPROTECTED: "the truth, tabulated"}
    descriptions |= {subject.name: subject.description for subject in attack.subjects}
    descriptions |= dict.fromkeys(GUESSES, "needs no table of blocks")
    sources = {}
    for source, description in descriptions.items():
        sources[source] = {
            "description": description,
            "rebuilt": None if source in GUESSES else sum(pack.rebuilt[source] for pack in packs),
            "recovered": _added([pack.recovered[source] for pack in packs]),
        }
    return {
        "known": [axis.name for axis in attack.known.axes],
        "secret": [axis.name for axis in attack.secret.axes],
        "records": sum(pack.records for pack in packs),
        "outside_file": _added([pack.listed for pack in packs]),
        "sources": sources,
    }


def _added(pieces: list[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for piece in pieces:
        total.update(piece)
    return dict(total)


def _attack_pack(attack: Attack, number: int) -> _Outcome:
    truth = attack.truth
    rng = np.random.default_rng([attack.seed, number])
    pack = truth.of_pack(number)
    true_table = _table(attack, pack.counts)
    persons = _records(true_table)

    _, area_of_block = truth.areas(pack, truth.product.hierarchy.lowest - 1)
    area = area_of_block[persons.known // attack.known.size]  # each person's wider area
    largest = _commonest_secret(attack, persons, area)
    is_listed = rng.random(len(area)) < attack.coverage
    is_unique = np.repeat(true_table.data, true_table.data) == 1
    groups = {
        "everyone": is_listed,
        "outside_largest_group": is_listed & (persons.secret != largest),
        "unique_in_block": is_listed & is_unique,
    }

    claims = {GUESS_LARGEST: largest, GUESS_AT_RANDOM: _random_secret(rng, persons, area)}
    tables = {UNPROTECTED: true_table}
    tables |= {subject.name: _table(attack, subject.histograms(pack.geoids)) for subject in attack.subjects}
    for source, table in tables.items():
        claims[source] = _linked_secret(rng, persons, rebuilt=_records(table))

    def count_by_group(among: Bools) -> dict[str, int]:
        return {group: int((among & is_inside).sum()) for group, is_inside in groups.items()}

    return _Outcome(
        records=len(area),
        listed=count_by_group(is_listed),
        rebuilt={source: int(true_table.minimum(table).sum()) for source, table in tables.items()},
        recovered={source: count_by_group(claim == persons.secret) for source, claim in claims.items()},
    )


def _table(attack: Attack, counts: Histograms) -> Histograms:
    """Tabulate blocks, with a row for each block and known values, and a column for the secret values."""
    product = attack.truth.product
    known = product.answers(attack.known)[counts.indices]
    secret = product.answers(attack.secret)[counts.indices]
    shape = (counts.shape[0] * attack.known.size, attack.secret.size)
    return histograms(entry_rows(counts) * attack.known.size + known, secret, counts.data, shape)


def _records(table: Histograms) -> _Records:
    return _Records(known=np.repeat(entry_rows(table), table.data), secret=np.repeat(table.indices, table.data))


def _commonest_secret(attack: Attack, persons: _Records, area: Ints) -> Ints:
    """Give each person the commonest secret in their area."""
    shape = (area.max(initial=0) + 1, attack.secret.size)
    by_area = histograms(area, persons.secret, np.ones_like(area), shape)
    return np.asarray(by_area.argmax(axis=1)).ravel()[area]


def _random_secret(rng: np.random.Generator, persons: _Records, area: Ints) -> Ints:
    """Give each person the secret of someone who is drawn at random from their area."""
    if not len(area):
        return persons.secret
    by_area = np.argsort(area, kind="stable")
    area_start = np.searchsorted(area[by_area], area)
    area_size = np.bincount(area)[area]
    return persons.secret[by_area[area_start + rng.integers(area_size)]]


def _linked_secret(rng: np.random.Generator, persons: _Records, rebuilt: _Records) -> Ints:
    """Pair each person at random with a rebuilt record that agrees on what is known, and give that record's secret.

    No record is used twice, so they may run out.
    """
    turn = np.empty(len(persons.known), np.int64)  # among the persons of whom the same is known
    turn[_shuffled(rng, persons)] = np.arange(len(turn)) - np.searchsorted(persons.known, persons.known)
    secrets = rebuilt.secret[_shuffled(rng, rebuilt)]
    record = np.searchsorted(rebuilt.known, persons.known) + turn
    is_paired = record < np.searchsorted(rebuilt.known, persons.known, "right")
    claims = np.full(len(turn), _NO_CLAIM)
    claims[is_paired] = secrets[record[is_paired]]
    return claims


def _shuffled(rng: np.random.Generator, records: _Records) -> Ints:
    """Give an order that shuffles each run of records of which the same is known."""
    return np.lexsort((rng.random(len(records.known)), records.known))
