"""Every command and key, with its help. This module imports nothing heavy, so that `das --help` is instant."""

from dataclasses import dataclass

KEYS = {
    "input.path": "the folder with persons, units and geography",
    "output.path": "where to write",
    "release": "a release folder",
    "work.path": "the private folder for the run key and counts (default: output.path + .work; required on S3)",
    "product": "a preset, or a .yaml file of your own (default: pl94_persons)",
    "spine": "standard (default), optimized or bureau2020",
    "spine.follow": "more area columns for the optimized spine to follow, such as SLDL,SDUNI",
    "given.release": "an earlier release to agree with: for pl94_units, the persons release",
    "geography.publish": "the geography's further columns to keep, such as PLACE,SLDL, or none (default: all)",
    "budget.mechanism": "discrete_gaussian or geometric (default: the product's)",
    "budget.rho": "the discrete Gaussian's budget, as an exact number such as 0.5 or 1/3",
    "budget.epsilon": "the geometric mechanism's budget",
    "budget.delta": "the delta at which epsilon is reported",
    "profile": "development (default), or production, which requires a ledger and plan.digest",
    "plan.digest": "the digest of the approved plan, from `das budget`; any other plan is refused",
    "verify profile": "production also fails a release that is not private, not charged or not of plan.digest",
    "verify plan.digest": "the digest of the approved plan; a release of any other fails",
    "budget release": "in place of the other keys: a release, for the figures on its own spine",
    "budget output.path": "a folder for plan.json and plan.html, for a review board",
    "ledger.path": "the budget ledger's folder",
    "dataset.id": "the population's name in the ledger; a corrected file keeps it",
    "ledger.cap_rho": "the most that the dataset may ever spend",
    "ledger.enter": "a release that was made or imported without this ledger, whose loss is to be added to it",
    "ledger.revision": "a new name for a deliberate second draw for this product",
    "lock.seconds": "how long a dead run's lock on S3 lasts (default: 120)",
    "schedule.path": "a YAML file that names the folders and the runs",
    "schedule.delivery": "DATASET/NAME (default: the one marked complete last)",
    "estimator": "gls (default), bayes or topdown",
    "solver": "native (default) or gurobi",
    "noise.test_seed": "an integer that makes the noise repeatable, and the release NOT PRIVATE",
    "query": "a table: total (default), detailed, or attributes and recodes joined by *",
    "cells.sum": "in place of query, a sum of cells: 'all', or such as 'votingage=2; cenrace=*Black*'",
    "cells.minus": "a sum to subtract from it",
    "cells.over": "a sum to divide by",
    "geolevel": "the areas, as a tabulation level such as tract",
    "areas.column": "or as a column of the release's geography, or of areas.path",
    "areas.path": "a block assignment file: CSV or Parquet, with GEOID and areas.column",
    "areas.within": "the level within which the column's codes are unique, such as state for districts",
    "format": "text (default) or json",
    "tabulate release": "a release, or a list such as '[PERSONS,UNITS]'",
    "tabulate query": "tables, with commas between: P1 to P5, H1, or attributes joined by * (default: the product's)",
    "tabulate geolevel": "the areas, as a tabulation level such as tract (default: every level)",
    "export release": "a release, or a list such as '[PERSONS,UNITS]'",
    "export format": "mdf_text, ppmf, pl94 (needs persons and units) or bureau_nmf",
    "source.format": "ppmf, mdf, cef, pl94, ipums1940 or bureau_nmf",
    "source.path": "a file, a folder or a zip; for bureau_nmf, a run's folder",
    "source.units": "the file of units, if it is not in source.path",
    "source.geography": "the list of blocks, such as the GRF-C (default: the blocks that have a unit)",
    "source.infer_units": "true to make up units from the persons; releases from that input are NOT PRIVATE",
    "source.states": "for bureau_nmf: FIPS codes, with commas between (default: all that are there)",
    "source.totals": "for bureau_nmf: a CSV of each STATE and its POP",
    "input.public": "true if the input is public or synthetic",
    "evaluate release": "a release or a baseline, or a list such as '[A,B]'",
    "evaluate areas.column": "area columns, with commas between (default: places, districts and other usual ones)",
    "method": "block_by_block or swap",
    "swap.rate": "the share of households that are swapped (default: 0.05)",
    "sweep.rho": "the budgets to try, with commas between",
    "sweep.epsilon": "or these, with geometric noise",
    "sweep.products": "allocations to compare: presets or YAML files (default: product)",
    "sweep.estimators": "any of gls, bayes, topdown, block_by_block and swap (default: the product's)",
    "sweep.repeats": "draws at each budget (default: 3)",
    "sweep.geolevel": "the areas to judge by: a geolevel or a usual area column (default: the lowest level)",
    "sweep.table": "the table to judge by (default: total)",
    "sweep.metric": "mae (default), rmse or mape",
    "sweep.target": "find the smallest budget whose mean error is at most this",
    "sweep.steps": "how often that search halves its interval (default: 4)",
    "sweep seed": "the first draw's test seed (default: 1)",
    "workload.tables": "tables with any weights, such as 'P1,P2,total:4' (default: the product's, equally)",
    "workload.geolevels": "levels with any weights, such as 'tract:2,block' (default: all, equally)",
    "workload.areas": "the number of areas at each level (default: the United States')",
    "strategy release": "or an earlier release, whose public spine gives exact errors",
    "strategy output.path": "a .yaml file for the chosen product",
    "audit.tests": "any of reconstruction, example and privacy_loss (default: all that the keys allow)",
    "audit release": "a release or a baseline, or a list such as '[A,B]'",
    "audit.known": "the attributes in the outside file (default: sex and age)",
    "audit.secret": "the attributes that the attacker wants (default: race and Hispanic origin)",
    "audit.coverage": "the share of persons in the outside file (default: 1)",
    "audit seed": "for the outside file, the linking and the swap (default: 1)",
    "audit.runs": "runs of the noise on each input (default: 1000000)",
    "audit.noise_scale": "multiplies the noise, to show that too little is caught (default: 1)",
    "audit budget.epsilon": "or geometric noise at this epsilon (default: 1)",
    "areas.name": "just this one area",
    "check.count": "an analyst's count, to compare with the noisy answer",
    "special-tab output.path": "a .csv file",
    "scale": "1 is the size of the 2020 United States (default: 0.01)",
    "seed": "the same seed gives the same files (default: 1)",
    "states": "how many states (default: from 3 to 51, by scale)",
    "engine": "spark, or local for this machine's cores with no Java (default: spark, if there is Java)",
    "local.workers": "the processes that engine=local uses (default: one for each core)",
    "spark.master": "ignored under spark-submit (default: local[*])",
    "spark.driver_memory": "the JVM's heap in local mode (default: 3g)",
    "spark.blocks_per_task": "the size of a unit of work; it changes no value (default: from the product, up to 5000)",
}
_SPARK = ("engine", "local.workers", "spark.master", "spark.driver_memory")
_BUDGET = ("budget.mechanism", "budget.rho", "budget.epsilon", "budget.delta")
_PLAN = ("product", "spine", "spine.follow", "given.release", *_BUDGET)
_LEDGER = ("ledger.path", "dataset.id")
_AREAS = ("geolevel", "areas.column", "areas.path", "areas.within")
_RUN = (
    *("input.path", "output.path", "work.path", *_PLAN, "geography.publish", "estimator", "solver", "noise.test_seed"),
    *("profile", "plan.digest", *_LEDGER, "ledger.revision", "lock.seconds", *_SPARK, "spark.blocks_per_task"),
)


def _keys_of(group: str) -> list[str]:
    return [key for key in KEYS if key.startswith(f"{group}.")]


@dataclass(frozen=True)
class Command:
    does: str
    keys: tuple[str, ...]
    example: str


COMMANDS = {
    "run": Command("measure, estimate and verify a release", _RUN, "input.path=IN output.path=OUT"),
    "check": Command("refuse whatever run would, without drawing noise", _RUN, "input.path=IN output.path=OUT"),
    "measure": Command("write and seal the noisy measurements", _RUN, "input.path=IN output.path=OUT"),
    "estimate": Command(
        "make the microdata from sealed measurements alone",
        ("release", "output.path", "estimator", "solver", "lock.seconds", *_SPARK),
        "release=OUT",
    ),
    "verify": Command(
        "check a release against its digests, invariants and budget",
        ("release", "profile", "plan.digest", *_LEDGER, *_SPARK),
        "release=OUT",
    ),
    "import": Command(
        "turn the field's files into an input folder, or the Bureau's measurements into sealed ones",
        (*_keys_of("source"), "output.path", *_LEDGER, *_SPARK),
        "source.format=pl94 source.path=ri2010.pl.zip output.path=IN",
    ),
    "tabulate": Command(
        "write the published tables, or any cross-tabulation",
        ("release", "output.path", "query", *_AREAS),
        "release='[PERSONS,UNITS]' geolevel=tract output.path=DIR",
    ),
    "export": Command(
        "write releases in one of the Bureau's layouts",
        ("release", "format", "output.path"),
        "release='[PERSONS,UNITS]' format=pl94 output.path=DIR",
    ),
    "query": Command(
        "estimate any table for any areas, without bias and with margins of error",
        ("release", "output.path", "query", "cells.sum", "cells.minus", "cells.over", *_AREAS),
        "release=OUT query=total areas.path=districts.csv areas.column=SLDL output.path=totals.csv",
    ),
    "budget": Command(
        "show every share and noise scale, rho and epsilon",
        (*_PLAN, "release", "format", "output.path"),
        "budget.rho=1/2",
    ),
    "evaluate": Command(
        "report how far releases are from the truth",
        ("input.path", "release", "output.path", "input.public", *_AREAS[1:], *_LEDGER, *_SPARK),
        "input.path=IN release=OUT output.path=DIR",
    ),
    "baseline": Command(
        "write an older method's microdata, for comparison only",
        ("method", "input.path", "output.path", "product", *_BUDGET, "swap.rate", "noise.test_seed", *_LEDGER, *_SPARK),
        "method=block_by_block input.path=IN output.path=DIR",
    ),
    "sweep": Command(
        "draw the frontier of privacy and accuracy, on public data",
        ("input.path", "input.public", "output.path", *_keys_of("sweep"), *_PLAN[:4], "swap.rate", "seed", *_SPARK),
        "input.path=IN input.public=true sweep.rho=0.1,0.5,2.56 sweep.target=8 output.path=DIR",
    ),
    "strategy": Command(
        "choose the queries and shares that best serve some tables",
        (*_keys_of("workload"), "release", "output.path", "product", *_BUDGET, "format", *_SPARK),
        "workload.tables=P1,P2,P3,P4,P5 output.path=plan.yaml",
    ),
    "audit": Command(
        "attack your own release, and test the noise",
        (
            *_keys_of("audit"),
            "input.path",
            "release",
            "output.path",
            "swap.rate",
            "seed",
            *_BUDGET,
            "noise.test_seed",
            *_LEDGER,
            *_SPARK,
        ),
        "input.path=IN release=OUT output.path=DIR",
    ),
    "special-tab": Command(
        "make one more table, or check a count, with fresh noise that the ledger pays for",
        (
            "input.path",
            "output.path",
            "work.path",
            "product",
            "query",
            "cells.sum",
            *_AREAS,
            "areas.name",
            "check.count",
            *_BUDGET,
            *_LEDGER,
            "ledger.revision",
            "noise.test_seed",
            "lock.seconds",
            *_SPARK,
        ),
        "input.path=IN query=hispanic geolevel=county budget.rho=0.01 ledger.path=L dataset.id=ID output.path=t.csv",
    ),
    "ledger": Command(
        "set a dataset's cap, enter a release's loss, or show what has been spent",
        (*_LEDGER, "ledger.cap_rho", "ledger.enter", "budget.delta", "format"),
        "ledger.path=LEDGER dataset.id=census2020 ledger.cap_rho=2.7",
    ),
    "scheduled": Command(
        "run a schedule's products, in order, on the newest complete input",
        ("schedule.path", "schedule.delivery", *_SPARK),
        "schedule.path=schedule.yaml",
    ),
    "synth": Command(
        "write a made-up, census-shaped input",
        ("output.path", "scale", "seed", "states", *_SPARK),
        "output.path=IN scale=0.001",
    ),
}
