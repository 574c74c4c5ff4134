#!/bin/sh
# A bootstrap action: power this node off 90 minutes after a run of $1 hours would have ended, and so end the cluster.
# A stopped execution never terminates its cluster, and EMR's idle timeout reports to a public endpoint, to which
# these nodes have no route.
set -eu
sudo shutdown --poweroff "+$(awk -v hours="$1" 'BEGIN { print int(hours * 60) + 90 }')"
