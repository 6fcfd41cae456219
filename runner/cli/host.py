"""`doctor` and `image build`."""

from typing import TYPE_CHECKING, Annotated

import typer

from runner.app import App, backend_for
from runner.base.text import one_line
from runner.cli.common import Json, commands, examples, note, print_json, say

if TYPE_CHECKING:
    from runner.diagnosis.doctor import Diagnosis

app = commands()
image_app = commands("Build the sandbox image.")
app.add_typer(image_app, name="image")

_COLORS = {"ok": "green", "warning": "yellow", "failed": "red"}


def print_diagnosis(check: "Diagnosis") -> None:
    line = f"{check.status:<8} {one_line(check.name):<20} {one_line(check.detail, 1000)}"
    say(line, color=_COLORS[check.status])


@app.command(epilog=examples("covey doctor", "covey doctor --project shop --json"))
def doctor(
    project: Annotated[
        str | None,
        typer.Option("--project", metavar="NAME", help="Also try this project's remote and forge."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also run one real turn of Claude Code, for at most $0.50.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check that this host can run tasks, with a real sandbox.

    It tries the settings, the engine, the image, the disk and the model's credential, and each failure names
    its next step. The exit status is 1 if any fails.
    """
    from runner.diagnosis.doctor import run_checks

    checks = []
    for check in run_checks(backend_for, project, live=live):
        checks.append(check)
        if not as_json:
            print_diagnosis(check)
    healthy = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    raise typer.Exit(0 if healthy else 1)


@image_app.command(
    epilog=examples(
        "covey image build",
        "covey image build --from my-toolchain:latest",
        "covey image build --claude-code latest",
    )
)
def build(
    base: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="IMAGE", help="Add what the runner needs to this Debian or Ubuntu image."
        ),
    ] = None,
    claude_code: Annotated[
        str | None,
        typer.Option(
            "--claude-code",
            metavar="VERSION",
            help="Move to this release, after a self-test: a number, latest, stable or pinned.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the image, unless it is up to date, and print its tag."""
    from runner.diagnosis import switch

    image = switch.build(App().settings, base, claude_code, note)
    if as_json:
        print_json({"image": image})
        return
    say(image)
    if base:
        note(f'To use it, set COVEY_IMAGE={image}, or `image = "{image}"` for a project.')
