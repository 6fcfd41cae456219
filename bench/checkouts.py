"""Checkouts and change lists against plain git, on 50,000 files."""

import itertools
import os
import subprocess
import tempfile
from pathlib import Path

from bench.startup import medians
from runner.checkout.changes.lists import compute_changes
from runner.checkout.sources.lookup import source_for
from runner.checkout.workspace import Workspace
from runner.config.settings import Settings
from runner.wall.spec import sandbox_user

FILES = 50_000
PER_DIRECTORY = 100
COMMITS = 21
CHANGED = 10
SAMPLES = 5


def _git(cwd: Path, *args: str, stdin: bytes = b"") -> None:
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *args], cwd=cwd, env=env, input=stdin, capture_output=True, check=True)


def _path(number: int) -> str:
    return f"dir{number // PER_DIRECTORY}/file{number}.txt"


def _make_source(path: Path, files: int) -> None:
    """Files of 1 KB; each commit after the first rewrites a hundredth of them."""
    stream = []
    for commit in range(COMMITS):
        stream.append(f"commit refs/heads/main\ncommitter Bench <bench@example.com> {commit} +0000\ndata 0\n")
        for number in range(commit, files, 100 if commit else 1):
            text = os.urandom(128).hex() * 4
            stream.append(f"M 100644 inline {_path(number)}\ndata {len(text)}\n{text}\n")
    _git(path.parent, "init", "--bare", "--initial-branch=main", path.name)
    _git(path, "fast-import", stdin="".join(stream).encode())


def _measure_size(root: Path, files: int) -> dict[str, list[float]]:
    _make_source(root / "big.git", files)
    settings = Settings(state_dir=root / "state")
    source = source_for(str(root / "big.git"), settings)
    names = (f"copy{number}" for number in itertools.count())

    def check_out(owner: str) -> Workspace:
        workspace = Workspace(settings.state, owner, sandbox_user())
        workspace.checkout(source, settings, reap=print)
        return workspace

    def clone(name: str) -> None:
        _git(root, "clone", f"--depth={settings.history_depth}", (root / "big.git").as_uri(), name)

    (checkout,) = check_out("warm").all()
    clone("plain")
    creation = medians([lambda: check_out(next(names)), lambda: clone(next(names))], SAMPLES)
    for tree in (checkout.path, root / "plain"):
        for number in range(0, files, files // CHANGED):
            (tree / _path(number)).write_text("changed\n")
    assert len(compute_changes(checkout).changed_files) == CHANGED
    listing = medians(
        [lambda: compute_changes(checkout), lambda: _git(root / "plain", "status", "--porcelain")],
        3 * SAMPLES,
    )
    return {"checkout": creation, "lists": listing}


def measure() -> list[tuple[str, float, float, float]]:
    """The work, its seconds, the reference's seconds, and the highest ratio that passes."""
    with tempfile.TemporaryDirectory() as big, tempfile.TemporaryDirectory() as small:
        full, tenth = _measure_size(Path(big), FILES), _measure_size(Path(small), FILES // 10)
    return [
        ("lists of 50,000 files, against git status", *full["lists"], 4.0),
        ("checkout of 50,000 files, against git clone", *full["checkout"], 1.3),
        ("lists of 50,000 files, against 5,000", full["lists"][0], tenth["lists"][0], 12.0),
        ("checkout of 50,000 files, against 5,000", full["checkout"][0], tenth["checkout"][0], 12.0),
    ]
