# Runs a program in the terminal that `script` has made. A back end only carries bytes, so the host sends
# the window's size and the status line to a port whenever they change.
# Usage: in_terminal.sh ROWS COLUMNS PORT STATUS_FILE PROGRAM...
(
    PATH=/usr/bin:/bin # A run can write to some folders of its PATH.
    stty rows "$1" cols "$2"
    terminal=$(tty)
    socat -u "TCP:127.0.0.1:$3" - </dev/null 2>/dev/null | while read -r rows columns status; do
        stty -F "$terminal" rows "$rows" cols "$columns"
        printf %s "$status" >"$4.new" && mv -f "$4.new" "$4"
    done >/dev/null 2>&1 &
)
shift 4
exec "$@"
