"""Where things lie in the state directory, and the files that ship with the package."""

import os
from dataclasses import dataclass
from pathlib import Path

from runner.base.errors import UsageError
from runner.base.locks import flocked, is_locked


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
        paired = root / "work-dir"
        work_dir = work_dir or (paired.readlink() if paired.is_symlink() else None)
        state = cls(root.resolve(), work_dir and work_dir.resolve())
        if state.shared != state.root:
            try:
                state._pair(paired)
            except OSError as error:
                raise UsageError(
                    f"Cannot use {state.shared} as work_dir: {error.strerror}. Name one that you own."
                ) from error
        return state

    def _pair(self, paired: Path) -> None:
        """Each directory links to the other. Without its checkouts in sight, `gc` would remove their mirrors.

        A checkout finds its mirror through the link, so either directory can move.
        """
        link = self.shared / "mirrors"
        owner = link.readlink().parent if link.is_symlink() else None
        if owner and owner != self.root and owner.exists():
            raise UsageError(
                f"The work_dir {self.shared} belongs to the state directory {owner}. "
                f"Name another, or remove {link} if that one is no longer used."
            )
        if paired.is_symlink() and not self.work.exists():
            raise UsageError(
                f"The work_dir {self.shared} lacks the work of {self.root}. Mount or restore it. "
                f"To start without that work, remove {paired}."
            )
        if any(self.root.glob("work/*")):
            raise UsageError(
                f"{self.root} holds work from before work_dir was set. "
                f"Move its work/, snapshots/ and agents/*/wiki/ to {self.shared}."
            )
        self.shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The top may be a volume's root, which is open to others and not ours to change.
        for folder in (self.work, self.snapshots, self.shared / "agents"):
            folder.mkdir(mode=0o700, exist_ok=True)
        for source, target in ((link, self.mirrors), (paired, self.shared)):
            if not (source.is_symlink() and source.readlink() == target):
                (draft := source.with_name(f".link-{os.urandom(4).hex()}")).symlink_to(target)
                draft.replace(source)

    @property
    def shared(self) -> Path:
        """Where all lies that sandboxes mount."""
        return self.work_dir or self.root

    @property
    def tasks(self) -> Path:
        """Per task: the event log, the recording and saved patches."""
        return self.root / "tasks"

    @property
    def index(self) -> Path:
        """The index of the tasks, which is made again from their logs."""
        return self.root / "index"

    @property
    def changed(self) -> Path:
        """An empty file for each task whose log has grown since `covey serve` last looked."""
        return self.index / "changed"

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
    def is_served(self) -> bool:
        """Whether `covey serve` runs. One that starts just now waits at the gate, and is not refused."""
        with flocked(self.service / "gate"):
            return is_locked(self.service / "lock")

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

    @property
    def filled_by(self) -> Path:
        """A link whose text is the task that filled the disk. So short a link needs no free space."""
        return self.root / "filled-by"

    def relocated(self, checkout: str) -> str:
        """A checkout's stored host path, as it is after the state directory was moved or restored."""
        match checkout.split("/")[-4:]:
            case ["work", owner, "repos", name]:
                return f"{self.work}/{owner}/repos/{name}"
        return checkout

    def saved_from(self, checkout: str) -> Path:
        """Where the work of a checkout goes, by its path."""
        return self.saved(Path(checkout).parent.parent.name.partition(".")[0])

    def saved(self, task: str) -> Path:
        """The work that `gc` has saved from a task's checkouts. Only a person removes it."""
        return self.root / "saved" / task

    def agent(self, name: str) -> Path:
        """An agent's daily ledger and history."""
        return self.root / "agents" / name

    def agent_files(self, name: str) -> Path:
        """Its wiki."""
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
