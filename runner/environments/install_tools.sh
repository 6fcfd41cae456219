#!/bin/sh
# Installs a project's tools, in a sandbox that holds nothing of the project.
# Usage: install_tools.sh DIR KNOWN SERVICES PACKAGE...
# It installs nothing where the packages resolve to one of the keys in KNOWN.
# SERVICES has a line for each service, with those of the packages that are its own, between tabs.
set -eu
dir=$1 known=$2 services=$3
shift 3
tab=$(printf '\t')
if ! command -v micromamba >/dev/null; then
    echo "The image has no micromamba. Build it again with \`covey image build\`, or with its --from." >&2
    exit 127
fi

export HOME=/tmp
# Beside the tools, so that files are linked from the packages and not copied.
export MAMBA_ROOT_PREFIX="$dir/mamba"
create() {
    micromamba create --yes --no-rc --override-channels --channel conda-forge --repodata-ttl 86400 \
        ${CONDA_CHANNEL_ALIAS:+--channel-alias "$CONDA_CHANNEL_ALIAS"} ${SSL_CERT_FILE:+--ssl-verify "$SSL_CERT_FILE"} "$@"
}

# The host trusts the first line alone. A plan that fails is explained by the attempt below.
if plan=$(create --prefix "$dir/tools" --dry-run --json "$@" 2>/dev/null) &&
    plan=$(printf '%s' "$plan" | grep -oE '"(url|sha256)": *"[^"]+"'); then
    key=$(printf '%s\n' "$plan" | LC_ALL=C sort -u | sha256sum | cut -c1-32)
    echo "The packages resolve to $key"
    case " $known " in *" $key "*) rm -rf "$dir/mamba" && exit ;; esac
    services=
else
    echo "The packages do not resolve together."
fi

# An older database needs older libraries than today's Node or Python does. Each then gets a prefix of its own.
for package; do
    shift
    printf '%s\n' "$services" | tr "$tab" '\n' | grep -qxF -- "$package" || set -- "$@" "$package"
done
create --prefix "$dir/tools" "$@"
mkdir -p "$dir/tools/bin"
number=0
while IFS= read -r own && [ -n "$own" ]; do
    number=$((number + 1))
    # shellcheck disable=SC2086
    (IFS=$tab && set -f && set -- $own && unset IFS && create --prefix "$dir/services/$number" "$@" </dev/null)
    for program in "$dir/services/$number"/bin/*; do
        [ -e "$dir/tools/bin/${program##*/}" ] || ln -s "$program" "$dir/tools/bin/"
    done
done <<END
$services
END

# Go, Ruby and Perl call the compiler by the name that it had when conda-forge built them.
for program in cc gcc c++ g++ ar ld ranlib; do
    alias="$dir/tools/bin/$(uname -m)-conda-linux-gnu-$program"
    [ -e "$alias" ] || ! command -v "$program" >/dev/null || ln -sf "$(command -v "$program")" "$alias"
done

# Packages such as openjdk and the compilers work only with the variables that their activation sets.
env -0 >"$dir/before.env"
search=$(pkg-config --variable pc_path pkg-config 2>/dev/null || true)
export PKG_CONFIG_PATH="${search:+$search:}$dir/tools/lib/pkgconfig:$dir/tools/share/pkgconfig"
# shellcheck disable=SC2016
micromamba run --prefix "$dir/tools" sh -c 'env -0 >"$0"' "$dir/after.env"

# The system's libraries come first. So a program finds a library of the tools, such as libpq, only where
# the system has none of that name. LD_LIBRARY_PATH would replace those that Debian's own programs load.
printf 'include /etc/ld.so.conf\n/lib\n/usr/lib\n%s\n' "$dir/tools/lib" >/tmp/ld.so.conf
/sbin/ldconfig -X -f /tmp/ld.so.conf -C "$dir/ld.so.cache" 2>/dev/null || true

rm -rf "$dir/mamba"
