"""What `covey doctor` checks. A check that depends on a failed one is left out."""

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from runner.base.disk import free_disk, keeps_change_times
from runner.base.errors import CoveyError, DamagedError, UsageError
from runner.base.state import StateDir
from runner.claude.harness_dir.contents import read_contents
from runner.claude.release import describe, read_choice
from runner.config.load import load_settings
from runner.config.secret_source import read_token
from runner.config.settings import Settings
from runner.diagnosis.live import one_turn
from runner.diagnosis.starting import check_agents, check_credential, provider_holds
from runner.diagnosis.switch import needs_test
from runner.forges.probe import probe_project
from runner.install.recipe import NO_INSTALLER
from runner.install.selftest import selftest
from runner.service.own_secrets import service_token
from runner.upkeep.damage import find_damage
from runner.wall.backend import Backend


class Diagnosis(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str


def _attempt(name: str, probe: Callable[[], str]) -> Generator[Diagnosis, None, bool]:
    try:
        check = Diagnosis(name, "ok", probe())
    except (CoveyError, OSError) as error:
        check = Diagnosis(name, "failed", str(error))
    yield check
    return check.status == "ok"


def run_checks(
    backend_for: Callable[[Settings], Backend], project_name: str | None, *, live: bool = False
) -> Iterator[Diagnosis]:
    try:
        settings = load_settings()
    except CoveyError as error:
        yield Diagnosis("settings", "failed", str(error))
        return
    project = settings.project(project_name) if project_name else None
    yield Diagnosis(
        "settings", "ok", str(settings.config or "no file; the environment and the defaults apply")
    )
    yield from (Diagnosis("settings", "warning", warning) for warning in settings.warnings)
    yield from _attempt("git", _git)
    credential = next(_attempt("credential", lambda: check_credential(settings)))
    if (yield from _attempt("state", lambda: _state(settings.state.root))):
        has_room = yield from _attempt("disk", lambda: _disk(settings))
        if not keeps_change_times(settings.state):
            yield Diagnosis(
                "work_dir", "warning", "It is not on a local disk, so the change lists read every file."
            )
        if settings.accept_unenforced:
            yield Diagnosis(
                "limits", "warning", f"These may go unenforced: {', '.join(settings.accept_unenforced)}."
            )
        yield from _stored(settings.state)
        yield from _harness_dirs(settings)
        backend, image = backend_for(settings), (project and project.image) or settings.image
        yield from _release(settings)
        if (yield from _sandbox(backend, settings.state, image)) and has_room:
            has_credential = credential.status == "ok"
            yield from _attempt(
                "agents", lambda: check_agents(settings, backend, has_credential=has_credential)
            )
            # Once for each model and policy, since each turn is paid for.
            for agent in {(one.model, one.policy): one for one in settings.agents.values()}.values():
                if live and has_credential:
                    yield from _attempt("model", partial(one_turn, settings, backend, agent))
        yield from _attempt("service", lambda: _service(settings))
        # A live turn has asked the provider itself. The service lets its tasks go once that is answered.
        with suppress(CoveyError, OSError):  # The line on stored files says so.
            for hold in () if live else provider_holds(settings):
                advice = "`covey doctor --live` tries again at once."
                yield Diagnosis("queue", "failed" if hold.is_fault else "warning", f"{hold.reason} {advice}")
    for name in settings.mcp:
        yield from _attempt(f"mcp {name}", partial(_server, settings, name))
    yield credential
    if project:
        for name, passed, detail in probe_project(settings, project):
            yield Diagnosis(f"project {name}", "ok" if passed else "failed", detail)


def _harness_dirs(settings: Settings) -> Iterator[Diagnosis]:
    for folder in dict.fromkeys(filter(None, map(settings.harness_dir_of, settings.agents.values()))):
        try:
            contents = read_contents(settings, folder)
        except CoveyError as error:
            yield Diagnosis("harness_dir", "failed", str(error))
        else:
            detail = f"{folder}: {contents.summary}. {contents.warning}".strip()
            yield Diagnosis("harness_dir", "warning" if contents.warning else "ok", detail)


def _release(settings: Settings) -> Iterator[Diagnosis]:
    """A cluster has no choice of its own: its image decides."""
    with suppress(DamagedError):  # The image's line says so.
        if choice := settings.backend == "docker" and read_choice(settings.state):
            if needs_test(choice):
                advice = "It has not been tested since covey-runner was upgraded. Run `covey image build`."
                yield Diagnosis("claude code", "warning", f"{describe(choice)}. {advice}")
            else:
                yield Diagnosis("claude code", "ok", describe(choice))


def _service(settings: Settings) -> str:
    if settings.daemon_token:
        service_token(settings)
    if oidc := settings.service.oidc:
        read_token(oidc.client_secret_env, None, "the sign-in")
    for name, project in settings.projects.items():
        if project.triggers:
            read_token(project.triggers.secret_env, None, f"the webhook of project {name}")
    return "the secrets that its settings name can be used"


def _server(settings: Settings, name: str) -> str:
    async def count() -> int:
        from runner.actions.bridge_client import Connection

        connection = Connection(settings, name)
        try:
            return len(await connection.tools())
        finally:
            await connection.close()

    return f"started; tools offered: {asyncio.run(count())}"


def _git() -> str:
    if not shutil.which("git"):
        raise UsageError("git is not on PATH. Install it.")
    done = subprocess.run(["git", "--version"], capture_output=True, text=True)
    if done.returncode:
        raise UsageError(f"git does not start ({done.stderr.strip()}). Install it again.")
    return done.stdout.strip()


def _state(root: Path) -> str:
    try:
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        raise UsageError(
            f"Cannot write to {root}: {error.strerror}. Set COVEY_STATE_DIR to another place."
        ) from error
    return str(root)


def _disk(settings: Settings) -> str:
    free = free_disk(settings.state)
    detail = f"{free / 2**30:.1f} GiB free; runs stop below {settings.min_free_disk / 2**30:.1f} GiB"
    if free < settings.min_free_disk:
        raise UsageError(f"{detail}. Free some space, for example with `covey gc`.")
    return detail


def _stored(state: StateDir) -> Iterator[Diagnosis]:
    found = find_damage(state, thorough=True)
    yield from (Diagnosis("stored files", "failed", str(damage)) for damage in found)
    if not found:
        yield Diagnosis("stored files", "ok", "every record and log can be read")


def _sandbox(backend: Backend, state: StateDir, image: str | None) -> Generator[Diagnosis, None, bool]:
    """Returns whether the engine has the image."""

    def engine() -> str:
        info = backend.check()
        return f"{info.name} {info.version} at {info.address}"

    def try_out() -> str:
        version = asyncio.run(selftest(backend, state, backend.image(image).name))
        return f"started, reached the host through a socket, and ran {version}"

    if not (yield from _attempt("engine", engine)):
        return False
    yield from (Diagnosis(name, "warning", advice) for name, advice in backend.check().warnings)
    if not (yield from _attempt("image", lambda: backend.image(image).name)):
        return False
    if backend.image(image).name.endswith(NO_INSTALLER):
        yield Diagnosis("tools", "warning", "The image cannot install a project's tools. Build it again.")
    if (yield from _attempt("sandbox", try_out)) and (selinux := backend.selinux(image, "runc")):
        rest = " The rest of the wall holds; see docs/hosts.md." * bool(selinux.obstacle)
        yield Diagnosis("SELinux", "warning" if rest else "ok", f"Sandboxes are {selinux}.{rest}")
    return True
