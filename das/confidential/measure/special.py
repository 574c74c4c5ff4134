"""A special tabulation: one table with fresh noise. It is counted, bound to a key and paid for as a release is."""

import json
from dataclasses import dataclass
from fractions import Fraction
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
from das.model.neighbours import covers_two_households, difference_of, unit_of
from das.model.plan import Plan
from das.progress import say
from das.public.publish.areas import AreaChoice, assign_one
from das.public.publish.assignment import Assignment
from das.public.publish.blocks import Blocks
from das.public.publish.left_out import blocks_left_out
from das.public.publish.questions import cell_labels
from das.public.publish.sums import parse_cells
from das.store.ledger import Charge, Ledger
from das.store.release import check_not_in_a_release

MAX_ROWS = 10_000_000
_TABLE = "special.parquet"


@dataclass(frozen=True)
class Special:
    """All that one special tabulation is asked to do."""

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
        """The noise on each count."""
        return self.budget.noise_for(Fraction(1))

    @property
    def charge(self) -> Charge:
        """What it asks the ledger to pay for. That is named for its question, so asking again is a revision."""
        product = self.plan.product
        # Ledgers hold names that were made from these keys, in this order.
        areas = {
            "geolevel": self.areas.geolevel,
            "path": self.areas.path and normal_uri(self.areas.path),
            "column": column_key(",".join(self.areas.columns)),
            "within": self.areas.within,
        }
        if self.areas.id:
            areas["id"] = column_key(self.areas.id)
        cells = digest(self.answer_of_cell().astype("<i8").tobytes())
        question = [product.name, cells, areas, self.only_area]
        return Charge(
            product=f"special-tab-{_sha256(question)[:12]}",
            revision=self.revision,
            budget=self.budget,
            plan_sha256=_sha256([question, self.plan.digest, repr(self.noise)]),
            private=self.plan.private,
            output=normal_uri(self.output),
            unit=unit_of(product),
            neighbours=f"two inputs that differ in {difference_of(product)}",
            covers_two_households=covers_two_households(product),
            invariants=tuple(product.invariants()[:1]),  # the list of areas
        )

    def answer_of_cell(self) -> Ints:
        """Give the answer that each cell counts toward, or -1."""
        schema = self.plan.product.schema
        if self.cells:
            return np.where(schema.cells_in(parse_cells(schema, self.cells)), 0, -1)
        return self.plan.product.answers(schema.query(self.query))

    def labels(self) -> dict[str, pa.Array]:
        """Give the columns that name an area's answers."""
        if self.cells:
            return {"cells": pa.array([self.cells])}
        return cell_labels(self.plan.product.schema.query(self.query))

    @property
    def width(self) -> int:
        """How many answers each area has."""
        return max(map(len, self.labels().values()), default=1)


def special_tabulation(engine: Engine, job: Special) -> bool:
    """Write the table, and say whether it was there already."""
    folder, name = file_at(job.output)
    charge = job.charge
    work = work_folder(job.work, output=charge.output, source=job.source, ledger=job.ledger.uri)
    if not name.lower().endswith(".csv"):
        raise BadInput(f"output.path: the table is CSV. Give a name that ends in .csv, and not {name}.")
    check_not_in_a_release(charge.output)
    with locked(work, work.uri, job.lock_seconds):
        binding = read_binding(work)
        account = account_of(job.ledger, job.revision) | {"question": charge.plan_sha256}
        if binding and (binding.output, binding.account) != (charge.output, account):
            raise BadInput(f"{work.uri} holds another unfinished run. Repeat its command, or give a new output.path.")
        if folder.exists(name):
            if not _is_charged(job.ledger, charge):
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
                if binding is None:
                    binding = bind(counts, output=charge.output, listing="", account=account, seed=job.test_seed)
                pay(job.ledger, charge, binding)
                with folder.writing(name) as stream:
                    write_csv(stream, [_noisy_rows(job, binding)])
                destroy(work)
        return False


def _sha256(document: object) -> str:
    return digest(json.dumps(document).encode())["sha256"]


def _is_charged(ledger: Ledger, charge: Charge) -> bool:
    """Whether the ledger has paid for this very table, at this place."""
    paid = (charge.plan_sha256, charge.output, charge.revision)
    return paid in [(entry.plan_sha256, entry.output, entry.revision) for entry in ledger.history().charges]


def _count(engine: Engine, job: Special, held: Custody) -> TrueCounts:
    """Count the input, and put the true table beside the counts."""
    source = open_source(job.source, job.plan.product)
    job.ledger.check(job.charge)
    job.ledger.record_read("special-tab", job.source)
    truth = count_input(engine, job.plan, source, held)

    def vet(column: str) -> None:
        check_columns(engine, truth, [column], are_named=True)  # its values would show in the areas or their codes

    # From the public geography, so empty areas have rows too.
    assignment = assign_one(Blocks(truth.public), job.areas, vet=vet)
    for sentence in blocks_left_out(truth.public, assignment):
        say(sentence)
    areas = _wanted_areas(job, assignment)
    task = partial(_tabulate, job, truth, assignment)
    entries = engine.map("Tabulating", task, truth.public.pack_numbers(), size=truth.size)
    area, answer, count = map(np.concatenate, zip(*entries))
    table = histograms(area, answer, count, (len(assignment), job.width))[areas].toarray()
    rows = pa.table({"area": assignment.codes.take(np.repeat(areas, job.width)), "count": table.ravel()})
    return truth.including(truth.write_secret(_TABLE, parquet_bytes(rows, private=False)))


def _wanted_areas(job: Special, assignment: Assignment) -> Ints:
    """Choose the areas that get rows, and refuse too many."""
    if job.only_area is None:
        areas = np.arange(len(assignment))
    else:
        areas = positions([job.only_area], assignment.codes)
        if areas[0] < 0:
            raise BadInput(f"areas.name: there is no such area. {suggest(job.only_area, as_texts(assignment.codes))}")
    rows = len(areas) * job.width
    if rows > MAX_ROWS:
        raise BadInput(f"The table would have {rows:,} rows, and the limit is {MAX_ROWS:,}. Ask for less.")
    return areas


def _tabulate(job: Special, truth: TrueCounts, assignment: Assignment, number: int) -> tuple[Ints, Ints, Ints]:
    """Give one pack's share of the true table: the area, the answer and the count of each entry."""
    pack = truth.of_pack(number)
    area = assignment.areas_of(pack.geoids)[0, entry_rows(pack.counts)]
    answer = job.answer_of_cell()[pack.counts.indices]
    kept = (area >= 0) & (answer >= 0)
    summed = histograms(area[kept], answer[kept], pack.counts.data[kept], (len(assignment), job.width))
    return entry_rows(summed), summed.indices, summed.data


def _noisy_rows(job: Special, binding: Binding) -> pa.Table:
    """Add noise to the true table that the key is bound to, and lay the result out for people."""
    rows = parquet_table(binding.counts.read_secret(_TABLE))
    noisy = measure_table(read_key(binding), job.noise, rows["count"].to_numpy().reshape(-1, job.width)).ravel()
    margin = margin_of_error(job.noise)
    figures = {
        "estimate": noisy,
        "std_error": np.full(len(rows), round(variance(job.noise) ** 0.5, 6)),
        "lower": noisy - margin,
        "upper": noisy + margin,
    }
    if not job.plan.private:
        figures["use"] = pa.repeat(NOT_PRIVATE_MARK, len(rows))
    answer = np.arange(len(rows)) % job.width
    labels = {name: texts.dictionary_encode().take(answer) for name, texts in job.labels().items()}
    return pa.table({"area": rows["area"]} | beside(labels, figures))
