"""Real git repositories for tests, made without the host's git configuration."""

import os
import subprocess
import tempfile
from pathlib import Path

ENV = {
    "LC_ALL": "C",
    "HOME": "/nonexistent",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


def git(cwd, *args, stdin=b"") -> str:
    """Git's output, stripped. A failure fails the test with git's message."""
    env = {**ENV, "PATH": os.environ["PATH"]}
    done = subprocess.run(["git", *map(str, args)], cwd=cwd, env=env, input=stdin, capture_output=True)
    assert done.returncode == 0, f"git {args}: {os.fsdecode(done.stderr)}"
    return os.fsdecode(done.stdout).strip()


def write_files(root, files: dict) -> None:
    """Write text or bytes by relative path. None deletes the file."""
    for name, content in files.items():
        path = Path(root) / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit_files(repo, files: dict, message="Change files") -> str:
    """Commit in a working copy, ignored files included, and return the commit's id."""
    write_files(repo, files)
    git(repo, "add", "--all", "--force")
    git(repo, "commit", "--quiet", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def push_files(remote, files: dict, branch="main") -> str:
    """Add somebody else's commit to an existing branch of a bare repository."""
    with tempfile.TemporaryDirectory() as clone:
        git(clone, "clone", "--quiet", "--branch", branch, remote, ".")
        commit = commit_files(clone, files)
        git(clone, "push", "--quiet", "origin", branch)
    return commit


def make_repo(path, files: dict, bare=False) -> Path:
    """A repository whose branch `main` has one commit with these files, or no commit without any."""
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--template=", "--initial-branch=main", *(["--bare"] if bare else []))
    if files and bare:
        with tempfile.TemporaryDirectory() as work:
            git(make_repo(work, files), "push", "--quiet", path.absolute(), "main")
    elif files:
        commit_files(path, files, "Start")
    return path


def add_submodules(repo, submodules):
    for path, (url, commit) in submodules.items():
        git(repo, "config", "-f", ".gitmodules", f"submodule.{path}.path", path)
        git(repo, "config", "-f", ".gitmodules", f"submodule.{path}.url", url)
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    git(repo, "add", ".gitmodules")
    git(repo, "commit", "-qm", "Add submodules")
