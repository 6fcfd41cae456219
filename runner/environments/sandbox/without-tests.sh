# Runs Maven or Gradle as the check will, but selects no test. That fetches and compiles all that the
# tests need, also what the build asks for only when it starts them.
# Usage: without-tests.sh mvn|gradle|sh gradlew ARGUMENT...
# It fails only where a download does. Code that does not compile is for a run to mend.
here=${0%/*} gradle_home=${GRADLE_USER_HOME:-$HOME/.gradle}

# Where the wrapper cannot download its Gradle, the tools' one is put where it looks for that.
ready_wrapper() {
    local release folder own
    release=$(sed -nE 's/^distributionUrl.*\/([^/]+)\.zip\s*$/\1/p' gradle/wrapper/gradle-wrapper.properties)
    own=$(readlink -f "$(type -P gradle)") own=${own%/bin/gradle}
    find "$gradle_home/wrapper/dists/$release" -mindepth 2 -maxdepth 2 -type l -delete 2>/dev/null
    sh gradlew --version >/dev/null 2>"$log" && return
    for folder in "$gradle_home/wrapper/dists/$release"/*/; do
        [[ -d $folder && -d $own ]] || { cat "$log" && return 1; }
        ln -s "$own" "$folder" && touch "$folder$release.zip.ok"
    done
    echo "Gradle's wrapper could not download $release, so it runs ${own##*/} from conda-forge." >>~/.covey-notes
}

log=$(mktemp)
if [[ $1 == mvn ]]; then
    cache=~/.m2/repository
    # Surefire fetches its provider only once it has found a test class, so the filter is on methods.
    set -- "$@" -Dtest='*#noSuchTest' -Dit.test='*#noSuchTest' -DfailIfNoTests=false --fail-at-end \
        -D{surefire,failsafe,it}.failIfNoSpecifiedTests=false -Dmaven.test.failure.ignore
else
    [[ $1 == gradle ]] || ready_wrapper || exit
    cache=$gradle_home/caches/modules-2
    # A JDK's folder lies at different depths in conda-forge's packages.
    jdks=$(for javac in /opt/covey/jdks/*/bin/javac; do readlink -e "$javac"; done | sed 's|/bin/javac$||' | paste -sd,)
    mkdir -p "$gradle_home/init.d" "$cache"
    cp -f "$here/plugins.gradle" "$gradle_home/init.d/covey-plugins.gradle"
    [[ -z $jdks ]] || echo "org.gradle.java.installations.paths=$jdks" >>"$gradle_home/gradle.properties"
    set -- "$@" --continue --init-script "$here/without-tests.gradle" -Dcovey.setup=true
fi

# A later setup is lent the cache. With the same build files, it has nothing to fetch.
fetched=$cache/covey-fetched-$({
    echo "$PWD" "$@" && cat "$JAVA_HOME/release"
    find . \( -name .git -o -name node_modules -o -name src -o -name target -o -name build -o -name .gradle \) -prune -o \
        -type f -regextype posix-extended -regex '.*(pom\.xml|\.gradle|\.kts|\.properties|\.toml|/\.mvn/.*)' -print0 |
        sort -z | xargs -0r cat
} 2>/dev/null | sha256sum | cut -c1-32)
[[ ! -e $fetched ]] || exit 0

"$@" 2>&1 | tee "$log"
[[ ${PIPESTATUS[0]} != 0 ]] || exec touch "$fetched"
not_fetched='Could not (resolve|transfer)|Non-resolvable|could not be resolved|Plugin \[id.* was not found'
! grep -qE "^(\[(ERROR|FATAL)\] .*| *> )?($not_fetched)" "$log"
