"""`spark-submit jobs/synth.py key=value ...` is `das synth` on the cluster that spark-submit names."""

import sys

from das.cli import main

if __name__ == "__main__":
    sys.exit(main(["synth", *sys.argv[1:]]))
