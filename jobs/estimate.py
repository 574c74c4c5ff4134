"""`spark-submit jobs/estimate.py key=value ...` is `das estimate` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["estimate", *sys.argv[1:]]))
