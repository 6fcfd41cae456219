"""Packages of Debian's newer releases, in folders of the cache. The machine's own stay as they are."""

import shutil
import sys

from runner.base.locks import flocked
from runner.base.stored import digest
from runner.install import debian, programs
from tests.hosts.isolation import call


def cached(name, inputs, make):
    """A folder that `make` has filled. One of that name from other inputs is removed."""
    (kind := programs.cache_dir() / "tests" / name).mkdir(parents=True, exist_ok=True)
    with flocked(kind.with_suffix(".lock")):
        if not (folder := kind / digest(*inputs)[:12]).exists():
            print(f"==> Making {folder}, once", file=sys.stderr)
            shutil.rmtree(kind)
            (partial := kind / "partial").mkdir(parents=True)
            make(partial)
            partial.rename(folder)
    return folder


def debian_tree(name, suite, packages, variant="extract", inputs=()):
    """The packages and all that they depend on, from the mirror that apt uses."""

    def make(folder):
        mirror = [source.split()[1] for source in debian.host_sources()[:1]]
        options = (f"--variant={variant}", f"--include={','.join(packages)}", "--dpkgopt=force-unsafe-io")
        call("unshare", "--mount", "mmdebstrap", *options, suite, folder, *mirror, umask=0o022)

    return cached(name, (suite, variant, *packages, *inputs), make)
