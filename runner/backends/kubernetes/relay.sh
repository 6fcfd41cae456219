# The pod's relay. It alone can read the run's credential, and carries each connection to the runner over TLS.
# Usage: relay.sh HOST:PORT LEASE GATE...
set -eu
runner=$1
lease=$2
shift 2
cd /run/covey
cp -R /relay/shared/. .
# A program that its user cannot read cannot be traced by that user either.
install -m 111 /bin/bash init
mkfifo -m 644 lifeline stdin
mkfifo -m 622 report stdout stderr

to() { echo "OPENSSL:$runner,cert=/relay/own/key.pem,cafile=/relay/own/ca.pem,commonname=covey,snihost=$1,nodelay"; }
# A network plugin can take a moment to let a new pod out.
patiently=connect-timeout=3,retry=30,interval=1

for gate; do
    socat -b 262144 -t 60 "UNIX-LISTEN:$gate.sock,fork,mode=666,backlog=1024,max-children=128" "$(to "$gate")" &
done
# Each waits for the runner to hang up, so that none of its output is dropped with the socket.
for stream in report stdout stderr; do
    socat -b 65536 -t 86400 "OPEN:$stream,rdonly!!OPEN:/dev/null,wronly" "$(to $stream),$patiently" &
done
socat -b 65536 -u "$(to stdin),$patiently" OPEN:stdin,wronly &
for gate; do
    until [ -S "$gate.sock" ]; do sleep 0.01; done
done
: >ready
# It ends when the runner has been silent for the lease, and the sandbox's first process ends with it.
exec socat -T "$lease" -u "$(to lifeline),$patiently" OPEN:lifeline,rdwr
