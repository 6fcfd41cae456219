#!/bin/sh
# A sandbox's first process under init.
# Usage: entry.sh "PORT..." WORK_DIR NAME=VALUE... COMMAND [ARGUMENT...]

# The runner holds the other end of the lifeline. If the runner dies, the read returns and every process
# here is killed. If this watcher dies, the runner sees its socket close and kills the container.
# The command starts only once the runner has read the sandbox's limits, and has answered.
if [ "$1" = watch-lifeline ]; then
    . /run/covey/facts.sh
    printf '%s\n\n' "$(facts)"
    read -r _ && echo "listening on the lifeline" >&3 && exec 3>&- && read -r _
    kill -KILL -1
    exit
fi

# Podman without root may ignore the limits in the request for a container, and a pod cannot ask for them.
ulimit -c 0
[ "$(ulimit -Hn)" -le 65536 ] || ulimit -n 65536

ports=$1
work_dir=$2
shift 2
# In a pod, the first process holds the lifeline.
[ -p /run/covey/lifeline ] && lifeline= || lifeline=lifeline

lifeline() {
    socat UNIX-CONNECT:/run/covey/lifeline.sock "EXEC:/bin/sh $0 watch-lifeline,nofork" || kill -KILL -1
}

relay() {
    socat -d -d -b 262144 -t 60 "TCP4-LISTEN:$1,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=1024" \
        "UNIX-CONNECT:/run/covey/$1.sock"
}

# socat exits when it cannot fork, as at the process limit. So would this shell, but for `command`.
keep_relay() {
    relay "$1" 2>&1 >/dev/null
    exec >/dev/null 2>&1
    while :; do command eval 'sleep 0.1; relay "$1"'; done
}

start_helpers() {
    trap '' PIPE
    for port in $ports; do
        keep_relay "$port" &
    done
    [ -z "$lifeline" ] || lifeline 3>&1 >/dev/null 2>&1 &
}

await_relays() {
    for _ in $ports $lifeline; do
        line=
        until [ "${line#*listening on}" != "$line" ]; do
            read -r line || return 1
            case $line in *"] E "*) return 1 ;; esac
        done
    done
}

fail() {
    echo "covey: $1" >&2
    exit 125
}

command -v socat >/dev/null || fail "The image has no socat. Add it with \`covey image build --from IMAGE\`."
# In a pipeline, so that the helpers become init's children and not the command's.
start_helpers </dev/null | await_relays || fail "A relay could not start. Raise the policy's limits."
cd "$work_dir" 2>/dev/null || fail "Cannot enter $work_dir. Check its permissions."
exec env -i -- "$@"
