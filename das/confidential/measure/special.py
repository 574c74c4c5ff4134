"""A special tabulation: one table with fresh noise. It is counted, bound to a key and paid for as a release is."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from das.confidential.ingest.source import open_source
from das.confidential.measure.counting import count_input
from das.confidential.measure.key import Binding, account_of, bind, pay, read_binding, read_key
from das.confidential.measure.leaks import check_columns
from das.confidential.measure.truth import TrueCounts
from das.confidential.measure.work import Custody, custody, destroy, work_folder
from das.confidential.noise.mechanism import measure_table
from das.engine.tasks import Engine
from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.files.digests import digest
from das.files.lock import locked
from das.files.outputs import check_not_a_folder, check_writable
from das.files.parquet import NOT_PRIVATE_MARK, parquet_bytes, parquet_table
from das.files.places import file_at, normal_uri
from das.files.report_csv import beside, write_csv
from das.interruption import interruption_deferred
from das.model.arrays import Ints, as_texts, entry_rows, histograms, positions
from das.model.budget import Budget, Noise, margin_of_error, variance
from das.model.neighbours import unit_of
from das.model.plan import Plan
from das.public.publish.areas import AreaChoice, Assignment, assign
from das.public.publish.counts import cell_labels
from das.public.publish.questions import parse_cells
from das.store.ledger import Charge, Ledger
from das.store.release import check_not_in_a_release

MAX_ROWS = 10_000_000
_TABLE = "special.parquet"


@dataclass(frozen=True)
class Special:
    plan: Plan  # says how to read the input; its budget plays no part
    budget: Budget
    query: str
    cells: str | None  # a sum of cells, in place of the query
    areas: AreaChoice
    only_area: str | None
    source: str
    output: str
    work: str | None
    ledger: Ledger
    revision: str | None
    test_seed: int | None
    lock_seconds: int

    @property
    def noise(self) -> Noise:
        return Noise.costing(self.budget.mechanism, self.budget.total)

    @property
    def charge(self) -> Charge:
        """Named for its question, so that asking again is a revision."""
        areas = replace(
            self.areas, path=self.areas.path and normal_uri(self.areas.path), column=column_key(self.areas.column or "")
        )
        question = [
            self.plan.product.name,
            digest(self.answers()[0].astype("<i8").tobytes()),
            asdict(areas),
            self.only_area,
        ]
        name, whole = (
            digest(json.dumps(part).encode())["sha256"]
            for part in (question, [question, self.plan.digest, repr(self.noise)])
        )
        product = self.plan.product
        return Charge(
            product=f"special-tab-{name[:12]}",
            revision=self.revision,
            budget=self.budget,
            plan_sha256=whole,
            private=self.plan.private,
            output=normal_uri(self.output),
            unit=unit_of(product),
            neighbours=f"two inputs that differ in the values of one row of {product.table}",
            invariants=tuple(product.invariants()[:1]),  # the list of areas
        )

    def answers(self) -> tuple[Ints, dict[str, pa.Array]]:
        """Each cell's answer, or -1, and the answers' labels."""
        product = self.plan.product
        if self.cells:
            inside = product.schema.cells_in(parse_cells(product.schema, self.cells))
            return inside.astype(np.int64) - 1, {"cells": pa.array([self.cells])}
        query = product.schema.query(self.query)
        return product.answers(query), cell_labels(query)


def special_tabulation(engine: Engine, job: Special) -> bool:
    """Write the table, and say whether it was there already."""
    (folder, name), charge = file_at(job.output), job.charge
    work = work_folder(job.work, charge.output, job.source, job.ledger.uri)
    if not name.lower().endswith(".csv"):
        raise BadInput(f"output.path: the table is CSV. Give a name that ends in .csv, and not {name}.")
    check_not_in_a_release(charge.output)
    with locked(work, work.uri, job.lock_seconds):
        binding = read_binding(work)
        account = account_of(job.ledger, job.revision) | {"question": charge.plan_sha256}
        if binding and (binding.output, binding.account) != (charge.output, account):
            raise BadInput(f"{work.uri} holds another unfinished run. Repeat its command, or give a new output.path.")
        if folder.exists(name):
            paid = (charge.plan_sha256, charge.output, charge.revision)
            if paid not in [(e.plan_sha256, e.output, e.revision) for e in job.ledger.history().charges]:
                raise BadInput(f"{charge.output} exists, and nothing is ever overwritten. Give a new output.path.")
            if binding is None:  # or else it may not have been read back
                destroy(work)
                return True
        check_not_a_folder(folder, name)
        check_writable(folder)
        with custody(work) as held:
            counts = binding.counts if binding else _count(engine, job, held)
            # Once it is paid for, the key and the counts can go only when the table is written, so Ctrl-C waits.
            with interruption_deferred():
                binding = binding or bind(counts, charge.output, "", account, job.test_seed)
                pay(job.ledger, charge, binding)
                with folder.writing(name) as stream:
                    write_csv(stream, _noisy_rows(job, binding))
                destroy(work)
        return False


def _count(engine: Engine, job: Special, held: Custody) -> TrueCounts:
    """Count the input, and put the true table beside the counts."""
    source = open_source(job.source, job.plan.product)
    job.ledger.check(job.charge)
    job.ledger.record_read("special-tab", job.source)
    truth = count_input(engine, job.plan, source, held)
    assignment = assign(truth.public, job.areas)  # from the public geography, so empty areas have rows too
    if job.areas.column and not job.areas.path:  # its values are published, as the areas' names
        check_columns(engine, truth, [column_key(job.areas.column)], are_named=True)
    areas = np.arange(len(assignment.names)) if job.only_area is None else positions([job.only_area], assignment.names)
    width = max(map(len, job.answers()[1].values()), default=1)
    if areas[0] < 0:
        raise BadInput(f"areas.name: there is no such area. {suggest(job.only_area or '', as_texts(assignment.names))}")
    if len(areas) * width > MAX_ROWS:
        raise BadInput(
            f"The table would have {len(areas) * width:,} rows, and the limit is {MAX_ROWS:,}. Ask for less."
        )
    packs = truth.public.pack_numbers()
    entries = engine.map("Tabulating", partial(_tabulate, job, truth, assignment), packs, size=truth.size)
    area, answer, count = (np.concatenate(part) for part in zip(*entries))
    counts = histograms(area, answer, count, (len(assignment.names), width))[areas].toarray()
    rows = pa.table({"area": assignment.names.take(np.repeat(areas, width)), "count": counts.ravel()})
    data = parquet_bytes(rows, private=False)
    return truth.including(truth.write_secret(_TABLE, data))


def _tabulate(job: Special, truth: TrueCounts, assignment: Assignment, number: int) -> tuple[Ints, Ints, Ints]:
    pack, answers = truth.of_pack(number), job.answers()[0]
    area = assignment.areas_of(pack.geoids)[entry_rows(pack.counts)]
    answer = answers[pack.counts.indices]
    kept = (area >= 0) & (answer >= 0)
    summed = histograms(
        area[kept], answer[kept], pack.counts.data[kept], (len(assignment.names), max(answers.max(), 0) + 1)
    )
    return entry_rows(summed), summed.indices, summed.data


def _noisy_rows(job: Special, binding: Binding) -> Iterator[pa.Table]:
    labels, rows = job.answers()[1], parquet_table(binding.counts.read_secret(_TABLE))
    width, margin = max(map(len, labels.values()), default=1), margin_of_error(job.noise)
    noisy = measure_table(read_key(binding), job.noise, rows["count"].to_numpy().reshape(-1, width)).ravel()
    figures = {"estimate": noisy, "std_error": np.full(len(rows), round(variance(job.noise) ** 0.5, 6))}
    figures |= {"lower": noisy - margin, "upper": noisy + margin}
    warning = {} if job.plan.private else {"use": pa.repeat(NOT_PRIVATE_MARK, len(rows))}
    levels = {name: texts.dictionary_encode().take(np.arange(len(rows)) % width) for name, texts in labels.items()}
    yield pa.table({"area": rows["area"]} | beside(levels, figures | warning))
