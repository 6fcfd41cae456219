"""What a later setup gets of an earlier one."""

import pytest

from runner.environments import leftovers, warm_cache
from runner.environments.snapshots import Snapshot
from tests.support.git import commit_files, write_files

DEPENDENCY, OWN = "0123456789abcdef", "fedcba9876543210"
LENT = {
    "home/.cache/go-build/00/object-d",
    "home/.cargo/registry/src/index/itoa-1.0.11/lib.rs",
    "home/.local/share/pnpm/store/v10/file",
    "home/.m2/repository/org/lib/1/lib-1.pom",
    f"tree/target/debug/.fingerprint/itoa-{DEPENDENCY}/lib-itoa",
    f"tree/target/debug/deps/libitoa-{DEPENDENCY}.rlib",
}
NOT_LENT = {
    "home/.cache/other/result",
    "home/.cache/uv/sdists-v9/editable/app.whl",
    "home/.m2/repository/org/app/maven-metadata-local.xml",
    "home/.m2/repository/org/app/1/app-1.pom",
    "tree/target/.rustc_info.json",
    "tree/target/debug/app",
    f"tree/target/debug/.fingerprint/app-{OWN}/bin-app",
    f"tree/target/debug/deps/app-{OWN}",
}


def test_a_later_setup_gets_the_dependencies_and_nothing_that_was_built_of_the_project(site):
    repo = site.repo()
    earlier, later = site.checkout(repo), site.checkout(site.repo(name="other"))
    for name, root in (("home/", earlier.home_dir), ("tree/", earlier.path)):
        write_files(root, {path.removeprefix(name): "" for path in LENT | NOT_LENT if path.startswith(name)})
    snapshot = Snapshot.of(earlier.state, "setup")

    warm_cache.set_aside(earlier, snapshot, ["target"])
    leftovers.lend(snapshot, ["compiled", "caches", "installers"], later)

    roots = {"home": later.home_dir, "tree": later.path}
    assert {path for path in LENT | NOT_LENT if (roots[path[:4]] / path[5:]).exists()} == LENT
    assert (later.home_dir / ".cache/go-build/testexpire.txt").read_text().strip().isdigit()
    assert (earlier.home_dir / ".m2/repository/org/app/1/app-1.pom").exists()


@pytest.mark.parametrize(("changed", "is_lent"), [("main.go", True), ("include/shared.h", False)])
def test_compiled_code_is_not_lent_across_a_change_to_c(site, changed, is_lent):
    before = commit_files(repo := site.repo(), {})
    commit_files(repo, {changed: "new"})

    assert ("compiled" in warm_cache.parts_to_lend(site.checkout(repo), before, same_tools=True)) == is_lent
