"""Every command and its keys: a Hydra structured config for each, whose docstring is its line in the help."""

from dataclasses import dataclass

from das.cli import sections, values
from das.cli.declaring import key, required, section
from das.cli.values import Exact
from das.commands import defaults
from das.engine.choice import ENGINES

_PROFILES = values.choice("development", "production")
_SEED = values.filled(values.whole())
_DEFAULT_PROFILE = "development"
_A_RELEASE = "a release folder"
_RELEASES = "a release, or a list such as '[PERSONS,UNITS]'"
_SUBJECTS = "a release or a baseline, or a list such as '[A,B]'"
_GEOLEVEL = "the areas, as a tabulation level such as tract"

# Keys that several commands take


@dataclass
class WithEngine:
    """Where the tasks run."""

    engine: str | None = key(
        "spark, or local for this machine's cores with no Java",
        read=values.choice(*ENGINES),
        otherwise="spark, if there is Java",
        listed_last=True,
    )
    local: sections.Local = section(sections.Local)
    spark: sections.Spark = section(sections.Spark)


@dataclass
class WithIdleEngine:
    """`engine`, for a command that does not need one, so that a script can give it to every command."""

    engine: str | None = key(
        "spark or local; it makes no difference to this command", read=values.choice(*ENGINES), listed_last=True
    )


@dataclass
class WithProduct:
    """What is published."""

    product: str = key("a preset, or a .yaml file of your own", defaults.PRODUCT)


@dataclass
class WithSpine(WithProduct):
    """All of a plan but its budget."""

    spine: sections.Spine = section(sections.Spine)
    given: sections.Given = section(sections.Given)


@dataclass
class WithPlan(WithSpine):
    """All of a plan."""

    budget: sections.Budget = section(sections.Budget)


@dataclass
class WithGroups:
    """The lists that complete the plan of a product of groups."""

    groups: sections.Groups = section(sections.Groups)


@dataclass
class WithMethod:
    """How the microdata are estimated."""

    estimator: str | None = key(
        "gls, bayes or topdown",
        otherwise="the product's own, or gls; topdown for dhc and demo2010; bayes for units after a tuned plan",
    )
    solver: str | None = key("native or gurobi", otherwise="native")


@dataclass
class WithLedger:
    """The ledger that is told of the command."""

    ledger: sections.Ledger = section(sections.Ledger)
    dataset: sections.Dataset = section(sections.Dataset)


@dataclass
class WithAreas:
    """The areas of a table."""

    geolevel: str | None = key(_GEOLEVEL)
    areas: sections.Areas = section(sections.Areas)


@dataclass
class WithQuery(WithAreas):
    """One table, and its areas."""

    query: str | None = key("a table: total, detailed, or attributes and recodes joined by *", otherwise="total")


@dataclass
class WithFormat:
    """How the result is printed."""

    format: str | None = key("text or json", read=values.choice("text", "json"), otherwise="text")


# The commands


@dataclass
class RunKeys(WithEngine, WithLedger, WithMethod, WithGroups, WithPlan):
    """Measure, estimate and verify a release."""

    input: sections.Input = section(sections.Input)
    output: sections.Output = section(sections.Output)
    ledger: sections.ChargedLedger = section(sections.ChargedLedger)
    profile: str = key(
        "development, or production, which requires a ledger and plan.digest", _DEFAULT_PROFILE, read=_PROFILES
    )
    plan: sections.Approval = section(sections.Approval)
    geography: sections.Geography = section(sections.Geography)
    noise: sections.Noise = section(sections.Noise)
    work: sections.Work = section(sections.Work)
    lock: sections.Lock = section(sections.Lock)
    spark: sections.RunSpark = section(sections.RunSpark)


@dataclass
class CheckKeys(RunKeys):
    """Refuse whatever run would, without drawing noise."""


@dataclass
class MeasureKeys(RunKeys):
    """Write and seal the noisy measurements."""


@dataclass
class EstimateKeys(WithEngine, WithMethod):
    """Make the microdata from sealed measurements alone."""

    release: str = required(_A_RELEASE, may_be_list=True)
    output: sections.CopyOutput = section(sections.CopyOutput)
    lock: sections.Lock = section(sections.Lock)


@dataclass
class VerifyKeys(WithEngine, WithLedger):
    """Check a release against its digests, invariants and budget."""

    release: str = required(_A_RELEASE, may_be_list=True)
    profile: str = key(
        "production also fails a release that is not private, not charged or not of plan.digest",
        _DEFAULT_PROFILE,
        read=_PROFILES,
    )
    plan: sections.ReleaseApproval = section(sections.ReleaseApproval)


@dataclass
class StatusKeys(WithIdleEngine, WithFormat):
    """Say how far a run got, what it cost, what confidential files it left, and how to go on."""

    release: str = required("the run's output.path", may_be_list=True)
    work: sections.FoundWork = section(sections.FoundWork)


@dataclass
class ImportKeys(WithEngine, WithLedger):
    """Turn the field's files into an input folder, or the Bureau's measurements into sealed ones."""

    source: sections.Source = section(sections.Source)
    output: sections.Output = section(sections.Output)


@dataclass
class TabulateKeys(WithIdleEngine, WithAreas):
    """Write the published tables, or any cross-tabulation."""

    release: tuple[str, ...] = required(_RELEASES, read=values.paths, may_be_list=True)
    output: sections.Output = section(sections.Output)
    query: tuple[str, ...] = key(
        "tables, with commas between: names such as P1, P12 or dhc.P1; all that begin alike, as 'P12*' or 'dhc.*'; "
        "or attributes joined by *",
        (),
        read=values.texts,
        otherwise="the product's, or those of definitions.path",
    )
    definitions: sections.Definitions = section(sections.Definitions)
    geolevel: str | None = key(_GEOLEVEL, otherwise="every level")
    group: tuple[str, ...] = key(
        "of a release of groups: their codes, or patterns for their names such as 'Navajo*'",
        (),
        read=values.texts,
        otherwise="all",
    )
    cells: sections.CellArithmetic = section(sections.CellArithmetic)
    shapes: sections.Shapes = section(sections.Shapes)
    replicates: tuple[str, ...] = key(
        "for 90% intervals: the output of `das replicate`, one for each release",
        (),
        read=values.paths,
        may_be_list=True,
    )


@dataclass
class ReplicateKeys(WithEngine):
    """Rerun a release on simulated counts, for margins of error. It reads nothing confidential, and spends nothing."""

    release: str = required(_A_RELEASE, may_be_list=True)
    output: sections.Output = section(sections.Output)
    count: int = key(
        "how many replicates: more give steadier and narrower margins",
        defaults.REPLICATES,
        read=values.whole(defaults.LEAST_REPLICATES, defaults.MOST_REPLICATES),
    )
    given: sections.GivenReplicates = section(sections.GivenReplicates)
    lock: sections.Lock = section(sections.Lock)


@dataclass
class LinkKeys(WithEngine):
    """Make whole households in every block, from published releases. It spends nothing."""

    release: tuple[str, ...] = required(
        "a list of the persons' release, the households', and any further ones as evidence",
        read=values.paths,
        may_be_list=True,
    )
    output: sections.Output = section(sections.Output)
    rules: sections.Rules = section(sections.Rules)
    lock: sections.Lock = section(sections.Lock)


@dataclass
class SampleKeys(WithIdleEngine):
    """Draw a public-use sample of whole households from a linked release."""

    release: str = required("a linked release", may_be_list=True)
    output: sections.Output = section(sections.Output)
    sample: sections.Sample = section(sections.Sample)
    seed: int = key("the same seed gives the same sample", defaults.SEED, read=_SEED)


@dataclass
class ExportKeys(WithIdleEngine):
    """Write releases in one of the Bureau's layouts."""

    format: str = required("mdf_text, ppmf, pl94 (needs persons and units), bureau_nmf or ddhc")
    release: tuple[str, ...] = required(_RELEASES, read=values.paths, may_be_list=True)
    output: sections.Output = section(sections.Output)


@dataclass
class QueryKeys(WithIdleEngine, WithQuery):
    """Estimate any table for any areas, without bias and with margins of error."""

    release: tuple[str, ...] = required(
        "a release folder; for an average, a list with its denominator's release second",
        read=values.paths,
        may_be_list=True,
    )
    output: sections.Output = section(sections.Output)
    query: str | None = key(
        "a table: total, a name such as P1 or P12, or attributes and recodes joined by *", otherwise="total"
    )
    definitions: sections.Definitions = section(sections.Definitions)
    cells: sections.CellArithmetic = section(sections.CellArithmetic)
    shapes: sections.Shapes = section(sections.Shapes)


@dataclass
class BudgetKeys(WithEngine, WithFormat, WithGroups, WithPlan):
    """Show every share and noise scale, rho and epsilon."""

    release: str | None = key(
        "in place of the other keys: a release, for the figures on its own spine", may_be_list=True
    )
    output: sections.ReviewOutput = section(sections.ReviewOutput)


@dataclass
class EvaluateKeys(WithEngine, WithLedger):
    """Report how far releases are from the truth."""

    input: sections.StudyInput = section(sections.StudyInput)
    release: tuple[str, ...] = required(_SUBJECTS, read=values.paths, may_be_list=True)
    output: sections.Output = section(sections.Output)
    areas: sections.StudyAreas = section(sections.StudyAreas)
    shapes: sections.Shapes = section(sections.Shapes)


@dataclass
class BaselineKeys(WithEngine, WithLedger, WithProduct):
    """Write an older method's microdata, for comparison only."""

    method: str = required("block_by_block or swap")
    input: sections.Input = section(sections.Input)
    output: sections.Output = section(sections.Output)
    budget: sections.Budget = section(sections.Budget)
    swap: sections.Swap = section(sections.Swap)
    noise: sections.Noise = section(sections.Noise)


@dataclass
class SweepKeys(WithEngine, WithSpine):
    """Draw the frontier of privacy and accuracy, on public data."""

    input: sections.StudyInput = section(sections.StudyInput)
    output: sections.Output = section(sections.Output)
    sweep: sections.Sweep = section(sections.Sweep)
    swap: sections.Swap = section(sections.Swap)
    seed: int = key("the first draw's test seed", defaults.SEED, read=_SEED)


@dataclass
class StrategyKeys(WithEngine, WithFormat, WithPlan):
    """Choose the queries and shares that best serve some tables, or the least budget that meets a target."""

    workload: sections.Workload = section(sections.Workload)
    release: str | None = key(
        "or an earlier release, for exact errors on its spine; a search fills its geography with made-up records",
        may_be_list=True,
    )
    output: sections.ProductOutput = section(sections.ProductOutput)
    target: sections.Target = section(sections.Target)
    estimator: str | None = key("the one that the plan is for", otherwise="the product's")
    input: sections.PublicInputs = section(sections.PublicInputs)
    geography: sections.SynthGeography = section(sections.SynthGeography)
    scale: Exact | None = key(
        "of a made-up United States to search on", read=values.exact, otherwise=f"{float(defaults.SEARCH_SCALE)}"
    )
    records: int | None = key("or how many made-up records, for any other product", read=values.whole(1))
    areas: sections.StudyAreas = section(sections.StudyAreas)
    search: sections.Search = section(sections.Search)
    seed: int = key("for the made-up data and the simulations", defaults.SEED, read=_SEED)


@dataclass
class AuditKeys(WithEngine, WithLedger):
    """Attack your own release, and test the noise."""

    audit: sections.Audit = section(sections.Audit)
    input: sections.AuditInput = section(sections.AuditInput)
    release: tuple[str, ...] = key(_SUBJECTS, (), read=values.paths, may_be_list=True)
    output: sections.OptionalOutput = section(sections.OptionalOutput)
    swap: sections.Swap = section(sections.Swap)
    seed: int = key("for the outside file, the linking and the swap", defaults.SEED, read=_SEED)
    budget: sections.AuditBudget = section(sections.AuditBudget)
    noise: sections.Noise = section(sections.Noise)


@dataclass
class SpecialTabKeys(WithEngine, WithLedger, WithQuery, WithProduct):
    """Make one more table, or check a count, with fresh noise that the ledger pays for."""

    input: sections.Input = section(sections.Input)
    output: sections.TableOutput = section(sections.TableOutput)
    areas: sections.SpecialAreas = section(sections.SpecialAreas)
    ledger: sections.ChargedLedger = section(sections.ChargedLedger)
    cells: sections.Cells = section(sections.Cells)
    check: sections.Claim = section(sections.Claim)
    budget: sections.TableBudget = section(sections.TableBudget)
    noise: sections.Noise = section(sections.Noise)
    work: sections.Work = section(sections.Work)
    lock: sections.Lock = section(sections.Lock)


@dataclass
class LedgerKeys(WithFormat):
    """Set a dataset's cap, enter a release's loss, or show the datasets and what they have spent."""

    ledger: sections.KeptLedger = section(sections.KeptLedger)
    dataset: sections.KeptDataset = section(sections.KeptDataset)
    budget: sections.Delta = section(sections.Delta)


@dataclass
class ScheduledKeys(WithEngine):
    """Run a schedule's products, in order, on the newest complete input."""

    schedule: sections.Schedule = section(sections.Schedule)


@dataclass
class SynthKeys(WithEngine, WithProduct):
    """Write a made-up input for a product."""

    output: sections.Output = section(sections.Output)
    geography: sections.SynthGeography = section(sections.SynthGeography)
    groups: sections.SynthGroups = section(sections.SynthGroups)
    records: int | None = key(
        "about how many, with geography.path or a product of your own",
        read=values.whole(1, 700_000_000),
        otherwise=f"{defaults.SYNTH_RECORDS_IN_BLOCK} for each row of geography.path, or {defaults.SYNTH_RECORDS}",
    )
    scale: Exact | None = key(
        "or the size of a made-up United States, where 1 is that of 2020",
        read=values.exact,
        otherwise=f"{float(defaults.SYNTH_SCALE):g}",
    )
    seed: int = key("the same seed gives the same files", defaults.SEED, read=_SEED)
    states: int | None = key("how many states it has", read=values.whole(1, 51), otherwise="from 3 to 51, by scale")


@dataclass(frozen=True)
class Command:
    """One command of the command line."""

    name: str
    config: type
    handler: str  # the function that parses, calls and prints, as `pkgutil.resolve_name` takes it
    example: str
    needs_workers: bool = False  # however small its input is

    @property
    def does(self) -> str:
        """Its line in the help."""
        sentence = self.config.__doc__ or ""
        return sentence[:1].lower() + sentence[1:].removesuffix(".")


_COMMANDS = (
    Command("run", RunKeys, "das.cli.releasing:run", example="input.path=IN output.path=OUT", needs_workers=True),
    Command("check", CheckKeys, "das.cli.releasing:check", example="input.path=IN output.path=OUT", needs_workers=True),
    Command(
        "measure", MeasureKeys, "das.cli.releasing:measure", example="input.path=IN output.path=OUT", needs_workers=True
    ),
    Command("estimate", EstimateKeys, "das.cli.releasing:estimate", example="release=OUT", needs_workers=True),
    Command("verify", VerifyKeys, "das.cli.releasing:verify", example="release=OUT"),
    Command("status", StatusKeys, "das.cli.status:status", example="release=OUT"),
    Command(
        "import",
        ImportKeys,
        "das.cli.inputs:import_",
        example="source.format=pl94 source.path=ri2010.pl.zip output.path=IN",
    ),
    Command(
        "tabulate",
        TabulateKeys,
        "das.cli.publishing:tabulate",
        example="release='[PERSONS,UNITS]' geolevel=tract output.path=DIR",
    ),
    Command(
        "replicate",
        ReplicateKeys,
        "das.cli.publishing:replicate",
        example="release=OUT output.path=REPLICATES",
        needs_workers=True,
    ),
    Command(
        "link",
        LinkKeys,
        "das.cli.linking:link",
        example="release='[PERSONS,HOUSEHOLDS]' output.path=LINKED",
        needs_workers=True,
    ),
    Command("sample", SampleKeys, "das.cli.linking:sample", example="release=LINKED output.path=DIR"),
    Command(
        "export",
        ExportKeys,
        "das.cli.publishing:export",
        example="release='[PERSONS,UNITS]' format=pl94 output.path=DIR",
    ),
    Command(
        "query",
        QueryKeys,
        "das.cli.publishing:query",
        example="release=OUT query=total areas.path=districts.csv areas.column=SLDL output.path=totals.csv",
    ),
    Command("budget", BudgetKeys, "das.cli.planning:budget", example="budget.rho=1/2"),
    Command(
        "evaluate", EvaluateKeys, "das.cli.comparing:evaluate", example="input.path=IN release=OUT output.path=DIR"
    ),
    Command(
        "baseline",
        BaselineKeys,
        "das.cli.comparing:baseline",
        example="method=block_by_block input.path=IN output.path=DIR",
    ),
    Command(
        "sweep",
        SweepKeys,
        "das.cli.sweeping:sweep",
        example="input.path=IN input.public=true sweep.rho=0.1,0.5,2.56 sweep.target=8 output.path=DIR",
    ),
    Command(
        "strategy",
        StrategyKeys,
        "das.cli.strategy:strategy",
        example="product=mine.yaml target.product=mine.yaml geography.path=areas.csv output.path=plan.yaml",
    ),
    Command("audit", AuditKeys, "das.cli.auditing:audit", example="input.path=IN release=OUT output.path=DIR"),
    Command(
        "special-tab",
        SpecialTabKeys,
        "das.cli.special:special_tab",
        example="input.path=IN query=hispanic geolevel=county budget.rho=0.01 ledger.path=L dataset.id=ID "
        "output.path=t.csv",
    ),
    Command(
        "ledger",
        LedgerKeys,
        "das.cli.planning:ledger",
        example="ledger.path=LEDGER dataset.id=census2020 ledger.cap_rho=2.7",
    ),
    Command("scheduled", ScheduledKeys, "das.cli.schedule:scheduled", example="schedule.path=schedule.yaml"),
    Command("synth", SynthKeys, "das.cli.inputs:synth", example="output.path=IN scale=0.001"),
)
COMMANDS = {command.name: command for command in _COMMANDS}


def command_of(config: type) -> Command:
    """Give the command whose keys these are."""
    return next(command for command in _COMMANDS if command.config is config)
