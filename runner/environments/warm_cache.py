"""The caches of an earlier setup, from which a later one starts. None of them can change its result."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from runner.base.removal import remove_tree
from runner.checkout.core.git import GitError
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import differences
from runner.checkout.publish.vouched import default_branches
from runner.environments.leftovers import Part, is_folder, move
from runner.environments.snapshots import Snapshot

_GO_BUILD, _UV, _MAVEN = ".cache/go-build", ".cache/uv", ".m2/repository"
_IN_THE_HOME: dict[Part, tuple[str, ...]] = {
    "installers": (
        *(".cache/pip", _UV, ".cache/pypoetry/cache", ".cache/pypoetry/artifacts", ".cache/pdm"),
        *(
            ".cache/npm",
            ".cache/yarn",
            ".cache/pnpm",
            ".local/share/pnpm/store",
            ".bun/install/cache",
            ".cache/node-gyp",
        ),
    ),
    "caches": (
        *(".yarn/berry", ".cache/node/corepack"),
        *(".cache/go-mod", ".cargo/registry", ".cargo/git/db"),
        *(_MAVEN, ".m2/wrapper", ".gradle/caches/modules-2", ".gradle/wrapper"),
    ),
    "compiled": (_GO_BUILD,),
}
_BUILT_BY_UV = ("*-v[0-9]*/path", "*-v[0-9]*/editable", "environments-v[0-9]*")
# Neither Go nor cargo notices all changes to the C that a package includes or links.
_NATIVE = re.compile(r"(?i).*\.([ch](c|h|pp|xx)?|inc|inl|s|a|so|o|pc)")
_UNIT = re.compile(r"(.+)-([0-9a-f]{16})(\..+)?")


def is_default_tip(checkout: Checkout) -> bool:
    """Only the default branch is trusted to prepare for others."""
    is_default = checkout.ref in default_branches(checkout)
    return is_default and checkout.published and checkout.baseline == checkout.upstream


def parts_to_lend(clone: Checkout, made_on: str, *, same_tools: bool) -> list[Part]:
    """For a setup in `clone`, out of the snapshot of the commit `made_on`."""
    try:
        is_safe = same_tools and not any(
            map(_NATIVE.fullmatch, differences(clone.git, made_on, clone.baseline))
        )
    except GitError:  # That commit is gone from its branch.
        is_safe = False
    return ["compiled", "caches", "installers"] if is_safe else ["caches", "installers"]


def set_aside(copy: Checkout, snapshot: Snapshot, ignored: Iterable[str]) -> None:
    """Move the caches into the snapshot. `ignored` are the folders in the tree that hold no change."""
    home = copy.home_dir
    crates = {re.sub(r"-\d+\.\d+\.\d+.*", "", name) for name in _names(home, ".cargo/registry/src", 2)}
    in_home = [*_paths(home, "", 1), *_paths(home, ".cache", 1)]
    for root, name, folders in ((copy.path, "tree", ignored), (home, "home", in_home)):
        for path in [path for folder in folders for path in _compiled_crates(root, folder, crates)]:
            move(root, path, snapshot.path / "compiled" / name)
    if is_folder(home, _GO_BUILD):
        # As `go clean -testcache`: Go does not know all that a test reads.
        remove_tree(expiry := home / _GO_BUILD / "testexpire.txt")
        expiry.write_text(f"{time.time_ns()}\n")
        os.chown(expiry, *copy.user)
    for path in list(_built_here(home, _UV)):
        remove_tree(home / path)
    installed = list(_built_here(home, _MAVEN))
    for part, paths in _IN_THE_HOME.items():
        for path in filter(lambda path: is_folder(home, path), paths):
            move(home, path, snapshot.path / part / "home")
    for jars in (f"{version}/generated-gradle-jars" for version in _paths(home, ".gradle/caches", 1)):
        if is_folder(home, jars):
            move(home, jars, snapshot.path / "compiled/home")
    for path in installed:
        move(snapshot.path / "caches/home", path, home)


def _paths(root: Path, folder: str, depth: int) -> list[str]:
    """What lies that far below the folder, through no link."""
    found = [folder]
    for _ in range(depth):
        folders = (
            one for one in found if not one or (is_folder(root, one) and os.access(root / one, os.R_OK))
        )
        found = [os.path.join(one, name) for one in folders for name in os.listdir(root / one)]
    return found


def _names(root: Path, folder: str, depth: int) -> list[str]:
    return [*map(os.path.basename, _paths(root, folder, depth))]


def _compiled_crates(root: Path, target: str, crates: set[str]) -> Iterator[str]:
    """What cargo built of the registry's crates. Of the project's own, stale files would stay."""
    if not (crates and is_folder(root, target) and os.path.lexists(root / target / ".rustc_info.json")):
        return
    for profile in _paths(root, target, 1):
        units = (_UNIT.fullmatch(name) for name in _names(root, f"{profile}/.fingerprint", 1))
        hashes = {unit[2] for unit in units if unit and unit[1] in crates}
        for folder in (".fingerprint", "build", "deps"):
            for path in _paths(root, f"{profile}/{folder}", 1):
                if (unit := _UNIT.fullmatch(os.path.basename(path))) and unit[2] in hashes:
                    yield path


def _built_here(home: Path, cache: str) -> Iterator[str]:
    """uv keeps the wheels of local projects beside its downloads, and so does `mvn install`."""
    for folder, folders, files in os.walk(home / cache) if is_folder(home, cache) else ():
        below = os.path.relpath(folder, home / cache)
        if cache == _UV:
            is_built = any(fnmatchcase(below, glob) for glob in _BUILT_BY_UV)
        else:
            is_built = "maven-metadata-local.xml" in files and _lists_an_artifact(folder, folders)
        if is_built and below != ".":
            yield f"{cache}/{below}"
        if is_built or (cache == _UV and "/" in below):
            folders.clear()


def _lists_an_artifact(folder: str, versions: list[str]) -> bool:
    """The folder of a group with a local plugin has such metadata too, and may hold downloads."""
    artifact = os.path.basename(folder)
    return any(os.path.lexists(f"{folder}/{version}/{artifact}-{version}.pom") for version in versions)
