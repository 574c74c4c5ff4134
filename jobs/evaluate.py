"""`spark-submit jobs/evaluate.py key=value ...` is `das evaluate` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
