# Runs a program in a checkout, between two visits to the checkout's .git, which only a sandbox may open.
# Usage: in_checkout.sh CHECKOUT FORCE_ADDED MERGED ORIGIN BRANCH TARGET BASELINE PROGRAM...
top=$1 force_added=$2 merged=$3 origin=$4 branch=$5 target=$6 baseline=$7
shift 7

# A run can write to some folders of its PATH, and can name a command for a remote.
g() {
    PATH=/usr/bin:/bin GIT_ALLOW_PROTOCOL=file GIT_NO_LAZY_FETCH=1 timeout -s KILL "$patience" \
        git -C "$top" -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"
}

# The host has brought the files up to the branch, and the history follows.
follow_branch() {
    before=$(g rev-parse -q --verify refs/covey/head)
    g fetch -q --update-shallow --no-tags --no-recurse-submodules --no-auto-gc \
        --upload-pack="git -c 'safe.directory=*' upload-pack" "$origin" \
        '+refs/covey/origin/*:refs/remotes/origin/*' +refs/covey/head:refs/covey/head || return
    if [ "$before" != "$(g rev-parse refs/covey/head)" ]; then
        g update-ref "refs/heads/$branch" refs/covey/head && g symbolic-ref HEAD "refs/heads/$branch" && g reset -q
    fi
    [ -z "$target" ] || g branch -f --no-track -- "$target" "refs/remotes/origin/$target"
}

# The host reads both as untrusted hints.
leave_hints() {
    g ls-files -zci --exclude-standard >"$top/.git/$force_added"
    [ -z "$target" ] ||
        g merge-base "refs/remotes/origin/$target" HEAD $(g rev-parse -q --verify MERGE_HEAD) >"$top/.git/$merged"
}

# With BASELINE, some ignored folders are layers, which the host does not see. Touching a file brings it up
# from there, for where the run has added it to git or no longer ignores it.
bring_up() {
    { g ls-files -zo --exclude-standard; g diff-index -z --cached --name-only --diff-filter=A "$baseline"; } |
        (cd "$top" && PATH=/usr/bin:/bin xargs -0r touch -ach --)
}

patience=600
[ -z "$branch" ] || follow_branch </dev/null >/dev/null 2>&1
"$@"
status=$?
[ -z "$baseline" ] || (bring_up) </dev/null >/dev/null 2>&1
patience=10
(leave_hints) </dev/null >/dev/null 2>&1
exit $status
