"""Where things lie in the state directory, and the files that ship with the package."""

import os
from dataclasses import dataclass
from pathlib import Path

from runner.base.errors import UsageError


@dataclass(frozen=True)
class StateDir:
    """The directories below are siblings, so no mount source lies under a writable mount."""

    root: Path
    work_dir: Path | None = None

    @classmethod
    def create(cls, root: Path, work_dir: Path | None = None) -> "StateDir":
        """Open the directory, making it if need be, for its owner alone."""
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.stat().st_mode & 0o077:
                root.chmod(0o700)
        except OSError as error:
            raise UsageError(
                f"Cannot use {root} as the state directory: {error.strerror}. "
                "Set COVEY_STATE_DIR to a directory that you own."
            ) from error
        state = cls(root.resolve(), work_dir and work_dir.resolve())
        if state.shared != state.root:
            state._join()
        return state

    def _join(self) -> None:
        """A checkout finds its mirror by a relative path, so that either directory can move."""
        link = self.shared / "mirrors"
        try:
            self.shared.mkdir(mode=0o700, parents=True, exist_ok=True)
            owner = link.readlink().parent if link.is_symlink() else None
            if owner and owner != self.root and owner.exists():
                raise UsageError(
                    f"The work_dir {self.shared} belongs to the state directory {owner}. "
                    f"Name another, or remove {link} if that one is no longer used."
                )
            if owner != self.root:
                (draft := self.shared / f".mirrors-{os.urandom(4).hex()}").symlink_to(self.mirrors)
                draft.replace(link)
        except OSError as error:
            raise UsageError(
                f"Cannot use {self.shared} as work_dir: {error.strerror}. Name one that you can write to."
            ) from error

    @property
    def shared(self) -> Path:
        """Where all lies that sandboxes mount."""
        return self.work_dir or self.root

    @property
    def tasks(self) -> Path:
        """Per task: the event log, the recording and saved patches."""
        return self.root / "tasks"

    @property
    def work(self) -> Path:
        """Per task or member: its home and its checkouts."""
        return self.shared / "work"

    @property
    def mirrors(self) -> Path:
        return self.root / "mirrors"

    @property
    def snapshots(self) -> Path:
        """Installed tools, and what the setup of each baseline left."""
        return self.shared / "snapshots"

    @property
    def sandboxes(self) -> Path:
        """Per living container: its sockets and read-only files."""
        return self.root / "sandboxes"

    @property
    def sandbox_locks(self) -> Path:
        """A file for each sandbox that is being made or removed."""
        return self.root / "sandbox-locks"

    @property
    def demos(self) -> Path:
        """Per `covey demo`: the sample's remote and the timeline."""
        return self.root / "demos"

    @property
    def service(self) -> Path:
        """The lock and the token of `covey serve`."""
        return self.root / "service"

    @property
    def providers(self) -> Path:
        """A file for each address of a model API that has answered."""
        return self.root / "providers"

    @property
    def receipts(self) -> Path:
        """The install's signing key, and the chain of receipts."""
        return self.root / "receipts"

    @property
    def listeners(self) -> Path:
        """An empty file for each port that `covey serve` listens on."""
        return self.root / "listeners"

    def relocated(self, checkout: str) -> str:
        """A checkout's stored host path, as it is after the state directory was moved or restored."""
        match checkout.split("/")[-4:]:
            case ["work", owner, "repos", name]:
                return f"{self.work}/{owner}/repos/{name}"
        return checkout

    def agent(self, name: str) -> Path:
        """An agent's daily ledger and history."""
        return self.root / "agents" / name

    def agent_files(self, name: str) -> Path:
        """Its wiki and package caches."""
        return self.shared / "agents" / name


def xdg_dir(variable: str, fallback: str) -> Path:
    """Our folder in an XDG base directory. The specification ignores relative values."""
    value = Path(os.environ.get(variable, ""))
    return (value if value.is_absolute() else Path.home() / fallback) / "covey"


def shipped(folder: str) -> Path:
    """`images` or `policies`: inside the package in a wheel, beside it in a source tree."""
    package = Path(__file__).parents[1]
    packed = package / "data" / folder
    return packed if packed.is_dir() else package.parent / folder
