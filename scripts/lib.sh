# Shared by the set-up scripts, which run from the checkout's root.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'covey: %s\n' "$*" >&2; exit 2; }
has() { command -v "$1" >/dev/null 2>&1; }
root_on_debian() { [ "$(id -u)" = 0 ] && [ -f /etc/debian_version ] && has apt-get; }

[ "$(uname -s)" = Linux ] || die "covey-runner needs a Linux host. Run it in a Linux virtual machine."

apt_install() {
    say "Installing with apt-get: $*"
    # One unreachable source need not be the one that has these packages.
    apt-get update -qq >&2 || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null ||
        die "apt-get could not install $*. Put that right and try again."
}
