"""The sections of keys, such as `budget.*`. A command that words a key differently has a subclass of its section."""

from dataclasses import dataclass

from das.cli import values
from das.cli.declaring import key, required
from das.cli.values import Exact
from das.commands import defaults
from das.engine.choice import EngineChoice

# Folders


@dataclass
class Input:
    """`input.path`."""

    path: str = required("the folder with persons, units and geography")


@dataclass
class StudyInput(Input):
    """`input.*`, for a study whose findings may be shown if the input is public."""

    public: bool = key("true if the input is public or synthetic", False, read=values.flag)


@dataclass
class PublicInputs:
    """`input.*`, for the search."""

    path: tuple[str, ...] = key(
        "public input folders to search on, such as '[A,B]'",
        (),
        read=values.paths,
        may_be_list=True,
        otherwise="made-up data",
    )
    public: bool = key("true if they are public or synthetic", False, read=values.flag)


@dataclass
class AuditInput:
    """`input.path`, which an audit can do without."""

    path: str | None = key("for a reconstruction: the folder with persons, units and geography")


@dataclass
class Output:
    """`output.path`."""

    path: str = required("where to write")


@dataclass
class TableOutput(Output):
    """`output.path`, for one table."""

    path: str = required("a .csv file")


@dataclass
class OptionalOutput:
    """`output.path`, for a command that need not write."""

    path: str | None = key("where to write")


@dataclass
class CopyOutput(OptionalOutput):
    """`output.path`, for a second release from the same measurements."""

    path: str | None = key("where to write", otherwise="the release's own folder")


@dataclass
class ReviewOutput(OptionalOutput):
    """`output.path`, for a plan."""

    path: str | None = key("a folder for plan.json and plan.html, for a review board")


@dataclass
class ProductOutput(OptionalOutput):
    """`output.path`, for a product."""

    path: str | None = key("a .yaml file for the chosen product")


@dataclass
class Work:
    """`work.path`."""

    path: str | None = key(
        "the confidential folder for the run key and counts", otherwise="output.path + .work; required on S3"
    )


@dataclass
class FoundWork(Work):
    """`work.path`, for a run that has begun."""

    path: str | None = key("the run's confidential folder", otherwise="the one that the run recorded")


@dataclass
class Lock:
    """`lock.seconds`."""

    seconds: int = key("how long a dead run's lock on S3 lasts", defaults.LOCK_SECONDS, read=values.whole(2, 86_400))


@dataclass
class Source:
    """`source.*`: the files to import."""

    format: str = required("ppmf, mdf, cef, pl94, ipums1940 or bureau_nmf")
    path: str = required("a file, a folder or a zip; for bureau_nmf, a run's folder")
    units: str | None = key("the file of units, if it is not in source.path")
    geography: str | None = key("the list of blocks, such as the GRF-C", otherwise="the blocks that have a unit")
    infer_units: bool | None = key(
        "true to make up units from the persons; releases from that input are NOT PRIVATE", read=values.flag
    )
    states: tuple[str, ...] = key(
        "for bureau_nmf: FIPS codes, with commas between", (), read=values.texts, otherwise="all that are there"
    )
    totals: str | None = key("for bureau_nmf: a CSV of each STATE and its POP")


@dataclass
class Schedule:
    """`schedule.*`."""

    path: str = required("a YAML file that names the folders and the runs")
    delivery: str | None = key("DATASET/NAME", otherwise="the one marked complete last")


# The plan


@dataclass
class Spine:
    """`spine` and `spine.follow`."""

    name: str | None = key(
        "standard, optimized or bureau2020",
        read=values.choice(*defaults.SPINES),
        names_section=True,
        otherwise=f"the product's own, or {defaults.SPINE}",
    )
    follow: tuple[str, ...] = key(
        "more area columns for the optimized spine to follow, such as SLDL,SDUNI",
        (),
        read=values.columns,
        may_be_list=True,
    )


@dataclass
class Given:
    """`given.release`."""

    release: str | None = key("an earlier release to agree with: for pl94_units, the persons release")


@dataclass
class GivenReplicates:
    """`given.release` and `given.replicates`, for a release that agrees with an earlier one."""

    release: str | None = key("the earlier release that this one agrees with, so that margins take in its noise too")
    replicates: str | None = key("the replicates of that earlier release")


@dataclass
class Groups:
    """`groups.path`."""

    path: str | None = key("for ddhc_a and ddhc_b: the folder of code lists, in the Bureau's layout")


@dataclass
class SynthGroups(Groups):
    """`groups.path`, for made-up records."""

    path: str | None = key(
        "a folder of code lists, whose codes the records take", otherwise="a made-up one, in groups/"
    )


@dataclass
class Geography:
    """`geography.publish`."""

    publish: tuple[str, ...] | None = key(
        "the geography's further columns to keep, such as PLACE,SLDL, or none",
        read=values.published_columns,
        reads_blank=True,
        otherwise="all",
    )


@dataclass
class SynthGeography:
    """`geography.path`."""

    path: str | None = key("a table of the product's lowest areas, to fill", otherwise="areas that are made up too")


@dataclass
class Budget:
    """`budget.*`, in place of the product's own."""

    mechanism: str | None = key("discrete_gaussian or geometric", otherwise="the product's")
    rho: Exact | None = key("the discrete Gaussian's budget, as an exact number such as 0.5 or 1/3", read=values.exact)
    epsilon: Exact | None = key("the geometric mechanism's budget", read=values.exact)
    delta: Exact | None = key("the delta at which epsilon is reported", read=values.exact, otherwise="the product's")


@dataclass
class Delta:
    """`budget.delta`, where there is no product's to replace."""

    delta: Exact | None = key("the delta at which epsilon is reported", read=values.delta, otherwise="1e-10")


@dataclass
class TableBudget(Delta, Budget):
    """`budget.*`, for one table."""

    mechanism: str | None = key("discrete_gaussian or geometric", otherwise="that of the budget given")


@dataclass
class AuditBudget(TableBudget):
    """`budget.*`, for the noise that is audited."""

    epsilon: Exact | None = key(
        "or geometric noise at this epsilon", read=values.exact, otherwise=str(defaults.AUDIT_EPSILON)
    )


@dataclass
class Noise:
    """`noise.test_seed`."""

    test_seed: int | None = key(
        "an integer that makes the noise repeatable, and the release NOT PRIVATE", read=values.whole(-(2**63))
    )


@dataclass
class Approval:
    """`plan.digest`."""

    digest: str | None = key("the digest of the approved plan, from `das budget`; any other plan is refused")


@dataclass
class ReleaseApproval(Approval):
    """`plan.digest`, for a release that is made already."""

    digest: str | None = key("the digest of the approved plan; a release of any other fails")


# The ledger

_LEDGER_PATH = "the budget ledger's folder"
_DATASET_ID = "the population's name in the ledger; a corrected file keeps it"


@dataclass
class Ledger:
    """`ledger.path`."""

    path: str | None = key(_LEDGER_PATH)


@dataclass
class ChargedLedger(Ledger):
    """`ledger.*`, for a command that draws noise."""

    revision: str | None = key("a new name for a deliberate second draw for this product")


@dataclass
class KeptLedger:
    """`ledger.*`, for the command that keeps the ledger."""

    path: str = required(_LEDGER_PATH)
    cap_rho: Exact | None = key("the most that the dataset may ever spend", read=values.exact)
    enter: str | None = key("a release that was made or imported without this ledger, whose loss is to be added to it")


@dataclass
class Dataset:
    """`dataset.id`."""

    id: str | None = key(_DATASET_ID)


@dataclass
class KeptDataset:
    """`dataset.id`, for the command that keeps the ledger."""

    id: str | None = key(_DATASET_ID, otherwise="a list of the datasets")


# Questions


@dataclass
class Cells:
    """`cells.sum`."""

    sum: str | None = key("in place of query, a sum of cells: 'all', or such as 'votingage=2; cenrace=*Black*'")


@dataclass
class CellArithmetic(Cells):
    """`cells.*`, for differences and shares too."""

    minus: str | None = key("a sum to subtract from it")
    over: str | None = key("a sum to divide by")


@dataclass
class Definitions:
    """`definitions.path`."""

    path: str | None = key("a YAML file with named_tables of your own")


@dataclass
class Rules:
    """`rules.path`."""

    path: str | None = key("a YAML file with a `link` section", otherwise="the rules of the persons' product")


@dataclass
class Sample:
    """`sample.*`: the size of a public-use sample, and of its areas."""

    fraction: Exact = key(
        "the share of the households to draw", f"{float(defaults.SAMPLE_FRACTION)}", read=values.exact
    )
    least_population: int = key(
        "the fewest persons that any of its areas has", defaults.SAMPLE_POPULATION, read=values.whole(1)
    )


@dataclass
class Areas:
    """`areas.*`: areas that are not those of a geolevel."""

    column: str | None = key(
        "or as columns of the release's geography, or of areas.path, with commas between",
        otherwise="every plan in areas.path",
    )
    path: str | None = key("plans by block or by a larger area, as text, Parquet, DBF, a workbook or polygons")
    id: str | None = key("the column of areas.path that says where each row is", otherwise="found by its codes")
    within: str | None = key("the level within which the column's codes are unique, such as state for districts")


@dataclass
class Shapes:
    """`shapes.path`."""

    path: str | None = key("the blocks' shapes, for maps: a shapefile, GeoJSON or GeoParquet")


@dataclass
class StudyAreas(Areas):
    """`areas.*`, for a report on several kinds of area."""

    column: str | None = key(
        "area columns, with commas between",
        otherwise="every plan in areas.path, or else the usual ones",
    )


@dataclass
class SpecialAreas(Areas):
    """`areas.*`, of which one may be picked."""

    column: str | None = key("or as a column of the geography, or of areas.path")
    name: str | None = key("just this one area")


@dataclass
class Claim:
    """`check.count`."""

    count: int | None = key("an analyst's count, to compare with the noisy answer", read=values.whole())


# Studies


@dataclass
class Swap:
    """`swap.rate`."""

    rate: float = key("the share of households that are swapped", defaults.SWAP_RATE, read=values.share)


@dataclass
class Sweep:
    """`sweep.*`."""

    rho: tuple[Exact, ...] = key("the budgets to try, with commas between", (), read=values.exacts)
    epsilon: tuple[Exact, ...] = key("or these, with geometric noise", (), read=values.exacts)
    products: tuple[str, ...] = key(
        "allocations to compare: presets or YAML files", (), read=values.texts, otherwise="product"
    )
    estimators: tuple[str, ...] = key(
        "any of gls, bayes, topdown, block_by_block and swap", (), read=values.texts, otherwise="the product's"
    )
    repeats: int = key("draws at each budget", defaults.SWEEP_REPEATS, read=values.whole(1, 1000))
    geolevel: str | None = key("the areas to judge by: a geolevel or a usual area column", otherwise="the lowest level")
    table: str = key("the table to judge by", defaults.SWEEP_TABLE)
    metric: str = key("mae, rmse or mape", defaults.SWEEP_METRIC)
    target: float | None = key("find the smallest budget whose mean error is at most this", read=values.positive)
    steps: int = key("how often that search halves its interval", defaults.SWEEP_STEPS, read=values.whole(0, 20))


@dataclass
class Workload:
    """`workload.*`."""

    tables: dict[str, float] | None = key(
        "tables with any weights, such as 'P1,P2,total:4'", read=values.weights, otherwise="the product's, equally"
    )
    geolevels: dict[str, float] | None = key(
        "levels with any weights, such as 'tract:2,block'", read=values.weights, otherwise="all, equally"
    )
    areas: tuple[int, ...] = key(
        "the number of areas at each level", (), read=values.counts, otherwise="the United States'"
    )


@dataclass
class Target:
    """`target.*`."""

    product: str | None = key("the plan than which no table may be worse: a preset or a .yaml file")
    spine: str | None = key("that plan's spine", read=values.choice(*defaults.SPINES), otherwise="its own")
    estimator: str | None = key("that plan's estimator", otherwise="its own")
    errors: dict[str, float] | None = key(
        "errors to keep under, by kind of area and table, such as 'tract/total:2,block/P2:10'", read=values.weights
    )
    no_more_loss: bool = key(
        "true to spend no more than that plan at or below any level, or on any attribute", False, read=values.flag
    )


@dataclass
class Search:
    """`search.*`."""

    rounds: int = key("how many plans to simulate", defaults.SEARCH_ROUNDS, read=values.filled(values.whole(1, 100)))
    draws: int = key("how many draws of each", defaults.SEARCH_DRAWS, read=values.filled(values.whole(2, 1000)))
    least_shares: dict[str, float] | None = key(
        "shares of the budget to set aside for a level's tables, or for one, such as 'state:0.05,county/size:0.02'",
        read=values.weights,
    )


@dataclass
class Audit:
    """`audit.*`."""

    tests: tuple[str, ...] = key(
        "any of reconstruction, example and privacy_loss", (), read=values.texts, otherwise="all that the keys allow"
    )
    known: tuple[str, ...] = key("the attributes in the outside file", (), read=values.texts, otherwise="sex and age")
    secret: tuple[str, ...] = key(
        "the attributes that the attacker wants", (), read=values.texts, otherwise="race and Hispanic origin"
    )
    coverage: float = key("the share of persons in the outside file", defaults.AUDIT_COVERAGE, read=values.share)
    runs: int = key("runs of the noise on each input", defaults.AUDIT_RUNS, read=values.whole(100, 10**8))
    noise_scale: Exact = key(
        "multiplies the noise, to show that too little is caught", str(defaults.AUDIT_NOISE_SCALE), read=values.exact
    )


# Engines


@dataclass
class Local:
    """`local.workers`."""

    workers: int | None = key(
        "the processes that engine=local uses",
        read=values.whole(1, 1024),
        otherwise="one for each core",
        listed_last=True,
    )


@dataclass
class Spark:
    """`spark.*`."""

    master: str = key("ignored under spark-submit", EngineChoice.spark_master, listed_last=True)
    driver_memory: str = key("the JVM's heap in local mode", EngineChoice.spark_driver_memory, listed_last=True)


@dataclass
class RunSpark(Spark):
    """`spark.*`, for a command that divides the blocks into packs."""

    blocks_per_task: int | None = key(
        "the size of a unit of work; it changes no value",
        read=values.whole(1),
        otherwise="from the product, up to 15000",
        listed_last=True,
    )
