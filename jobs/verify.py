"""`spark-submit jobs/verify.py key=value ...` is `das verify` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["verify", *sys.argv[1:]]))
