"""A snapshot serves another commit only where setup would have left the same there."""

import subprocess

import pytest

from runner.checkout.core.git import Git
from runner.checkout.core.manifest import list_tree, read_manifest, set_times, write_manifest
from runner.environments import reads
from tests.support.git import commit_files, git, make_repo

FILES = {
    "README.md": "words",
    "deps.lock": "one",
    "empty.cfg": "",
    "install.sh": "test ! -f src/hook.py || touch hooked",
    "docs/guide.md": "words",
    "src/app.py": "code",
    "src/other.py": "code",
}
COPY = "cat deps.lock > out"


def serves(tmp_path, setup, edits):
    repo = make_repo(tmp_path / "repo", FILES)
    own, other = git(repo, "rev-parse", "HEAD"), commit_files(repo, edits)
    git(tmp_path, "clone", "-q", "repo", "clone")
    git(clone := tmp_path / "clone", "reset", "-q", "--hard", own)
    host, store = Git.at(repo / ".git"), tmp_path / "store"
    write_manifest(store, clone, own, list_tree(host, own), (clone.stat().st_uid, clone.stat().st_gid))
    head, before = (clone / ".git/HEAD").read_bytes(), reads.watch_git_dir(clone / ".git")
    set_times(store, clone, 10**18)

    subprocess.run(["bash", "-ec", setup], cwd=clone, check=True, capture_output=True)

    traces = reads.traces_in(clone, (manifest := read_manifest(store)).directories)
    if reads.saw_history(reads.traces_in(clone / ".git", before), head):
        return False
    return reads.Inputs.of(traces, setup, host, manifest).are_alike(host, own, other)


@pytest.mark.parametrize(
    ("setup", "edits"),
    [
        (COPY, {"README.md": "more words", "src/app.py": "more code"}),
        (COPY, {"src/new.py": "code", "NEWS.md": "words", "src/other.py": None}),
        ("ls . src", {"src/app.py": "more code", "docs/new.md": "words"}),
        ("git config core.hooksPath .hooks", {"src/app.py": "more code"}),
    ],
)
def test_a_change_to_what_setup_never_saw_keeps_the_snapshot(tmp_path, setup, edits):
    assert serves(tmp_path, setup, edits)


@pytest.mark.parametrize(
    ("setup", "edits"),
    [
        (COPY, {"deps.lock": "two"}),
        ("cp -a src out", {"src/app.py": "more code"}),
        ("tar --atime-preserve -cf out deps.lock", {"deps.lock": "two"}),
        ("ln src/app.py out", {"src/app.py": "more code"}),
        ("mv src moved", {"src/app.py": "more code"}),
        ("echo new > src/app.py", {"src/app.py": "more code"}),
        ("touch docs/made.md", {"docs/made.md": "words"}),
        ("ls src > out", {"src/new.py": "code"}),
        ("ls src > out", {"src/other.py": None}),
        ("sh install.sh", {"src/hook.py": "code"}),
        ("test -f src/other.py", {"src/other.py": None}),
        ("test -d docs", {"docs/guide.md": None}),
        ("stat -c %s README.md > out", {"README.md": "more words"}),
        ("test -s README.md", {"README.md": ""}),
        ("test -s empty.cfg || true", {"empty.cfg": "now set"}),
        (COPY, {".npmrc": "a tool looks for this"}),
        (COPY, {"src/__init__.py": "and for this"}),
        (COPY, {"patches/fix.js": "and for this folder"}),
        (COPY, {".gitignore": "out"}),
        ("git describe --always > out", {"README.md": "more words"}),
        ("git ls-files > out", {"README.md": "more words"}),
        ("cat .git/refs/heads/* > out", {"README.md": "more words"}),
    ],
)
def test_a_change_to_what_setup_may_have_seen_does_not(tmp_path, setup, edits):
    assert not serves(tmp_path, setup, edits)
