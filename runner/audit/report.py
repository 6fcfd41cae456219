"""The whole install in one report. It names where each credential comes from, and never its value."""

import os
import shlex
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from runner.audit import unattended
from runner.audit.check import check
from runner.base.credentials import looks_secret, redacted, without_userinfo
from runner.base.errors import CoveyError
from runner.claude.harness_dir.contents import read_contents
from runner.claude.release import describe, read_choice
from runner.config.mcp import McpServer
from runner.config.settings import MODEL_CREDENTIALS, Agent, Project, Settings
from runner.environments.environment import PARTS
from runner.policy.load import load_policy
from runner.policy.resolve import sub_policy, task_policy
from runner.policy.tables import Policy
from runner.providers.choice import provider_of
from runner.providers.credential import is_subscription
from runner.store.users import Users
from runner.wall.backend import Backend

Json = dict[str, Any]
T = TypeVar("T")

_TERMS = "https://code.claude.com/docs/en/legal-and-compliance"
_ENGINE_MEANS = (
    "Whoever can use the engine can mount any host path into a container: that is root on this host, or the "
    "engine's user where it is rootless. The runner has that access. No sandbox has the engine's socket, "
    "and no egress rule can open its port."
)
_CLUSTER_MEANS = (
    "Whoever can make pods in the namespace can mount the runs' volume, and any secret there. The runner has "
    "that access. No sandbox has a token for the cluster."
)


def audit(settings: Settings, backend: Backend) -> Json:
    problems: list[str] = []
    agents = [_agent(settings, agent, problems) for agent in settings.agents.values()]
    named = [settings.policy, settings.ceiling]
    named += [agent.policy for agent in settings.agents.values()]
    named += [project.policy for project in settings.projects.values()]
    policies = [_attempt(partial(load_policy, name), problems) for name in dict.fromkeys(named) if name]
    users = _attempt(Users(settings.state).all, problems) or {}
    # An audit needs no engine, so one that does not answer is no problem.
    engine = _attempt(backend.check, []) if settings.backend == "docker" else None
    report = {
        "settings": str(settings.config) if settings.config else None,
        "state_dir": str(settings.state_dir),
        "ceiling": settings.ceiling,
        "agents": agents,
        "projects": [_project(project) for project in settings.projects.values()],
        "triggers": list(unattended.triggers(settings)),
        "heartbeats": list(unattended.heartbeats(settings)),
        "policies": [_policy(policy, settings.mcp) for policy in policies if policy],
        "credentials": list(_credentials(settings)),
        "mcp": [_server(name, server) for name, server in settings.mcp.items()],
        "outbound": {
            "model": _model_origin(settings),
            "proxy": settings.proxy and _origin(settings.proxy.get_secret_value()),
            "webhook": settings.service.webhook_url
            and _origin(settings.service.webhook_url.get_secret_value()),
        },
        "service": {"host": settings.service.host, "port": settings.service.port},
        "users": {name: user.roles for name, user in users.items()},
        "oidc": settings.service.oidc and settings.service.oidc.model_dump(),
        "warnings": [*settings.warnings, *(advice for _, advice in (engine.warnings if engine else ()))],
        "retention": settings.retention.model_dump(),
        "engine": {
            "address": without_userinfo(_attempt(backend.address, problems) or "unknown"),
            "means": _ENGINE_MEANS if settings.backend == "docker" else _CLUSTER_MEANS,
            "accept_unenforced": settings.accept_unenforced,
            "selinux": str(_attempt(partial(backend.selinux, settings.image, "runc"), problems) or "")
            or None,
        },
        "claude_code": _attempt(lambda: describe(read_choice(settings.state)), problems)
        if settings.backend == "docker"
        else "that of the image",
        "problems": list(
            dict.fromkeys([*problems, *_file_problems(settings), *_shared_token(settings, users)])
        ),
    }
    # A secret may also stand where none is expected, such as in a `setup` command.
    return dict(redacted(report, settings.secrets()))


def _attempt(step: Callable[[], T], problems: list[str]) -> T | None:
    """One broken part must not hide the rest of the report."""
    try:
        return step()
    except CoveyError as error:
        problems.append(str(error))
        return None


def _agent(settings: Settings, agent: Agent, problems: list[str]) -> Json:
    task = _attempt(partial(task_policy, settings, agent, None), problems)
    projects = []
    for name in settings.projects_of(agent):
        sub = task and _attempt(partial(sub_policy, settings, task, name), problems)
        facts = (
            {"policy": sub.name, "digest": sub.digest, "harness": sub.sub.harness}
            if sub
            else {"policy": None}
        )
        projects.append({"name": name, **facts})
    return {
        "name": agent.name,
        "policy": task.name if task else None,
        "budget_usd": task.budget.limit(None) if task else None,
        "max_usd": task.budget.most if task else None,
        "daily_usd": agent.daily_usd,
        "served_daily_usd": settings.served_daily_usd(agent),
        "harness_dir": _harness_dir(settings, agent, problems),
        "projects": projects,
        "mcp": settings.servers_of(agent),
        "heartbeats": [beat.model_dump() for beat in agent.heartbeats],
    }


def _harness_dir(settings: Settings, agent: Agent, problems: list[str]) -> Json | None:
    if not (folder := settings.harness_dir_of(agent)):
        return None
    contents = _attempt(partial(read_contents, settings, folder), problems)
    if contents and folder.stat().st_mode & 0o002:
        problems.append(f"Any user can change {folder}, and so what each run does. Run `chmod o-w` on it.")
    return {
        "path": str(folder),
        "holds": contents and contents.summary,
        "left_out": contents.left_out if contents else {},
    }


def _project(project: Project) -> Json:
    shown = project.model_dump(
        mode="json", include={"name", "forge", "policy", "visibility", "issues", *PARTS}
    )
    return {**shown, "url": without_userinfo(project.url)}


def _policy(policy: Policy, servers: Collection[str]) -> Json:
    findings = [finding.as_json() for finding in check(policy, servers)]
    return {"name": policy.name, "digest": policy.digest, "findings": findings}


def _credentials(settings: Settings) -> Iterator[Json]:
    def variable(purpose: str, name: str) -> Json:
        return {
            "for": purpose,
            "source": f"variable {name}",
            "present": bool(os.environ.get(name, "").strip()),
        }

    def setting(purpose: str, name: str) -> Json:
        return variable(purpose, name) if os.environ.get(name) else file(purpose, settings.config)

    def file(purpose: str, path: Path | None) -> Json:
        return {"for": purpose, "source": f"file {path}", "present": bool(path and os.access(path, os.R_OK))}

    if path := settings.provider.credentials_from:
        yield file("the model, in place of the variables", path)
    if settings.provider.key_command:
        yield {"for": "the model", "source": "a command that runs on the host", "present": True}
    if settings.provider.kind == "anthropic":
        held = [name for key, name in MODEL_CREDENTIALS.items() if getattr(settings, key)]
        needed = [] if settings.provider.key_command else ["ANTHROPIC_API_KEY"]
        yield from (variable("the model", name) for name in held or needed)
    else:
        provider = _attempt(partial(provider_of, settings), [])
        source = provider.login if provider else settings.provider.kind
        yield {"for": "the model", "source": source, "present": provider is not None}
    for lent in settings.credentials.values():
        purpose = f"credential {lent.name}, sent to {', '.join(lent.hosts)}"
        yield variable(purpose, lent.token_env) if lent.token_env else file(purpose, lent.token_file)
    for project in settings.projects.values():
        purpose = f"project {project.name}"
        if project.token_env:
            yield variable(purpose, project.token_env)
        if project.triggers and project.triggers.secret_env:
            yield variable(f"the webhook of project {project.name}", project.triggers.secret_env)
        yield from (file(purpose, path) for path in project.secret_files if path)
    for name, server in settings.mcp.items():
        purpose = f"MCP server {name}"
        names = (server.token_env, *server.pass_env, *server.headers_env.values())
        yield from (variable(purpose, key) for key in names if key)
        yield from (
            file(f"{purpose}: {key}", settings.config)
            for key, value in (server.env | server.headers).items()
            if looks_secret(key, value)
        )
    if settings.signing_key:
        yield file("signing commits", settings.signing_key)
    if settings.service.oidc:
        yield variable("signing in", settings.service.oidc.client_secret_env)
    if settings.daemon_token:
        yield setting("covey serve", "COVEY_DAEMON_TOKEN")
    if settings.service.webhook_url:
        yield setting("the webhook", "COVEY_SERVICE__WEBHOOK_URL")
    if settings.proxy and "@" in (proxy := settings.proxy.get_secret_value()):
        names = ("COVEY_PROXY", "https_proxy", "HTTPS_PROXY")
        source = next(
            (name for name in names if (value := os.environ.get(name)) and proxy.endswith(value)), ""
        )
        yield setting("the company proxy", source)


def _server(name: str, server: McpServer) -> Json:
    return {
        "name": name,
        "command": server.command
        and shlex.join([server.command, *redacted(server.args, list(filter(None, server.secrets())))]),
        "url": server.url and _origin(server.url),
        "variables": [*server.env, *server.pass_env],
    }


def _model_origin(settings: Settings) -> str:
    provider = _attempt(partial(provider_of, settings), [])
    usual = settings.base_url if settings.provider.kind == "anthropic" else settings.provider.url
    return _origin(str(provider.base if provider else settings.provider.url or usual or "unknown://"))


def _origin(url: str) -> str:
    """The path and the query of a URL often hold a token."""
    parts = urlsplit(without_userinfo(url))
    return f"{parts.scheme}://{parts.netloc}"


def _others(path: Path) -> int:
    """A cluster mounts a secret read-only, and the runner can read it only through its group."""
    return 0o007 if os.statvfs(path).f_flag & os.ST_RDONLY and path.stat().st_gid == os.getegid() else 0o077


def _shared_token(settings: Settings, users: Collection[str]) -> Iterator[str]:
    ways = {
        "users": users,
        "sign-in": settings.service.oidc,
        "triggers": any(project.triggers for project in settings.projects.values()),
    }
    if is_subscription(settings) and (served := ", ".join(name for name, way in ways.items() if way)):
        yield (
            "The model credential is a subscription token, which is for its owner's own use, but this "
            f"install serves other people through: {served}. Use an API key or a cloud. See {_TERMS}"
        )


def _file_problems(settings: Settings) -> Iterator[str]:
    secret = [path for project in settings.projects.values() for path in project.secret_files]
    secret += [settings.signing_key, *(credential.token_file for credential in settings.credentials.values())]
    for path in filter(None, secret):
        if os.path.exists(path) and path.stat().st_mode & _others(path):
            yield f"Other users can open {path}. Run `chmod 600` on it."
    if settings.config and settings.config.stat().st_mode & 0o002:
        yield f"Any user can change {settings.config}, and so what the host runs. Run `chmod o-w` on it."
