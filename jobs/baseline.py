"""`spark-submit jobs/baseline.py key=value ...` is `das baseline` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["baseline", *sys.argv[1:]]))
