# A sandbox's first process in a pod. Nothing inside can stop or trace it, and all there ends when it does.
# Usage: init.sh HOST PORT TRIES, where the runner listens and a closed pod cannot connect.
. /run/covey/facts.sh
cd /run/covey || exit 125
exec 3<lifeline 4>report 5<stdin 6>stdout 7>stderr

reaches() { timeout 1 bash -c ": </dev/tcp/$1/$2" 2>/dev/null; }

# A network plugin can take a moment to close a new pod.
network=open
word=
for _ in $(seq "$3"); do
    reaches "$1" "$2" || { network=closed && break; }
    [ "$3" = 1 ] || sleep 1
done
printf '%s\nnetwork: %s\nenvironment: %s\n\n' "$(facts)" $network "$(env -0 | base64 -w0)" >&4
until [ "$word" = go ]; do read -r word <&3 || exit 125; done

mapfile -d '' arguments <arguments
ulimit -c 0
# With job control, the command does not start with Ctrl-C ignored.
set -m
env -i PATH=/usr/local/bin:/usr/bin:/bin /bin/sh /run/covey/entry.sh "${arguments[@]}" <&5 >&6 2>&7 3<&- 4>&- 5<&- 6>&- 7>&- &
command=$!
set +m
exec 5<&-
trap 'kill -TERM $command' TERM
trap '' HUP INT QUIT PIPE ALRM USR1 USR2
while kill -0 $command 2>/dev/null; do
    word=
    read -r -t 0.1 word <&3
    [ $? != 1 ] || exit 137
    case $word in
    stop) kill -TERM $command ;;
    kill) exit 137 ;;
    esac
done
wait $command
