"""The downloads of an earlier setup, from which the setup of a new baseline starts."""

from pathlib import Path

from runner.base.removal import remove_tree
from runner.checkout.core.layout import Checkout
from runner.environments.copies import copy_tree, is_real
from runner.environments.snapshots import Snapshot
from runner.wall.mounts import own_directory

_CACHES = (".cache", ".cargo/registry", ".m2/repository", ".gradle/caches")
# Installing copies what it needs out of these, so each checkout would only carry it twice.
_DOWNLOADS = (".cache/pip", ".cache/uv", ".cache/npm", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts")
_USUAL_DEFAULTS = ("main", "master", "trunk")


def may_write(checkout: Checkout) -> bool:
    """Only the default branch is trusted to prepare for others. A working copy's HEAD may be any branch."""
    is_working_copy = Path(checkout.url).is_absolute() and Path(checkout.url, ".git").exists()
    is_default = checkout.ref in _USUAL_DEFAULTS if is_working_copy else checkout.from_head
    return is_default and checkout.published and checkout.baseline == checkout.upstream


def lend(cache: Snapshot, home: Path) -> None:
    with cache.locked():
        if cache.use() is not None:
            _copy(cache.path / "home", home)


def refill(cache: Snapshot, home: Path) -> None:
    with cache.locked():
        cache.begin()
        _copy(home, cache.path / "home")
        cache.finish({})


def drop_downloads(home: Path) -> None:
    for path in _DOWNLOADS:
        if _is_folder(home, path):
            remove_tree(home / path)


def _copy(source: Path, target: Path) -> None:
    for path in _CACHES:
        if _is_folder(source, path):
            own_directory(target, [parent := path.rpartition("/")[0]])
            copy_tree([source / path], target / parent)


def _is_folder(home: Path, path: str) -> bool:
    return is_real(home, f"{path}/") and (home / path).is_dir()
