#!/bin/sh
# Usage: packages.sh COMMAND[:PACKAGE]...
# Installs the Debian packages of missing commands where it may, and else names them.
. "$(dirname "$0")/lib.sh"

missing=
for need; do
    has "${need%:*}" || missing="$missing ${need#*:}"
done
[ -n "$missing" ] || exit 0
root_on_debian || die "This host lacks:$missing. Install them (on Debian: sudo apt-get install$missing)."
# shellcheck disable=SC2086
apt_install $missing
