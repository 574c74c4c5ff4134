"""Every command and key, with its help. This module imports nothing heavy, so that `das --help` is instant."""

from dataclasses import dataclass

KEYS = {
    "input.path": "the folder with persons, units and geography",
    "output.path": "where to write",
    "release": "a release folder",
    "work.path": "the private folder for the run key and counts (default: output.path + .work; required on S3)",
    "product": "a preset, or a .yaml file of your own (default: pl94_persons)",
    "spine": "standard",
    "budget.mechanism": "discrete_gaussian or geometric (default: the product's)",
    "budget.rho": "the discrete Gaussian's budget, as an exact number such as 0.5 or 1/3",
    "budget.epsilon": "the geometric mechanism's budget",
    "budget.delta": "the delta at which epsilon is reported",
    "estimator": "topdown",
    "solver": "native (default) or gurobi",
    "noise.test_seed": "an integer that makes the noise repeatable, and the release NOT PRIVATE",
    "format": "text (default) or json",
    "scale": "1 is the size of the 2020 United States (default: 0.01)",
    "seed": "the same seed gives the same files (default: 1)",
    "states": "how many states (default: from 3 to 51, by scale)",
    "spark.master": "ignored under spark-submit (default: local[*])",
    "spark.driver_memory": "the JVM's heap in local mode (default: 3g)",
    "spark.blocks_per_task": "the size of a unit of work; it changes no value (default: from the product, up to 5000)",
}
_SPARK = ("spark.master", "spark.driver_memory")
_PLAN = ("product", "spine", "budget.mechanism", "budget.rho", "budget.epsilon", "budget.delta")
_RUN = (
    *("input.path", "output.path", "work.path", *_PLAN, "estimator", "solver", "noise.test_seed"),
    *(*_SPARK, "spark.blocks_per_task"),
)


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
        ("release", "output.path", "estimator", "solver", *_SPARK),
        "release=OUT",
    ),
    "verify": Command(
        "check a release against its digests, invariants and budget", ("release", *_SPARK), "release=OUT"
    ),
    "budget": Command("show every share and noise scale, rho and epsilon", (*_PLAN, "format"), "budget.rho=1/2"),
    "synth": Command(
        "write a made-up, census-shaped input",
        ("output.path", "scale", "seed", "states", *_SPARK),
        "output.path=IN scale=0.001",
    ),
}
