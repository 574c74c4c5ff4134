"""`spark-submit jobs/import.py key=value ...` is `das import` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["import", *sys.argv[1:]]))
