"""Running tasks in this process, where they take no time to start. As a script, this is `das` run that way."""

import sys

from das.cli import main
from das.spark import Cluster


def map_here(cluster, title, task, items, on_driver=False):
    return [task(item) for item in items]


def regroup_here(cluster, title, emit, items, gather, keys):
    groups = {}
    for item in items:
        for key, piece in emit(item):
            groups.setdefault(key, []).append(piece)
    return [gather(key, pieces) for key, pieces in groups.items()]


if __name__ == "__main__":
    Cluster.map, Cluster.regroup = map_here, regroup_here
    sys.exit(main(sys.argv[1:]))
