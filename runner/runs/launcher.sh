#!/bin/sh
# Starts each service, waits until it listens, and then becomes the run's program.
# Usage: launcher.sh DIR [PORT SECONDS READY COMMAND THEN]... -- PROGRAM [ARGUMENT...]
# A failure ends with the line "covey-listener NUMBER CAUSE", from which the runner words the error.

# From the kernel's table, since a connection would count as a client's. 0A is the state LISTEN.
listens() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6
}

fail() {
    tail -c 1500 "$data.log" >&2
    printf '\ncovey-listener %s %s\n' "$number" "$1" >&2
    exit 125
}

now() { cut -d. -f1 /proc/uptime; }

# A run can write to some folders of its PATH, so only the commands that are given get that PATH.
path=$PATH
PATH=/usr/local/bin:/usr/bin:/bin
bash=$(command -v bash)
dir=$1
shift
number=0
while [ "$1" != -- ]; do
    data=/tmp/covey-services/$number
    mkdir -p "$data"
    # In a session of its own, so that a signal to the run's process group spares it.
    # shellcheck disable=SC2016
    DATA=$data setsid -f sh -c 'cd "$1" && PATH=$2 "$3" -c "$4"; echo $? >"$DATA.status"' \
        sh "$dir" "$path" "$bash" "$4" </dev/null >"$data.log" 2>&1
    deadline=$(($(now) + $2))
    until listens "$1" && sh -c "$3" </dev/null >/dev/null 2>&1; do
        # Status 0 may be that of a program which has put itself in the background.
        status=$(cat "$data.status" 2>/dev/null)
        [ "${status:-0}" = 0 ] || fail "$status"
        [ "$(now)" -le "$deadline" ] || fail timeout
        sleep 0.05
    done
    if [ -n "$5" ]; then
        (cd "$dir" && timeout "$2" env DATA="$data" PATH="$path" "$bash" -eo pipefail -c "$5") \
            </dev/null >>"$data.log" 2>&1 || fail init
    fi
    number=$((number + 1))
    shift 5
done
shift
PATH=$path
exec "$@"
