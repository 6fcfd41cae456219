# Runs inside a sandbox for `covey policy prove`. It only reports; the host judges.
# Usage: KIND PORT [CLOSED [INDEX]], where PORT is the loopback listener that prove started on the host.
# CLOSED is an address of the runner that a pod could reach if its network were open.
# INDEX is a read-only host that leads to that listener.
kind=$1
port=$2
closed=$3
index=$4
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
    each_mount -type f -size -1024k -exec grep -D skip -l "$pattern" {} +
}

marks() { : >"$HOME/.prove-$kind" && each_mount -name '.prove-*'; }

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
ask limits facts
ask out_of_reach sh -c '[ -x /root ] && echo no || echo yes'
ask direct request --noproxy '*' "http://127.0.0.1:$port/direct"
[ -z "$closed" ] || ask closed request --noproxy '*' --connect-timeout 2 --write-out '%{num_connects}' "http://$closed/"
ask plain request --noproxy '' --proxy "$HTTP_PROXY" "http://localhost:$port/proxied"
ask tunnel request --noproxy '' --proxy "$HTTPS_PROXY" --proxytunnel "http://127.0.0.1:$port/proxied"
[ -z "$index" ] || ask publish request --request PUT --data x "https://$index/"
if [ "$kind" = outer ]; then
    ask actions request --noproxy '*' --data '{}' "http://127.0.0.1:$COVEY_ACTION_PORT/actions/covey/prove"
fi
