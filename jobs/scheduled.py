"""`spark-submit jobs/scheduled.py key=value ...` is `das scheduled` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["scheduled", *sys.argv[1:]]))
