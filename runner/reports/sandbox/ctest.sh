# builds.sh sources this to run `command`, which starts ctest.
# A target of the project's own may run more than ctest, so it keeps its status, and its runners are probed.
[ "$goal" != test ] || export CHECK_IN_TEST=1
fields=("$CHECK_TOP")
[ -z "$quiet" ] || exec &>/dev/null
capture ctest "${command[@]}"
if [ -n "$CHECK_KEEP_GOING" ] && [ "$goal" = test ] && grep -qa '^The following tests FAILED:' "$captured"; then
    # ctest adds other bits to 8 where a step before the tests failed.
    [ "$program" = ctest ] && [ $status != 8 ] || status=0
fi
