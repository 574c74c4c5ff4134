"""Spark's Python daemon, without the costs that each task would otherwise pay. Spark starts it on every executor.

Before a task, PySpark waits on its socket to the JVM, and rereads the directory of each archive on the path. After it,
it collects garbage among all that has been imported. Together they take longer than a small task does.
"""

import importlib
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path


def _is_redundant(entry: str) -> bool:
    """A jar holds no Python, and the zips inside this Python's own PySpark repeat the packages around them."""
    packages = Path(entry, "../../../..").resolve()
    is_ours = (packages / "pyspark/worker.py").exists() and packages in {Path(other).resolve() for other in sys.path}
    return entry.endswith(".jar") or (entry.endswith(".zip") and is_ours)


def _without_delay(serve: Callable[[socket.socket, bool], int], connection: socket.socket, authenticated: bool) -> int:
    """Serve one task. The JVM sends its end only once the rest is acknowledged, which Linux puts off for 40 ms."""
    if sys.platform == "linux" and connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    return serve(connection, authenticated)


def main() -> None:
    """Import what tasks need, and then hand over to PySpark's own daemon."""
    for entry in list(filter(_is_redundant, sys.path)):
        sys.path.remove(entry)
        sys.path_importer_cache.pop(entry, None)
    from pyspark import daemon

    daemon.worker = partial(_without_delay, daemon.worker)
    importlib.import_module("das.engine.preload")
    daemon.manager()


if __name__ == "__main__":
    main()
