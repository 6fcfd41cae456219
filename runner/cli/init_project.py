"""`init --project`: adds a project, and tries it."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from runner.app import App
from runner.checkout.core.address import Address
from runner.cli.common import note, say
from runner.cli.driving import drive
from runner.cli.host import print_diagnosis
from runner.config.settings import Project
from runner.diagnosis.doctor import Diagnosis
from runner.diagnosis.new_project import try_access, try_work
from runner.install.pasted import find_place
from runner.install.projects import Wish, add_project
from runner.install.settings_file import SettingsFile
from runner.store.task_state import TaskState
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo


def add_and_try(
    path: Path, address: Address, wish: Wish, *, offline: bool, check: bool, quiet: bool
) -> dict[str, Any]:
    """A project that cannot be reached is not added, so a typing mistake leaves nothing to clean up."""
    checks: list[Diagnosis] = []

    def tell(text: str) -> None:
        if not quiet:
            say(text)

    def passes(found: Iterable[Diagnosis]) -> bool:
        for one in found:
            checks.append(one)
            if not quiet:
                print_diagnosis(one)
        return all(one.status != "failed" for one in checks)

    file = SettingsFile.read(path)
    place = find_place(address, wish.forge, file.settings(), offline=offline)
    if place.had_secret:
        note("covey: The login in that address was left out. A token belongs in a variable.")
    file, name = add_project(file, place, wish)
    settings = file.settings()
    project = settings.project(name)
    tell(f"Project {name}: {place.url} ({project.forge or 'no forge is known there; --forge names one'})")
    if is_reached := offline or passes(try_access(settings, project)):
        file.save()
        tell("\n".join(f"Added {said}" for said in file.added) or "The settings have all of it already.")
    if is_reached and not offline:
        covey = App(settings)
        passes(try_work(settings, project, covey.backend, partial(_check, covey, name) if check else None))
    if is_well := passes(()):
        tell(_next_step(project, offline))
    elif is_reached or not file.added:
        tell("Mend what failed, and run this command again.")
    else:
        tell(
            "The project was not added. Mend what failed, and run this command again. If it needs more "
            "keys, such as ssh_key or ca_file, add it with --offline first and edit the settings."
        )
    return {
        "ok": is_well,
        "project": name,
        "added": file.added if is_reached else (),
        "checks": [one._asdict() for one in checks],
    }


def _check(covey: App, project: str) -> TaskState:
    state = drive(partial(covey.start, NewTask("check", repo=Repo(project))), show="steps")
    if state.status == "stopped":
        raise typer.Abort
    return state


def _next_step(project: Project, offline: bool) -> str:
    if offline:
        return "Nothing was tried. Next: run this command without --offline."
    if project.triggers and project.triggers.label:
        return f"Next: run `covey serve`, and put the label {project.triggers.label} on an issue."
    return f'Next: covey code {project.name} "..."'
