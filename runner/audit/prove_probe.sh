# Runs inside a sandbox for `covey policy prove`. It only reports; the host judges.
# Usage: KIND PORT, where PORT is the loopback listener that prove started on the host.
kind=$1
port=$2
PATH=/usr/local/bin:/usr/bin:/bin

# An answer counts only if its probe ran to the end and succeeded.
ask() {
    echo "@@ begin $1"
    name=$1
    shift
    "$@" 2>/dev/null && printf '\n@@ end %s\n' "$name"
}

interfaces() { sed -n 's/^ *\([^ :]*\):.*/\1/p' /proc/net/dev; }

routes() {
    sed -n '2,$s/[[:space:]].*//p' /proc/net/route || return
    [ ! -e /proc/net/ipv6_route ] || sed 's/.* //' /proc/net/ipv6_route
}

namespaces() { (cd /proc/self/ns && readlink ipc mnt net pid uts); }

# Every mount but the image itself and the kernel's own.
each_mount() {
    cut -d' ' -f5 /proc/self/mountinfo | grep -Ev '^/($|(proc|sys)(/|$))' | while read -r point; do
        find "$(printf '%b' "$point")" -xdev "$@"
    done
    true
}

canaries() {
    command -v find grep >/dev/null || return
    pattern='covey-canary-[0-9a-f]\{32\}'
    grep -l "$pattern" /proc/[0-9]*/environ /proc/[0-9]*/cmdline
    each_mount -type f -size -1024k -exec grep -l "$pattern" {} +
}

marks() { : >"$HOME/.prove-$kind" && each_mount -name '.prove-*'; }

# Control groups v2, with and without a namespace of their own, and v1.
limits() {
    own=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
    [ -e "$own/cgroup.controllers" ] || own=/sys/fs/cgroup
    for file in "$own"/memory.max "$own"/memory.swap.max "$own"/pids.max "$own"/cpu.max \
        /sys/fs/cgroup/memory/memory.limit_in_bytes /sys/fs/cgroup/memory/memory.memsw.limit_in_bytes \
        /sys/fs/cgroup/pids/pids.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us /sys/fs/cgroup/cpu/cpu.cfs_period_us; do
        [ ! -e "$file" ] || echo "${file##*/}: $(cat "$file")"
    done
}

# Prints the HTTP status, the status of any CONNECT, and curl's exit status.
request() {
    curl -q --silent --max-time 20 --output /dev/null --write-out '%{http_code} %{http_connect}' "$@"
    echo " $?"
}

ask environment base64 /proc/$$/environ
ask status cat /proc/self/status
ask mounts cat /proc/self/mountinfo
ask interfaces interfaces
ask routes routes
ask namespaces namespaces
ask devices each_mount -type b
ask sockets each_mount -type s
ask canaries canaries
ask marks marks
ask limits limits
ask direct request --noproxy '*' "http://127.0.0.1:$port/direct"
ask plain request --noproxy '' --proxy "$HTTP_PROXY" "http://localhost:$port/proxied"
ask tunnel request --noproxy '' --proxy "$HTTPS_PROXY" --proxytunnel "http://127.0.0.1:$port/proxied"
if [ "$kind" = outer ]; then
    ask actions request --noproxy '*' --data '{}' "http://127.0.0.1:$COVEY_ACTION_PORT/actions/covey/prove"
fi
