"""All four releases of a made-up state of a million persons, on one ledger."""

import tempfile

from benchmarks.common import report
from benchmarks.watch import watch

GIVEN = {
    "pl94_persons": None,
    "pl94_units": "pl94_persons",
    "dhc_persons": "pl94_persons",
    "dhc_households": "pl94_units",
}


def main() -> None:
    rows: list[dict[str, object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        account = f"ledger.path={scratch}/ledger", "dataset.id=state"
        print(watch("synth", f"output.path={scratch}/in", "scale=0.00305", "states=1").summary)
        watch("ledger", *account, "ledger.cap_rho=15.3")
        watch("run", f"input.path={scratch}/in", f"output.path={scratch}/first")  # compiles the kernels
        seconds = []
        for product, given in GIVEN.items():
            keys = [f"product={product}", *([f"given.release={scratch}/{given}"] if given else []), *account]
            run = watch("run", f"input.path={scratch}/in", f"output.path={scratch}/{product}", *keys)
            watch("verify", f"release={scratch}/{product}", *account)
            print(run.stages, run.summary, sep="\n", flush=True)
            seconds.append(run.seconds)
            figures = {"seconds": run.seconds, "times pl94_persons": run.seconds / seconds[0]}
            rows.append({"product": product, **figures, "all processes, MB": run.megabytes["all"]})
    report("dhc", rows)


if __name__ == "__main__":
    main()
