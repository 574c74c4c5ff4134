"""`spark-submit jobs/run.py key=value ...` is `das run` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
