#!/bin/sh
# The image's one build step: installs $PACKAGES, and prepares what a read-only root cannot do later.
set -eu
export DEBIAN_FRONTEND=noninteractive

set -- /usr/local/covey-build/*.deb
if [ -e "$1" ]; then
    apt-get install --yes --no-install-recommends "$@"
elif [ -n "${PACKAGES:-}" ]; then
    set --
    [ ! -s /usr/local/covey-build/ca.pem ] || set -- -o Acquire::https::CaInfo=/usr/local/covey-build/ca.pem
    apt-get "$@" update
    # shellcheck disable=SC2086
    apt-get "$@" install --yes --no-install-recommends $PACKAGES
    rm -rf /var/lib/apt/lists/*
fi

if [ -e /usr/share/i18n/locales/en_US ] && ! locale -a | grep -qi '^en_US.utf'; then
    localedef -i en_US -f UTF-8 en_US.UTF-8
fi

# A mounted checkout may belong to another uid than the sandbox's.
git config --system --replace-all safe.directory '*'
git config --system --replace-all include.path /run/covey/files/gitconfig '^/run/covey/'
# Test suites commit in repositories of their own, and expect git to know an author.
git config --system user.name >/dev/null || git config --system user.name covey-runner
git config --system user.email >/dev/null || git config --system user.email covey-runner@localhost

mkdir -p /home/agent /run/covey /etc/ssh/ssh_config.d
echo 'Include /run/covey/files/ssh_config' >/etc/ssh/ssh_config.d/covey.conf
rm -rf /usr/local/covey-build /var/tmp
mkdir -p /var
ln -s /tmp /var/tmp

if ! said=$(HOME=/tmp /usr/local/bin/claude --version 2>&1); then
    echo "E: Claude Code cannot start in this image: $said" >&2
    exit 1
fi
