"""Published source packages, fetched by name and version through each registry's own client."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from urllib.parse import urljoin
from urllib.request import urlopen

from runner.base.locks import flocked
from runner.install import debian, programs
from runner.install.package_tools import ask_tools
from runner.net.outbound import Outbound


def from_pypi(folder, name, version):
    """From the index that pip names. `pip download` would run the package's code on the host."""
    page = f"{dict(ask_tools(offline=True))['pip'].indexes[0].rstrip('/')}/{name}/"
    with urlopen(page, timeout=60) as listing:
        link = re.search(rf'href="([^"]*{name}-{version}\.tar\.gz)', listing.read().decode())[1]
    with urlopen(urljoin(page, link), timeout=60) as download:
        return download.read()


def from_crates(folder, name, version):
    manifest = (
        f'[package]\nname = "a"\n[lib]\npath = "a.rs"\n[dependencies]\n{name} = "={version}"\n[workspace]\n'
    )
    (folder / "Cargo.toml").write_text(manifest)
    subprocess.run(["env", f"CARGO_HOME={folder}", "cargo", "fetch", "--quiet"], cwd=folder, check=True)
    return next(folder.glob(f"registry/cache/*/{name}-{version}.crate")).read_bytes()


def from_debian(folder, name, version):
    """With lists of its own, so that the host's apt stays as it is."""
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(debian.host_sources()[0].replace("deb ", "deb-src ", 1))
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": ".",
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / place}" for key, place in places.items())]
    for command in (["update"], ["source", "--download-only", f"{name}={version}"]):
        subprocess.run([*apt, *command], cwd=folder, check=True, capture_output=True)
    return next(path for path in folder.glob("*.orig.tar.*") if path.suffix != ".asc").read_bytes()


def unpack(archive, into):
    """The archive's one directory."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(into, filter="data")
    (top,) = into.iterdir()
    return top


def npm_package(name, version):
    """The folder of a package without dependencies, fetched once. None of its scripts is run."""
    folder = programs.cache_dir() / "tests" / f"{name}-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    with flocked(folder / "lock"):
        if not (folder / "whole").exists():
            pack = ["npm", "pack", "--silent", "--ignore-scripts", f"{name}@{version}"]
            subprocess.run(pack, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            unpack((folder / f"{name}-{version}.tgz").read_bytes(), folder / "files")
            (folder / "whole").touch()
    return folder / "files" / "package"


def conda_programs(*packages, alone=False):
    """The `bin` of these packages of conda-forge, installed once. `alone` leaves their dependencies out."""
    prefix = programs.cache_dir() / "tests" / "-".join(packages).replace("=", "-")
    prefix.parent.mkdir(exist_ok=True)
    with flocked(prefix.parent / "lock"):
        if not (prefix / "whole").exists():
            server = programs.own_conda_mirror() or programs.public_conda_server(Outbound.of_environment())
            options = ["--yes", "--quiet", "--root-prefix", prefix.parent / "root"]
            options += ["--override-channels", "-c", f"{server}/conda-forge"]
            micromamba = programs.micromamba(Outbound.of_environment(), print)
            runnable = shutil.copy(micromamba, prefix.parent / "micromamba")
            os.chmod(runnable, 0o755)
            subprocess.run(
                [runnable, "create", *options, *["--no-deps"] * alone, "-p", prefix, *packages], check=True
            )
            (prefix / "whole").touch()
    return prefix / "bin"
