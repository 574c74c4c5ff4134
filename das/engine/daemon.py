"""Spark's Python daemon, without two costs that each task would otherwise pay. Spark starts it on every executor.

Before a task, PySpark rereads the directory of each archive on the path, and after it, collects garbage among all
that has been imported. Together they take longer than a small task does.
"""

import contextlib
import gc
import importlib
import sys
from pathlib import Path

_TASK_MODULES = ("das.confidential.measure.stages", "das.public.release.finish")


def _is_redundant(entry: str) -> bool:
    """A jar holds no Python, and the zips inside this Python's own PySpark repeat the packages around them."""
    packages = Path(entry, "../../../..").resolve()
    is_ours = (packages / "pyspark/worker.py").exists() and packages in {Path(other).resolve() for other in sys.path}
    return entry.endswith(".jar") or (entry.endswith(".zip") and is_ours)


def main() -> None:
    """Import what tasks need, and then hand over to PySpark's own daemon."""
    for entry in list(filter(_is_redundant, sys.path)):
        sys.path.remove(entry)
        sys.path_importer_cache.pop(entry, None)
    from pyspark.daemon import manager

    for module in _TASK_MODULES:  # once here, and not in every worker
        importlib.import_module(module)
    with contextlib.suppress(ImportError):  # pyarrow loads pandas on first use, wherever it is installed
        importlib.import_module("pandas")
    gc.freeze()
    manager()


if __name__ == "__main__":
    main()
