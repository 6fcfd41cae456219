"""What configures the package managers of one run."""

from dataclasses import dataclass, field

from runner.wall.spec import FILES_DIR


@dataclass
class ClientSetup:
    env: dict[str, str]
    """The project's and the policy's variables, as the run gets them."""
    files: dict[str, bytes] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    """Shell commands, for the clients that read only from the home."""

    @property
    def start(self) -> tuple[str, ...]:
        """What goes before a run's program."""
        script = f'{{ {"; ".join(self.steps)}; }} 2>/dev/null; exec "$@"'
        return ("/bin/sh", "-c", script, "sh") if self.steps else ()

    def link(self, name: str, text: str) -> None:
        """In a later run a link leads nowhere, where a copy would still apply. An existing file stays."""
        source = f"{FILES_DIR}/home/{name}"
        self.files[source] = text.encode()
        self.steps.append(
            f"[ -L ~/{name} ] || {{ mkdir -p ~/./{name.rpartition('/')[0]}; ln -sT {source} ~/{name}; }}"
        )
