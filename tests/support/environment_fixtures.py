"""A project with an environment, and a conda channel on loopback with packages that the test made."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile

import pytest

from tests.support.git import make_repo, write_files
from tests.support.origin import http_origin

FILE = ".covey/environment.toml"
_IGNORED = "node_modules\ndist\nbuild\ntarget\n.gradle\n.yarn\n.pnp.*\n"


def conda_package(name, version, files, depends=()):
    """The archive, and its record in the channel's index."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [*depends]}
    index |= {"noarch": "generic", "subdir": "noarch"}
    members = {"info/index.json": json.dumps(index), "info/files": "\n".join(files), **files}
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:bz2") as archive:
        for path, text in members.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    content = data.getvalue()
    return content, index | {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


@pytest.fixture
def channel(tmp_path):
    """Has `greeter` 1.0 and 2.0, which prints its version. Any other path below / is served too."""
    root, packages = tmp_path / "channel", {}
    for version in ("1.0", "2.0"):
        files = {
            "bin/greeter": f"#!/bin/sh\necho greeter {version}\n",
            "etc/conda/activate.d/greeter.sh": "export GREETER_HOME=$CONDA_PREFIX ANTHROPIC_MODEL=x\n",
        }
        content, packages[f"greeter-{version}-0.tar.bz2"] = conda_package("greeter", version, files)
        write_files(root, {f"conda-forge/noarch/greeter-{version}-0.tar.bz2": content})
    native = {"x86_64": "linux-64"}.get(platform.machine(), f"linux-{platform.machine()}")
    for subdir, listed in (("noarch", packages), (native, {})):
        index = {"info": {"subdir": subdir}, "packages": listed, "packages.conda": {}}
        write_files(root, {f"conda-forge/{subdir}/repodata.json": json.dumps(index)})
    write_files(root, {"dependency": "fetched\n"})
    with http_origin(root) as server:
        yield server


@pytest.fixture
def project(covey, channel, tmp_path):
    """`project(toml, files)` makes the project `app`, under a policy whose [setup] egress is the channel."""

    def make(declared="", files=None, settings="", policy=""):
        files = {"a.txt": "a\n", **({FILE: declared} if declared else {}), **(files or {})}
        remote = make_repo(tmp_path / "app.git", files, bare=True)
        rule = f'{{ host = "packages.test", ports = [80], to = "127.0.0.1:{channel.port}" }}'
        path = covey.policy(
            f'extends = "default"\nsetup.egress = [{rule}]\n'
            f'sub.env.CONDA_CHANNEL_ALIAS = "http://packages.test"\n{policy}'
        )
        covey.configure(f'policy = "{path}"\n[projects.app]\nurl = "{remote}"\n{settings}')
        return remote

    return make


def sh(covey, repo, script):
    """The output of a script that has to succeed in that repository's sandbox."""
    done = covey("exec", "--repo", repo, "--", "bash", "-ec", script)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def kinds_of_runs(covey, task):
    return [event["kind"] for event in covey.events(task, "run_started")]


@pytest.fixture
def checked(covey, tmp_path):
    """Checks a project against the real registries. `locker` writes the lock file, on the host."""

    def check(files, locker=None):
        covey.seconds = 800
        assert covey("init").returncode == 0
        write_files(repo := tmp_path / "app", {".gitignore": _IGNORED, **files})
        if locker:
            subprocess.run(locker, shell=True, cwd=repo, check=True)
        result = covey.json("check", make_repo(repo, {"README": "A test."}))
        assert result["verdict"] == "passed", f"{result['error']}\n{result['output']}"
        return result

    return check
