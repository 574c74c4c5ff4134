"""`spark-submit jobs/audit.py key=value ...` is `das audit` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["audit", *sys.argv[1:]]))
