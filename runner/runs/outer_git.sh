#!/bin/sh
# An outer run's git. In a checkout it is told which repository to use, so that it never looks for one:
# a sub-run that is at work may just have made another in a folder below.

place() {
    while [ $# -gt 0 ]; do
        case $1 in
        -C) cd -P -- "${2:-.}" || return; shift ;;
        -c | --namespace | --config-env | --work-tree | --attr-source) shift ;;
        clone | init) return ;;
        -*) ;;
        *) break ;;
        esac
        shift
    done
    pwd -P
}

repos=/home/agent/repos
inside=$(CDPATH='' place "$@" 2>/dev/null)
case $inside in
"$repos"/*)
    name=${inside#"$repos"/}
    top=$repos/${name%%/*}
    exec /usr/bin/git --git-dir="$top/.git" --work-tree="$top" "$@"
    ;;
esac
exec /usr/bin/git "$@"
