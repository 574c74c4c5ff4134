"""`spark-submit jobs/measure.py key=value ...` is `das measure` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["measure", *sys.argv[1:]]))
