"""Spark's Python daemon, without two costs that each task would otherwise pay. Spark starts it on every executor.

Before a task, PySpark rereads the directory of each archive on the path, and after it, collects garbage among all
that has been imported. Together they take longer than a small task does.
"""

import importlib
import sys
from pathlib import Path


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

    importlib.import_module("das.engine.preload")
    manager()


if __name__ == "__main__":
    main()
