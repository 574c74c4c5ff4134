"""The whole job against a floor, and how it scales: `python -m benchmarks.job [SCALE [ESTIMATOR ...]]`.

An estimator runs `pl94_persons`. In place of one, `tuned` runs `pl94_persons_tuned` as it comes.

The floor is the time that pyarrow alone needs, on all the cores, to read the input, write and read back the same
NMF, and write the same microdata. The job's time is that of a fresh process, from its start to its end.
"""

import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks.common import PLACE, report
from benchmarks.watch import Watched, watch
from das.store.nmf import WRITE_OPTIONS

_USED = (*PLACE, "RTYPE", "GQTYPE_PL", "VOTING_AGE", "CENHISP", "CENRACE", "HH_STATUS")  # of the input's columns


def floor(source: Path, release: Path, scratch: Path) -> float:
    def coded(path: Path) -> Any:
        names = pq.read_schema(path).names
        used = [name for name in names if name in _USED or "GEOID" in names or path.parent.name == "microdata"]
        return pq.ParquetFile(path, read_dictionary=used).read(used, use_threads=False)

    def seconds_for(path: Path) -> float:
        """Only the reading of microdata, which the job does not have to do, is off the clock."""
        records = coded(path) if path.parent.name == "microdata" else None
        copy, started = scratch / f"{path.parent.name}-{path.name}", time.perf_counter()
        if records is not None:
            pq.write_table(records, copy, compression="zstd", store_schema=False)
        elif path.is_relative_to(source):
            coded(path)
        else:
            pq.write_table(pq.ParquetFile(path).read(use_threads=False), copy, **WRITE_OPTIONS)
        took = time.perf_counter() - started
        copy.unlink(missing_ok=True)
        return took

    files = [*source.glob("*/*.parquet"), *release.glob("nmf/*/*.parquet"), *release.glob("microdata/*.parquet")]
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        return sum(pool.map(seconds_for, files)) / cores


def row_of(scale: float, estimator: str, cores: int, run: Watched, least: float | None) -> dict[str, Any]:
    against = {"floor, s": least, "ratio": run.seconds / least} if least else {}
    memory = {f"{role}, MB": run.megabytes[role] for role in ("driver", "JVM", "worker", "all")}
    return {"scale": str(scale), "estimator": estimator, "cores": cores, "seconds": run.seconds, **memory, **against}


def main(scale: float, estimators: list[str], scaling: bool) -> None:
    cores, rows = len(os.sched_getaffinity(0)), []
    stages: dict[str, dict[str, float]] = {}
    plans = [(scale, estimator, cores) for estimator in estimators]
    plans += [(scale / 10, "gls", cores), (scale, "gls", 1)] if scaling else []
    with tempfile.TemporaryDirectory() as name:
        scratch, output = Path(name), Path(name, "out")
        for size in {0.0001, *(size for size, _, _ in plans)}:
            watch("synth", f"output.path={scratch}/{size}", f"scale={size}")
        # Compile the kernels, which happens once for each installation.
        watch("run", f"input.path={scratch}/0.0001", f"output.path={scratch}/first", "estimator=bayes")
        watch("run", f"input.path={scratch}/0.0001", f"output.path={scratch}/second", "product=pl94_persons_tuned")
        for size, estimator, used in plans:
            method = "product=pl94_persons_tuned" if estimator == "tuned" else f"estimator={estimator}"
            run = watch("run", f"input.path={scratch}/{size}", f"output.path={output}", method, cores=used)
            is_headline = (size, used) == (scale, cores)
            least = floor(scratch / str(size), output, scratch) if is_headline else None
            rows.append(row_of(size, estimator, used, run, least))
            stages |= {estimator: run.stages} if is_headline else {}
            size_on_disk = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
            checked = watch("verify", f"release={output}")
            print(f"{run.summary}\n{size_on_disk / 1e9:.1f} GB, verified again in {checked.seconds:.0f} s", flush=True)
            shutil.rmtree(output)
    report(f"job_{scale}", rows)
    titles = dict.fromkeys(title for found in stages.values() for title in found)
    report(
        f"stages_{scale}",
        [{"stage": title, **{e: found.get(title, 0.0) for e, found in stages.items()}} for title in titles],
    )


if __name__ == "__main__":
    chosen = sys.argv[2:]
    main(
        float(sys.argv[1]) if sys.argv[1:] else 0.01, chosen or ["tuned", "topdown", "gls", "bayes"], scaling=not chosen
    )
