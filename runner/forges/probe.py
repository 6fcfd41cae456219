"""`covey doctor --project`: tries a project's settings, and only reads."""

from collections.abc import Callable
from functools import partial

from runner.base.credentials import scrubbed
from runner.base.errors import CoveyError, RefusedError, UsageError
from runner.base.text import duration, one_line
from runner.checkout.sources.lookup import probe, source_of
from runner.config.secret_source import read_token
from runner.config.settings import Project, Settings
from runner.forges.commands import is_label
from runner.forges.connect import address_of, connect
from runner.net.outbound import Outbound

Finding = tuple[str, bool, str]
Probe = Callable[[Settings, Project], str]


def probe_project(settings: Settings, project: Project) -> list[Finding]:
    """Each check's name, whether it passed, and what was found or what to do next."""
    check = partial(_finding, settings, project)
    findings = [probe_credentials(settings, project)]
    if project.ca_file or settings.ca_file:
        findings.append(check("CA", _authorities))
    if not all(passed for _, passed, _ in findings):
        return findings  # The rest would only fail for the same reason.
    findings.append(check("git", _git))
    if project.forge:
        findings.append(check("API", _api))
        if findings[-1][1]:
            findings.append(check("issues", _issues))
    if project.triggers:
        findings.append(check("triggers", _triggers))
    return findings


def probe_credentials(settings: Settings, project: Project) -> Finding:
    """Whether they are there. It makes no connection."""
    return _finding(settings, project, "credentials", _credentials)


def probe_label(settings: Settings, project: Project) -> Finding:
    return _finding(settings, project, "label", _label)


def _finding(settings: Settings, project: Project, name: str, attempt: Probe) -> Finding:
    try:
        passed, detail = True, attempt(settings, project)
    except CoveyError as error:
        passed, detail = False, str(error)
    return name, passed, one_line(scrubbed(detail, settings.secrets()), 1000)


def _credentials(_settings: Settings, project: Project) -> str:
    found = [f"a token in {project.token_env or project.token_file}"] if project.token() else []
    if project.app_id:
        found.append(f"the App {project.app_id}")
    if project.forge and not found:
        raise UsageError(
            f"The {project.forge} actions need a token. Set the project's token_env or token_file."
        )
    for key, path in (("ssh_key", project.ssh_key), ("known_hosts", project.known_hosts)):
        if path:
            try:
                path.open("rb").close()
            except OSError as error:
                raise UsageError(f"Cannot read {path}: {error.strerror}. Correct its {key}.") from error
            found.append(f"{key} {path}")
    return ", ".join(found) or "none set"


def _authorities(settings: Settings, project: Project) -> str:
    Outbound.of(settings).to(project).tls()
    return ", ".join(str(path) for path in (settings.ca_file, project.ca_file) if path)


def _git(settings: Settings, project: Project) -> str:
    return probe(source_of(project, settings))


def _api(settings: Settings, project: Project) -> str:
    address = address_of(project)
    if project.forge == "github" and address.api.endswith("/api/v1"):
        raise UsageError(f'{address.api} is the API of a Gitea or a Forgejo. Set `forge = "gitea"`.')
    with connect(Outbound.of(settings), project) as forge:
        account, repository = forge.account(), forge.repository()
    if account and repository.can_push is False:
        raise RefusedError(f"{account} can read {address.path} but not push to it. Give it write access.")
    return f"{address.path} at {address.api}, as {account or 'an app'}"


def _issues(settings: Settings, project: Project) -> str:
    with connect(Outbound.of(settings), project) as forge:
        next(forge.issues("open", None), None)
    if project.issues.authors:
        return f"readable; only what {', '.join(project.issues.authors)} write reaches the agent"
    return "readable; anyone who can comment can steer the agent, unless you set issues.authors"


def _label(settings: Settings, project: Project) -> str:
    label = project.triggers.label if project.triggers else None
    with connect(Outbound.of(settings), project) as forge:
        if not any(is_label(name, label) for name in forge.labels()):
            raise UsageError(
                f"The forge has no label `{label}`, so nobody can put it on an issue. Make it there."
            )
    return f"`{label}` exists"


def _triggers(_settings: Settings, project: Project) -> str:
    assert project.triggers
    has_webhook = read_token(project.triggers.secret_env, None, "the webhook")
    webhook = f"by POST /hooks/{project.name} and " if has_webhook else ""
    every = duration(project.triggers.poll_seconds)
    return f"for agent {project.triggers.agent}, {webhook}by asking every {every}"
