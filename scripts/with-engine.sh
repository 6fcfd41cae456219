#!/bin/sh
# Usage: with-engine.sh COMMAND...
# Runs the command once an engine answers and has the image.
. "$(dirname "$0")/lib.sh"

answers() { why_not=$(.venv/bin/python scripts/engine_answers.py "$@" 2>&1); }

provide_engine() {
    private=$(scripts/private-engine.sh address)
    # An engine that the user named is never swapped for another.
    [ "${DOCKER_HOST:-$private}" = "$private" ] || die "$why_not"
    root_on_debian || die "$why_not"
    if ! has dockerd; then
        apt_install docker.io apparmor
        # Where systemd runs, the package has started an engine.
        ! answers || return 0
    fi
    say "No engine answers: starting a private one for this checkout (data in .engine/, no bridge, no iptables)"
    scripts/private-engine.sh start
    export DOCKER_HOST="$private"
    say ".venv/bin/covey finds it by itself while no other engine answers. For other tools:"
    say "    export DOCKER_HOST=$private"
    say "Stop it with \`make stop-engine\`"
}

if ! answers --image; then
    answers || provide_engine
    if root_on_debian && ! answers --image; then
        scripts/packages.sh mmdebstrap
    fi
    .venv/bin/covey image build >/dev/null
fi
exec "$@"
