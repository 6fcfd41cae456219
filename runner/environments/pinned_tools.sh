# Goes around the installation of a set of tools, for those that are written NAME@VERSION.
# Usage: pinned_tools.sh DIR "NAME@VERSION..." COMMAND...
# COMMAND installs conda-forge's packages into DIR/tools, and takes further ones at its end.
set -euo pipefail
dir=$1 pins=$2 prefix=$1/tools
shift 2
export HOME=/tmp MAMBA_ROOT_PREFIX=$dir/mamba
channel=(--no-rc --override-channels --channel conda-forge)
channel+=(${CONDA_CHANNEL_ALIAS:+--channel-alias "$CONDA_CHANNEL_ALIAS"} ${SSL_CERT_FILE:+--ssl-verify "$SSL_CERT_FILE"})

note() { echo "$1" >>"$dir/notes"; }

# Prints the version of package $1 that is nearest to $2, with as many parts. The same major version
# comes before another, and a newer one before an older.
nearest() {
    local all kin among newer
    all=$(micromamba search "${channel[@]}" --json "$1" | grep -oE '"version": *"[0-9.]+"' | cut -d'"' -f4 |
        cut -d. -f"1-$(tr . '\n' <<<"$2" | wc -l)" | sort -uV) || { echo "$2" && return; }
    kin=$(grep -E "^${2%%.*}(\.|$)" <<<"$all") || true
    among=${kin:-$all}
    newer=$(printf '%s\n' "$among" "$2" | sort -V | grep -xF -m1 -A1 "$2" | sed -n 2p) || true
    echo "${newer:-${among##*$'\n'}}"
}

from_npm() {
    local package=$1 version=$2
    [[ $1@$2 != yarn@[2-9]* ]] || package=@yarnpkg/cli-dist
    add() {
        npm install --global --prefix "$prefix" --cache /tmp/npm --force --loglevel error --no-audit --no-fund \
            --allow-scripts="$package" "$package@$1"
    }
    add "$version" && return
    [[ $version == *.* ]] && { add "${version%.*}" || add "${version%%.*}"; }
    note "The npm registry did not give $1 $version, so the tools have $1 $("$1" --version)."
}

from_pypi() {
    python3 -m venv "$dir/$1"
    "$dir/$1/bin/pip" install --no-cache-dir --quiet "$1$([[ $2 == latest ]] || echo "==$2.*")"
    ln -sf "$dir/$1/bin/$1" "$prefix/bin/$1"
}

# Maven's releases are on Central, where conda-forge's Maven fetches one through the host's mirror.
from_central() {
    if mvn -B -q -Dmaven.repo.local=/tmp/m2 dependency:copy -DoutputDirectory=/tmp \
        -Dartifact="org.apache.maven:apache-maven:$1:tar.gz:bin"; then
        tar -xzf "/tmp/apache-maven-$1-bin.tar.gz" -C "$dir"
        ln -sf "$dir/apache-maven-$1/bin/mvn" "$prefix/bin/mvn"
    else
        note "Maven Central did not give Maven $1, so the tools have Maven $2."
    fi
}

declare -A found
for pin in $pins; do
    name=${pin%@*} version=${pin#*@}
    case $name in
        npm | pnpm | yarn | bun | pipenv) ;;
        # Further JDKs, for Gradle's toolchains. One prefix holds only one.
        jdk)
            for one in ${version//,/ }; do
                micromamba create --yes "${channel[@]}" --prefix "$dir/jdks/$one" "openjdk=$one" ||
                    note "conda-forge did not give JDK $one for Gradle's toolchains."
            done
            ;;
        *)
            found[$name]=$(nearest "$name" "${version%%-*}")
            set -- "$@" "$name=${found[$name]}"
            [[ $name == maven || ${found[$name]} == "$version" ]] ||
                note "conda-forge has no $name $version, so the tools have the nearest, ${found[$name]}."
            ;;
    esac
done

"$@"
[[ -d $prefix ]] || exit 0 # The host has these very packages already.

export PATH=$prefix/bin:$PATH
for pin in $pins; do
    name=${pin%@*} version=${pin#*@}
    case $name in
        npm | pnpm | yarn | bun) from_npm "$name" "$version" ;;
        pipenv) from_pypi "$name" "$version" ;;
        maven) [[ ${found[maven]} == "$version" ]] || from_central "$version" "${found[maven]}" ;;
    esac
done

# The checkout is a mount of its own, so pnpm would put its store there. Version 11 renamed the variable.
[[ $pins != *pnpm@* ]] || printf '%s_config_store_dir=~/.local/share/pnpm/store\0' npm pnpm >>"$dir/after.env"

# node-gyp would download the headers. conda-forge keeps those of Node's libraries one folder higher.
if [[ -d $prefix/include/node ]]; then
    # npm is phasing the first name out, but an older node-gyp knows no other.
    printf '%s_nodedir=%s\0' npm_config "$prefix" npm_package_config_node_gyp "$prefix" >>"$dir/after.env"
    for header in uv uv.h openssl zlib.h zconf.h; do
        [[ -e $prefix/include/node/$header || ! -e $prefix/include/$header ]] ||
            ln -s "../$header" "$prefix/include/node/$header"
    done
fi
