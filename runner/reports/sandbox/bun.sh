# Stands in for `bun`. For `bun test`, it asks for a JUnit file, which came in 1.2, and keeps the output.
[[ -z $CHECK_IN_TEST && ($2 == test || "$2 $3" == "--bun test") ]] || exec "$@"
[[ ! $("$1" --version) =~ ^(0|1\.[01])\. ]] || exec "$@"
words=() own=
while [ $# -gt 0 ]; do
    case $1 in
        --reporter-outfile) own=$2 && shift ;;
        --reporter-outfile=*) own=${1#*=} ;;
        --reporter) shift ;;
        --reporter=*) ;;
        --bail | --bail=*) [ -n "$CHECK_KEEP_GOING" ] || words+=("$1") ;;
        *) words+=("$1") ;;
    esac
    shift
done
. "$CHECK_PROBES/capture.sh"
xml=$(mktemp -u "$CHECK_REPORTS/XXXXXXXX.bun.xml")
fields=("$(realpath --relative-to="$CHECK_TOP" .)" "${xml##*/}")
# Bun prints its results on stderr.
CHECK_IN_TEST=1 capture bun bash -c 'exec "$@" 2>&1' bun "${words[@]}" --reporter=junit --reporter-outfile="$xml"
[[ -z $own || ! -e $xml ]] || cp "$xml" "$own"
if [[ -n $CHECK_KEEP_GOING && $status == 1 ]] && grep -qaE '^ *[1-9][0-9]* fail$' "$captured"; then
    grep -qaE '^Ran [0-9]+ tests? across' "$captured" && exit 0
fi
exit "$status"
