# builds.sh sources this to run `command`, which starts Meson's tests. It keeps the log that this call wrote.
kept=$(mktemp "$CHECK_REPORTS/XXXXXXXX.meson")
CHECK_IN_TEST=1 "${command[@]}"
status=$?
log=$(find "$folder/meson-logs" -name '*.json' -newer "$kept" -print -quit 2>/dev/null)
{
    realpath -m --relative-base="$CHECK_TOP" -- "$folder"
    [ -z "$log" ] || cat -- "$log"
    echo "exit $status"
} >"$kept"
# Meson has other statuses for a build that fails, and then writes no log.
[ -z "$CHECK_KEEP_GOING" ] || [ $status != 1 ] || [ ! -s "$log" ] || status=0
