#!/bin/bash
# A bootstrap action: install a build on this node, with no use of the internet.
set -euo pipefail

if [ $# -ne 4 ]; then
    echo "usage: install.sh BUILD_URI FOLDER REGION GUROBI_LICENCE_URI|none" >&2
    exit 2
fi
build=$1 home=$2 region=$3 licence=$4

fail() {
    echo "das: $1" >&2
    exit 1
}

umask 022 # the driver runs as hadoop, and the executors as yarn
sudo install -d -o "$(id -un)" "$home"
cd "$home"
aws s3 cp --region "$region" --recursive --only-show-errors "$build/" .
sha256sum --check --quiet SHA256SUMS || fail "$build is incomplete or altered. Upload the whole build again."
[ "$(cat architecture)" = "$(uname -m)" ] ||
    fail "the build is for $(cat architecture), and this node is $(uname -m). Build with --architecture $(uname -m)."

command -v python3.11 > /dev/null || sudo dnf install --assumeyes --quiet python3.11
python3.11 -m venv environment
environment/bin/python -m pip install --quiet --disable-pip-version-check --no-index --no-deps wheels/*.whl
rm -r wheels

echo "$region" > region
install -d -m 1777 cache
chmod 755 python # S3 keeps no modes

if [ "$licence" != none ]; then
    aws s3 cp --region "$region" --only-show-errors "$licence" gurobi.lic ||
        fail "$licence could not be read. Upload the licence, or deploy with GurobiLicence=false."
    chmod 644 gurobi.lic
fi

# Better to fail here than in a run that has charged the ledger.
./python -c 'import das.confidential.measure.stages, das.public.release.finish' ||
    fail "das cannot be imported on this node. Build again from a clean checkout."
