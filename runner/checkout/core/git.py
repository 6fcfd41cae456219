"""Runs the host's git in an environment built from nothing."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.base.errors import TargetError, UsageError
from runner.base.processes import run_process
from runner.base.text import one_line

_ENV = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_AUTHOR_NAME": "covey-runner",
    "GIT_AUTHOR_EMAIL": "covey-runner@localhost",
    "GIT_COMMITTER_NAME": "covey-runner",
    "GIT_COMMITTER_EMAIL": "covey-runner@localhost",
}
_NO_HOST_CONFIG = {
    "HOME": "/nonexistent",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
}
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsync": "loose-object,reference",
    "core.fsyncMethod": "batch",
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    "core.protectHFS": "true",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
}
# What git needs to find the user's own configuration, and with it their ignore rules and line endings.
_USER_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "SUDO_UID")


class GitError(TargetError):
    """Git failed. `stderr` is all that it said."""

    def __init__(self, command: str, stderr: str) -> None:
        self.stderr = stderr
        said = " ".join(line for line in stderr.splitlines() if not line.startswith("hint:"))
        self.reason = one_line(said.replace("fatal: ", ""), 400).rstrip(".")
        super().__init__(f"git {command} failed: {self.reason}.")


@dataclass(frozen=True)
class Git:
    """One way of calling git. Settings travel in the environment, so none shows in a process list."""

    env: Mapping[str, str] = field(repr=False)
    config: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path = Path("/")
    timeout: float = 3600
    umask: int = 0o022
    interruptible: bool = False
    """Whether a stop ends it. Local work is finished instead, so that a stopped run still gets its lists."""

    @classmethod
    def at(cls, git_dir: Path | None) -> "Git":
        """Git in a repository that only the host writes, or in none."""
        return cls({**_NO_HOST_CONFIG, "GIT_DIR": str(git_dir or os.devnull)})

    @classmethod
    def of_user(cls, directory: Path) -> "Git":
        """Git in the user's own repository, under their configuration and umask."""
        env = {name: os.environ[name] for name in _USER_VARIABLES if name in os.environ}
        return cls(env, cwd=directory, umask=-1)

    def with_env(self, **env: str | Path) -> "Git":
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def with_config(self, config: Mapping[str, str]) -> "Git":
        return replace(self, config={**self.config, **config})

    def without_syncing_refs(self) -> "Git":
        """For a fetch that may bring thousands of tags, each of which would wait for the disk."""
        return self.with_config({"core.fsync": "loose-object"})

    def in_tree(self, work_tree: Path) -> "Git":
        return replace(self.with_env(GIT_WORK_TREE=work_tree), cwd=work_tree)

    def attempt(self, *args: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run git, and leave its exit status to the caller."""
        try:
            return run_process(
                ["git", *args],
                stdin=stdin,
                env=self._environment(),
                cwd=self.cwd,
                timeout=self.timeout,
                umask=self.umask,
                interruptible=self.interruptible,
            )
        except subprocess.TimeoutExpired:
            raise GitError(args[0], f"it did not end within {self.timeout:.0f} seconds") from None
        except OSError as error:
            raise UsageError(
                f"Cannot run git in {self.cwd}: {error.strerror}. Check that git 2.39 or later is installed."
            ) from None

    def run(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode not in ok:
            raise GitError(args[0], os.fsdecode(done.stderr))
        return done.stdout

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def succeeds(self, *args: str) -> bool:
        return self.attempt(*args).returncode == 0

    def commit_id(self, revision: str) -> str | None:
        found = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return found.stdout.decode().strip() if found.returncode == 0 else None

    def _environment(self) -> dict[str, str]:
        config = {**_CONFIG, **self.config}
        env = {"PATH": os.environ.get("PATH", os.defpath), **_ENV, **self.env}
        for number, (key, value) in enumerate(config.items()):
            env[f"GIT_CONFIG_KEY_{number}"] = key
            env[f"GIT_CONFIG_VALUE_{number}"] = value
        return env | {"GIT_CONFIG_COUNT": str(len(config))}


def init_bare(git_dir: Path, object_format: str) -> Git:
    git = Git.at(git_dir)
    git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
    return git


def object_format(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


def join_nul(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


def split_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
