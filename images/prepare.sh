#!/bin/sh
# The image's one build step: installs $PACKAGES, and prepares what a read-only root cannot do later.
set -eu
export DEBIAN_FRONTEND=noninteractive

set -- /tmp/covey/*.deb
if [ -e "$1" ]; then
    apt-get install --yes --no-install-recommends "$@"
elif [ -n "${PACKAGES:-}" ]; then
    apt-get update
    # shellcheck disable=SC2086
    apt-get install --yes --no-install-recommends $PACKAGES
    rm -rf /var/lib/apt/lists/*
fi

# A mounted checkout may belong to another uid than the sandbox's.
git config --system --add safe.directory '*'
mkdir -p /home/agent /run/covey
rm -rf /tmp/covey
