#!/bin/sh
# Usage: venv.sh [EXTRA]
# Makes .venv and installs this checkout into it, unless nothing has changed since the last time.
. "$(dirname "$0")/lib.sh"
extra=${1:-}

find_python() {
    for python in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 /usr/bin/python3; do
        if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return 0
        fi
    done
    return 1
}

if ! .venv/bin/python -c 'import pip' 2>/dev/null; then
    find_python || { root_on_debian && apt_install python3 python3-venv && find_python; } ||
        die "Python 3.11 or later with venv is missing. Install it (on Debian: sudo apt-get install python3-venv)."
    say "Making .venv with $("$python" --version)"
    "$python" -m venv --clear .venv
fi

set --
[ ! -f constraints.txt ] || set -- constraints.txt
stamp=.venv/installed${extra:+-$extra}
inputs=$({ pwd; cat pyproject.toml "$@"; } | cksum)
if [ "$inputs" != "$(cat "$stamp" 2>/dev/null)" ]; then
    say "Installing covey-runner${extra:+[$extra]} into .venv"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check ${1:+-c "$1"} -e ".${extra:+[$extra]}" >&2 ||
        die "pip could not install the dependencies. Check its package index, and try again."
    echo "$inputs" >"$stamp"
fi

# An editable install is not compiled, and commands start faster when it is.
.venv/bin/python -m compileall -q runner >&2
