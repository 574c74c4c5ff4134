"""Plant one fault at a time in a copy of the code, and see that the tests fail. `make mutants` runs them all.

Give words to run only the faults whose names hold one of them. The exit status is 1 if any fault goes unnoticed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS_FAILED = 1  # pytest's exit status; the others mean that it could not run them

# The files of tests that should notice a fault in each area, the quickest first.
TESTS = {
    "noise": ["independent_noise", "sampler", "paid_noise", "noise_size", "frozen"],
    "budget": ["budget", "worst_case", "statements"],
    "exact": ["loss_distribution"],
    "tuned": ["tuned"],
    "detailed": ["by_tables", "between", "dhc_tuned"],
    "households": ["sensitivity", "join", "link"],
    "groups": ["group_shares", "groups"],
    "ledger": ["statements", "paid_noise", "ledger"],
    "counting": ["custody", "every_record", "geography", "marks", "bad_input"],
    "tables": ["protect", "ordinary_files", "own_census"],
    "estimating": ["exchanges", "prior", "by_query"],
    "margins": ["neighbourhoods", "replicates"],
    "verifying": ["noise_size", "statements", "verify"],
}


@dataclass(frozen=True)
class Mutant:
    area: str
    name: str
    file: str
    right: str
    wrong: str

    def planted(self):
        """The file's text with the fault in it."""
        text = (ROOT / "das" / self.file).read_text()
        assert text.count(self.right) == 1, f"{self.file} has changed: plant '{self.name}' anew"
        return text.replace(self.right, self.wrong)


# fmt: off
MUTANTS = [
    Mutant("noise", "levels share their noise", "confidential/noise/stream.py",
           "level << 56 | query << 48", "query << 48"),
    Mutant("noise", "queries share their noise", "confidential/noise/mechanism.py",
           "draw(key, noise, geounits.level, number, ordinals", "draw(key, noise, geounits.level, 0, ordinals"),
    Mutant("noise", "packs share their noise", "confidential/measure/counting.py",
           "job.packing.first_ordinal(pack) + on_spine", "on_spine"),
    Mutant("noise", "the key is not random", "confidential/noise/stream.py", "secrets.token_bytes(32)", "bytes(32)"),
    Mutant("noise", "a run without a seed has a known key", "confidential/measure/key.py",
           "RunKey.fresh() if seed is None else RunKey.for_testing(seed)", "RunKey.for_testing(seed or 0)"),
    Mutant("noise", "the Gaussian is too narrow", "confidential/noise/distribution.py",
           "  shrink = _exp_minus(1 / noise.scale", "  shrink = _exp_minus(2 / noise.scale"),
    Mutant("noise", "a refined draw reuses its bits", "confidential/noise/sampler.py",
           "bits(1, ordinals, answers)", "bits(0, ordinals, answers)"),
    Mutant("noise", "empty cells get no noise", "confidential/noise/mechanism.py",
           "np.add.at(values.reshape(-1), owners * query.size + counted_in, records)",
           "places = owners * query.size + counted_in; np.add.at(values.reshape(-1), places, records); "
           "values.flat[np.setdiff1d(range(values.size), places)] = 0"),
    Mutant("noise", "the key outlives the seal", "confidential/measure/run.py",
           "    destroy(work)\n    output.ensure(SEAL", "    output.ensure(SEAL"),
    Mutant("noise", "the measurements are not read back", "confidential/measure/stages.py",
           "output.holds(*file)", "True"),
    Mutant("noise", "a key serves other addresses", "confidential/measure/key.py",
           'document.get("address_sha256", fingerprint)', "fingerprint"),
    Mutant("budget", "the sensitivity is 1", "model/budget.py",
           "return 2 * records_changed**2", "return records_changed**2"),
    Mutant("budget", "shares may sum to more than 1", "model/budget.py", "sum(shares) != 1", "sum(shares) < 1"),
    Mutant("budget", "a parent spends a level too many", "model/budget.py",
           "range(level, level + reach)", "range(level, min(level + reach + (reach > 0), len(shares.levels)))"),
    Mutant("budget", "a pure epsilon costs too little rho", "model/budget.py", "total**2 / 2", "total**2 / 4"),
    Mutant("budget", "figures are rounded down", "model/figures.py",
           "scaleb(-decimals), ROUND_CEILING", 'scaleb(-decimals), "ROUND_FLOOR"'),
    Mutant("budget", "rho is rounded down", "model/figures.py", "rounding=ROUND_CEILING", "rounding='ROUND_FLOOR'"),
    Mutant("budget", "an attribute gets its best path", "model/worst_case.py", "return max(_sh", "return min(_sh"),
    Mutant("budget", "a move forks a level too low", "model/worst_case.py", "divided[0] - 1", "divided[0]"),
    Mutant("budget", "a move gets its best pack", "model/worst_case.py", "min(fork, forks", "max(fork, forks"),
    Mutant("budget", "a person's move changes one unit", "model/neighbours.py", "_TWO_ROWS = 4", "_TWO_ROWS = 1"),
    Mutant("exact", "no total can change", "model/loss_distribution.py",
           "level == 0 or not measuring.may_move", "True"),
    Mutant("exact", "a tribal path has the usual noise", "model/loss_distribution.py",
           "is_tribal=path.is_tribal", "is_tribal=False"),
    Mutant("exact", "losses are rounded down", "model/loss_distribution.py",
           "[below, below + 1]", "[below, below]"),
    Mutant("ledger", "the cap forgets what was spent", "store/ledger.py",
           "history.spent + charge.budget.rho > cap", "charge.budget.rho > cap"),
    Mutant("ledger", "the first cap stays in force", "store/ledger.py", "reversed(self.entries)", "self.entries"),
    Mutant("ledger", "a cap may be below what was spent", "store/ledger.py", "cap < history.spent", "cap < 0"),
    Mutant("ledger", "any charge pays for any key", "store/ledger.py", "if entry.key_id == key_id", ""),
    Mutant("ledger", "a revision can be used twice", "store/ledger.py",
           "entry.revision == charge.revision", "False"),
    Mutant("ledger", "the loser of a race overwrites", "store/ledger.py", "folder.create(", "folder.put("),
    Mutant("ledger", "an altered entry passes", "store/ledger.py", 'document["previous"] == previous', "True"),
    Mutant("ledger", "a gap ends the history", "store/ledger.py", "number > last_listed", "True"),
    Mutant("ledger", "a resumed run does not pay", "confidential/measure/run.py",
           "_check_resumed(request, binding, output)",
           "_check_resumed(request, binding, output); object.__setattr__(request, 'ledger', None)"),
    Mutant("ledger", "a paid key is destroyed on a refusal", "confidential/measure/key.py",
           "not has_drawn and not ledger.history().charge_of(binding.key_id)", "True"),
    Mutant("ledger", "an unpaid release is not in the total", "store/ledger_statement.py",
           "losses.append(earlier.loss)", "pass"),
    Mutant("counting", "equal rows count once", "confidential/ingest/decode.py", " * repeats[rows]", ""),
    Mutant("counting", "COUNT is ignored", "confidential/ingest/decode.py",
           "values.counts[value[rows]] * repeats[rows]", "repeats[rows]"),
    Mutant("counting", "an unknown code becomes the first", "confidential/ingest/decode.py",
           "faults[levels < 0]", "faults[levels < -1]"),
    Mutant("counting", "a row in an unlisted block is dropped", "confidential/ingest/checks.py",
           "(block < 0) & (kind < 0)", "block < -1"),
    Mutant("counting", "a table's last part is skipped", "confidential/ingest/count.py",
           "in table.splits()]", "in table.splits()[:-1] or table.splits()]"),
    Mutant("counting", "a short download is the whole file", "files/s3.py", "if len(data) == (", "if len(data) <= ("),
    Mutant("counting", "the spine shows who is inhabited", "confidential/measure/counting.py",
           "counted.units.any(1) | (product.units is None)", "counted.truth.sum(axis=1) > 0"),
    Mutant("counting", "true counts outlive a refusal", "confidential/measure/work.py",
           "destroy(work, keep_diagnostics=True)", "pass"),
    Mutant("counting", "an error's text is not withheld", "confidential/measure/work.py",
           "withholding(work)", "suppress()"),
    Mutant("counting", "public code can read the truth", "confidential/measure/truth.py",
           "_OnlyPublic(self.subfolder.uri, self.subfolder)", "self.subfolder"),
    Mutant("counting", "a column of counts is published", "confidential/measure/leaks.py",
           "_AGREEMENT = 0.75", "_AGREEMENT = 1"),
    Mutant("verifying", "the size of the noise is not tested", "public/release/verify.py",
           "noise_faults(samples))", "[])"),
    Mutant("verifying", "exact totals are not checked", "public/release/verify.py", "areas[first][wrong]", "areas[:0]"),
    Mutant("verifying", "the bounds are not checked", "public/release/verify.py", "geoids[breaches]", "geoids[:0]"),
    Mutant("verifying", "structural zeros are not checked", "public/release/verify.py",
           "possible_cells()[counts.indices].all()", "possible_cells().any()"),
    Mutant("verifying", "the seal is not checked", "public/release/verify.py",
           "refuse(release, _seal_faults(release))", ""),
    Mutant("verifying", "the spend is not added up", "public/release/verify_nmf.py",
           "spent == {budget.total} or", "True or"),
    Mutant("verifying", "a wrong variance passes", "public/release/verify_nmf.py", "rtol=1e-9", "rtol=1e9"),
    Mutant("verifying", "a charge for another plan passes", "public/release/manifest.py",
           " or charge.plan_sha256 != release.plan.digest", ""),
    Mutant("verifying", "production passes a test seed", "public/release/manifest.py",
           "if not release.plan.private:", "if False:"),
    Mutant("tables", "a table's copy outlives the counting", "confidential/ingest/pinning.py",
           "stack.callback(delete_spool, attempt)", "pass"),
    Mutant("tables", "every column is copied", "confidential/ingest/pinning.py",
           'None if name == "geography" else record_columns(product, name, table)', "None"),
    Mutant("tables", "a DataFrame's mark is ignored", "confidential/ingest/source.py",
           "if any(map(given.is_marked, names)):", "if False:"),
    Mutant("tables", "one record changes how another is read", "model/numbers.py",
           "if other in shown:\n        return AMBIGUOUS",
           "if other in shown:\n        return by_mark[other]"),
    Mutant("tables", "a household is accounted for as a person", "model/neighbours.py",
           "return product.noun", "return PERSON"),
    Mutant("tables", "a message names a partition", "confidential/ingest/diagnostics.py",
           r'r"\1.../"', r'r"\g<0>"'),
    Mutant("tables", "a special tabulation's plan may follow true counts", "public/publish/areas.py",
           "        vet(key.unit)", "        pass"),
    Mutant("estimating", "an unmeasured answer counts as zero", "public/estimate/by_query.py",
           "is_kept = members[met] == is_open", "is_kept = members[met] <= is_open"),
    Mutant("estimating", "a surely empty child adds its noise", "public/estimate/supports.py",
           "return open_types @ self.types.T", "return np.ones_like(open_types) @ self.types.T"),
    Mutant("estimating", "an exchange takes a record of any type", "public/estimate/exchanges.py",
           "np.unique(types, return_inverse=True)[1]", "0 * types"),
    Mutant("margins", "replicates share their noise", "public/release/replicating.py",
           '{manifest_sha256(release)} {number}"', '{manifest_sha256(release)}"'),
    Mutant("estimating", "the root's tables are left to drift", "public/estimate/family.py",
           "    elif tables is not None:", "    elif False:"),
    Mutant("estimating", "a draw takes rare groups from large children", "public/estimate/posterior.py",
           " + _share_keeping_nudges(sizes, odds, family.parent[j])", ""),
    Mutant("margins", "a stand-in ignores the leans that its family shows", "public/estimate/neighbourhoods.py",
           "misses = observed - rng", "misses = -rng"),
    Mutant("margins", "a stand-in has no lean that the noise hides", "public/estimate/neighbourhoods.py",
           "return trend + inferred + fresh + own", "return trend + inferred + own"),
    Mutant("margins", "bayes is tried on its own draws", "public/release/replicating.py",
           'keeps_exact_gls=estimator == "bayes"', "keeps_exact_gls=False"),
    Mutant("margins", "another release's replicates are taken", "store/replicates.py",
           "if manifest_sha256(release) == index.release_sha256:", "if True:"),
    Mutant("margins", "the given release is not rerun", "public/release/rerun.py",
           "if self.earlier is None:", "if True:"),
    Mutant("tuned", "a root above only tribal blocks spends the usual shares", "model/tree.py",
           "np.logical_and.reduceat(is_tribal, starts)", "np.logical_and.reduceat(is_tribal, starts) & (level > 0)"),
    Mutant("tuned", "tribal paths may have another root", "model/budget.py",
           "if (path.levels[0], path.queries[0]) != (self.level_shares[0], self.query_shares[0]):", "if False:"),
    Mutant("tuned", "the records choose which answers are measured", "confidential/noise/mechanism.py",
           "agreement.measured_answers(query, own_given)",
           "agreement.measured_answers(query, own_given.multiply(counts.sum(axis=1)[:, None] > 3).tocsr())"),
    Mutant("tuned", "geounits share the noise of their possible answers", "confidential/noise/sampler.py",
           "bits(0, ordinals[owners], blocks)", "bits(0, ordinals[owners * 0], blocks)"),
    Mutant("tuned", "the ledger takes it for another product", "store/ledger.py", "product.namesake", "product.name"),
    Mutant("detailed", "the records choose which answers are measured", "confidential/noise/mechanism.py",
           "agreement.measured_answers(query, own_given)",
           "agreement.measured_answers(query, own_given.multiply((counts != 0).sum(axis=1)[:, None] > 9).tocsr())"),
    Mutant("detailed", "large counts get no more exchanges than small ones", "public/estimate/division.py",
           "max(records_per_cell, _LEAST_SWEEPS)", "_LEAST_SWEEPS"),
    Mutant("detailed", "one child's answer stands for its group", "public/estimate/by_query.py",
           "measured.weights[start:stop].min(axis=0)", "measured.weights[start:stop].max(axis=0)"),
    Mutant("households", "a move costs what one household does", "model/sensitivity.py",
           "_HOUSEHOLDS_IN_A_MOVE = 2", "_HOUSEHOLDS_IN_A_MOVE = 1"),
    Mutant("households", "the cap keeps one too many", "confidential/ingest/join.py",
           "np.clip(cap - before,", "np.clip(cap + 1 - before,"),
    Mutant("households", "the cap keeps the first rows", "confidential/ingest/join.py",
           "np.lexsort((ranks, household))", "np.lexsort((household,))"),
    Mutant("households", "a special table ignores the join", "commands/special.py",
           "plan.product.budget.records_changed", "1"),
    Mutant("households", "a joined release costs a household nothing", "model/neighbours.py",
           " + _sum(joined) / _TWO_ROWS", ""),
    Mutant("households", "a repeated key is let through", "confidential/ingest/join.py",
           "[number] > 1", "[number] > 2"),
    Mutant("groups", "a group alone is given its twin's share too", "model/groups/shares.py",
           "alone_weights.append(weight)", "alone_weights.append(weight + 1)"),
    Mutant("groups", "the last trait alone is charged", "model/groups/shares.py", "load += max(", "load = max("),
    Mutant("groups", "the first stage is free", "model/groups/shares.py",
           "(1 - self.first_share) / max(", "Fraction(1) / max("),
    Mutant("groups", "each of two tables spends the whole", "model/groups/shares.py",
           " / max(self.tables_at_once, 1)", ""),
    Mutant("groups", "a rare group is published everywhere with its larger share", "model/groups/shares.py",
           "if level not in publishing or not level.shares", "if not level.shares"),
    Mutant("groups", "a repeated code counts twice", "model/groups/grouping.py",
           "hits.data = (~is_alone[hits.indices] |", "hits.data *= (~is_alone[hits.indices] |"),
    Mutant("groups", "the true total chooses the table", "confidential/measure/group_stages.py",
           "is_measured, first_totals)", "is_measured, truth.sum(axis=1).reshape(is_measured.shape))"),
    Mutant("groups", "empty groups are not measured", "confidential/measure/group_stages.py",
           "to_measure(product, level, context)",
           "to_measure(product, level, context) & (truth.sum(axis=1).reshape(-1, len(grouping)) > 0)"),
    Mutant("groups", "the two stages share their noise", "confidential/noise/mechanism.py",
           "draw_at(key, noise, level, number, ordinals, answers, starts).r",
           "draw_at(key, noise, level, 0, ordinals, answers, starts).r"),
    Mutant("groups", "shards share their noise", "confidential/measure/group_stages.py",
           "shard.first + areas", "areas"),
    Mutant("groups", "a twin that is dropped chooses a table", "model/groups/choices.py",
           "    details = np.minimum(details, context.above_details)\n",
           "    details[:, grouping.twins[1]] |= details[:, grouping.twins[0]] > 0\n"
           "    details = np.minimum(details, context.above_details)\n"),
    Mutant("groups", "an empty group's table is not in the stated chance", "model/groups/statement.py",
           "firsts >= allowance.least_for_table] = 1", "firsts >= allowance.least_for_table] *= 1"),
]
# fmt: on


def run_tests(names, changes):
    """Run these files of tests on a copy of the code, in which `changes` gives some files other text."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder) / "code", ignore=shutil.ignore_patterns(".*", "out", "dist"))
        for file, text in changes.items():
            (copy / "das" / file).write_text(text)
            if "@kernel" in text:  # or Numba would keep the right code inside the kernels of other files that call it
                for compiled in (copy / "das" / file).parent.glob("__pycache__/*.nb[ci]"):
                    compiled.unlink()
        command = [sys.executable, "-m", "pytest", "--exitfirst", "--quiet", "--tb=no", f"--basetemp={folder}/tests"]
        command += ["-m", "not spark", *(str(next(copy.glob(f"tests/**/test_{name}.py"))) for name in names)]
        return subprocess.run(
            command, cwd=copy, env=os.environ | {"PYTHONPATH": str(copy)}, capture_output=True, text=True, check=False
        )


def is_caught(mutant):
    """Whether the area's tests fail with the fault. Prints the first that does."""
    tests = run_tests(TESTS[mutant.area], {mutant.file: mutant.planted()})
    failures = [line.split(" - ")[0] for line in tests.stdout.splitlines() if line.startswith(("FAILED", "ERROR"))]
    caught = tests.returncode == TESTS_FAILED
    print(f"{'caught' if caught else 'MISSED'}  {mutant.area}: {mutant.name}", *failures[:1], sep="  ", flush=True)
    return caught


def main(words):
    chosen = [each for each in MUTANTS if not words or any(word in f"{each.area}: {each.name}" for word in words)]
    for mutant in chosen:  # so that one which no longer fits the code is found at once
        mutant.planted()
    with ThreadPoolExecutor(max_workers=2) as pool:
        control = pool.submit(run_tests, sorted({name for each in chosen for name in TESTS[each.area]}), {})
        caught = sum(pool.map(is_caught, chosen))
    if control.result().returncode != 0:
        return f"The tests fail with no fault planted, so these results mean nothing:\n{control.result().stdout}"
    print(f"The tests caught {caught} of {len(chosen)} faults.")
    return 0 if caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
