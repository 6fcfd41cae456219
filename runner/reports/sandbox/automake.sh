# builds.sh sources this to run `command`, a target of automake's Makefile. It keeps the results that this
# call wrote. The target may run more than automake's tests, so the runners that it starts are probed too.
kept=$(mktemp "$CHECK_REPORTS/XXXXXXXX.automake")
with_errors() { "$@" 2>&1; }
capture log with_errors "$1" ${CHECK_KEEP_GOING:+-k} "${command[@]:1}"
results=$(find "$folder" -name '*.trs' -newer "$kept" | sort)
{
    while IFS= read -r file; do
        [ -n "$file" ] || continue
        echo "file $(realpath --relative-base="$CHECK_TOP" -- "${file%.trs}")"
        grep -a '^:test-result:' "$file"
        # Only the log has the titles of TAP's results.
        grep -asE '^(X?PASS|X?FAIL|SKIP|ERROR): ' "${file%.trs}.log" | sed 's/^/title /'
        grep -qaE '^:test-result: *(FAIL|XPASS|ERROR)' "$file" && tail -n 40 "${file%.trs}.log" | awk '{ print "log " $0 }'
    done <<<"$results"
    echo "exit $status"
} >"$kept.new"
mv "$kept.new" "$kept"

# Each target that failed must be the summary of the tests, or one of automake's own that lead to it.
errors=$(grep -aE '^g?make(\[[0-9]+\])?: \*\*\* ' "$captured")
own='[[ ](check(-TESTS|-am|-recursive)?|[^ ]*test-suite\.log)\] '
if [ -n "$CHECK_KEEP_GOING" ] && [[ $errors == *test-suite.log* ]] && ! grep -qvE "$own" <<<"$errors"; then
    status=0
fi
rm "$captured"
