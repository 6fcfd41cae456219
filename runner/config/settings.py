"""The host's settings, and the rules that hold between them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from runner.base.credentials import secrets_in_url, spellings, url_password
from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.base.tomlfile import read_text
from runner.config import settings_values as values
from runner.config.backends import Kubernetes, LimitNames
from runner.config.credentials import HostCredential
from runner.config.environment import EnvironmentKeys, Packages
from runner.config.fields import (
    STRICT,
    Amount,
    Count,
    Kept,
    Misplaced,
    Size,
    Text,
    Timeout,
    Variable,
    Whole,
    Words,
    suggestion,
)
from runner.config.forges import FORGES, RESERVED_FORGES, Figure, ForgeName, Triggers, Visibility
from runner.config.locate import default_state_dir
from runner.config.mcp import McpServer
from runner.config.people import Names, owners
from runner.config.provider import ProviderSettings
from runner.config.secret_source import MINTED, read_token
from runner.config.service import ServiceSettings
from runner.config.settings_values import (
    Author,
    Cron,
    GitUrl,
    HttpUrl,
    Name,
    ProxyUrl,
    Secret,
    Zone,
)

BUILT_IN_SYSTEMS = frozenset({"covey", "dev", "git", "team", *RESERVED_FORGES})
# In order of precedence.
MODEL_CREDENTIALS = {
    "auth_token": "ANTHROPIC_AUTH_TOKEN",
    "api_key": "ANTHROPIC_API_KEY",
    "oauth_token": "CLAUDE_CODE_OAUTH_TOKEN",
}
_DAY = 86400.0
DEFAULT_REPAIRS, MAX_REPAIRS = 2, 10


class Section(BaseModel):
    model_config = STRICT


class IssueFilter(Section):
    labels: Words = Field((), description="Only issues with one of these labels reach the agent")
    authors: Words = Field((), description="Only issues and comments by these users reach it")
    confidential: bool = Field(False, description="Whether confidential issues and internal notes reach it")


class Project(EnvironmentKeys):
    name: str = Field("", description="Set by the loader: the table's key")
    url: GitUrl = Field(description="An https or ssh URL, or a local path")
    forge: ForgeName | None = Field(None, description="For pull requests and issues")
    token_env: Variable | None = Field(None, description="The host variable that holds the token")
    token_file: Path | None = Field(None, description="A file that holds the token")
    app_id: Count | None = Field(None, description="A GitHub App, in place of a token")
    app_key: Path | None = Field(None, description="That App's private key")
    ssh_key: Path | None = Field(None, description="The private key for an ssh URL")
    known_hosts: Path | None = Field(None, description="The host keys for an ssh URL")
    ca_file: Path | None = Field(None, description="The CA of the git server and the forge")
    api_url: HttpUrl | None = Field(None, description="The forge's API; derived from `url` by default")
    author: Author = Field("covey-runner <covey-runner@localhost>", description="Of the agent's commits")
    image: Text | None = Field(None, description="The image of its sub-runs")
    packages: Packages | None = Field(None, description="Packages of Debian, added to that image")
    policy: Text | None = Field(None, description="The policy of its sub-runs")
    repairs: Whole = Field(
        DEFAULT_REPAIRS, le=MAX_REPAIRS, description="How often a failed check goes back to the sub-run"
    )
    push_receipts: bool = Field(False, description="Whether each push's receipt is pushed too")
    visibility: Visibility | None = Field(None, description="Who can see it; by default the forge is asked")
    issues: IssueFilter = Field(default_factory=IssueFilter, description="Which issues the agent may read")
    triggers: Triggers | None = Field(None, description="What on the forge starts a task")

    @model_validator(mode="after")
    def _one_token(self) -> Self:
        if self.token_env and self.token_file:
            raise Misplaced(("token_file",), "A project has one token. Remove this or token_env.")
        if bool(self.app_id) != bool(self.app_key):
            raise Misplaced(("app_id" if self.app_id else "app_key",), "An App needs app_id and app_key.")
        if self.app_id and (self.forge != "github" or self.token_env or self.token_file):
            raise Misplaced(("app_id",), 'An App goes with `forge = "github"`, and with no other token.')
        if self.triggers and not self.forge:
            raise Misplaced(("triggers",), "Triggers come from a forge. Set the project's `forge`.")
        return self

    def token(self) -> str | None:
        return read_token(self.token_env, self.token_file, f"project {self.name}")

    @property
    def secret_files(self) -> tuple[Path | None, ...]:
        return self.token_file, self.ssh_key, self.app_key

    @property
    def request_noun(self) -> str:
        return FORGES[self.forge].noun if self.forge else "pull request"

    @property
    def host(self) -> str:
        """Empty for a local repository."""
        found = re.match(r"(?:[\w+]+://)?(?:[^/@]*@)?([^/:]+)[:/]", self.url)
        return found[1].lower().removesuffix(".") if found else ""


class Heartbeat(Section):
    name: str = Field("", description="Defaults to its position, from 1")
    cron: Cron = Field(description="When it fires, in five fields")
    task: Text = Field(description="The task that it starts")
    timezone: Zone | None = Field(None, description="An IANA name; the host's zone by default")
    budget_usd: Figure | None = Field(None, description="Dollars for one firing, with all that it queues")


class Agent(Section):
    name: str = Field("default", description="Set by the loader: the table's key")
    brief: Path | None = Field(None, description="A Markdown file with its standing instructions")
    harness_dir: Literal[""] | Path | None = Field(
        None, description='In place of the one at the top level. With "" it has none'
    )
    policy: Text | None = Field(None, description="The policy of its tasks")
    model: Text | None = Field(None, description="The model of its outer runs")
    projects: Words | None = Field(None, description="Every project by default")
    mcp: Words | None = Field(None, description="Every MCP server by default")
    daily_usd: Amount | None = Field(None, description="Dollars a day for all its tasks")
    heartbeats: tuple[Heartbeat, ...] = Field((), description="Tasks that `covey serve` starts on a schedule")

    @field_validator("harness_dir", mode="before")
    @classmethod
    def _is_a_path(cls, value: object) -> object:
        if not isinstance(value, str | Path | None):
            raise ValueError('Write a path in quotes, or "" for none.')
        return value

    @field_validator("heartbeats")
    @classmethod
    def _named(cls, heartbeats: tuple[Heartbeat, ...]) -> tuple[Heartbeat, ...]:
        names = [beat.name or str(index + 1) for index, beat in enumerate(heartbeats)]
        for index, name in enumerate(names):
            if name in names[:index] or not values.NAME.fullmatch(name):
                raise Misplaced(
                    (index, "name"), f"Each heartbeat needs a name of its own. {values.NAME_RULE}"
                )
        return tuple(
            beat.model_copy(update={"name": name}) for beat, name in zip(heartbeats, names, strict=True)
        )


class Retention(Section):
    checkouts: Kept = Field(7 * _DAY, description="How long an ended task's checkouts and homes are kept")
    records: Kept = Field(90 * _DAY, description="How long its event log and recording are kept")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="COVEY_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        populate_by_name=True,
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    config: Path | None = Field(None, description="Set by the loader: the file that was read")
    warnings: tuple[str, ...] = Field((), description="Set by the loader: what a variable has overruled")
    state_dir: Path = Field(default_factory=default_state_dir, description="Where all state lies")
    work_dir: Path | None = Field(
        None, description="Where all lies that sandboxes mount; the same by default"
    )
    backend: Literal["docker", "kubernetes"] = Field("docker", description="What runs the sandboxes")
    kubernetes: Kubernetes | None = Field(None, description="For that back end")
    accept_unenforced: LimitNames = Field((), description="Limits that may go unenforced")
    image: Text | None = Field(None, description="Another image than the built one")
    policy: Text = Field("default", description="The policy of tasks whose agent names none")
    ceiling: Text | None = Field(None, description="A policy that no task may exceed")
    harness_dir: Path | None = Field(
        None, description="A team's own CLAUDE.md, rules, skills, agents, commands and plugins, for every run"
    )
    prices: Path | None = Field(None, description="A file of model prices, over the shipped ones")
    history_depth: Whole = Field(200, description="Commits of history in a checkout")
    min_free_disk: Size = Field(1 << 30, description="Runs are stopped when less is free")
    max_snapshot_disk: Size = Field(20 << 30, description="The most that tools, snapshots and caches take")
    max_recording: Size = Field(256 << 20, description="The most that a task's recording holds")
    approval_expiry: Timeout = Field(3 * _DAY, description="How long an approval can be given and used")
    proxy: ProxyUrl | None = Field(None, description="A company proxy; HTTPS_PROXY by default")
    no_proxy: str = Field("", description="Hosts that are reached without it; NO_PROXY by default")
    ca_file: Path | None = Field(None, description="A company CA, trusted on the host and inside")
    signing_key: Path | None = Field(None, description="An SSH key that signs the agents' commits")
    daemon_token: Secret | None = Field(None, description="The token of `covey serve`")
    api_key: Secret | None = Field(None, validation_alias="ANTHROPIC_API_KEY")
    auth_token: Secret | None = Field(None, validation_alias="ANTHROPIC_AUTH_TOKEN")
    oauth_token: Secret | None = Field(None, validation_alias="CLAUDE_CODE_OAUTH_TOKEN")
    base_url: Text = Field("https://api.anthropic.com", validation_alias="ANTHROPIC_BASE_URL")
    provider: ProviderSettings = Field(
        default_factory=ProviderSettings, description="How the model is reached"
    )
    credentials: dict[Name, HostCredential] = Field({}, description="For private indexes and git hosts")
    projects: dict[Name, Project] = Field({}, description="What an outer run can check out")
    agents: dict[Name, Agent] = Field({}, description="Without any, there is one: default")
    mcp: dict[Name, McpServer] = Field({}, description="MCP servers whose tools become actions")
    people: dict[Name, Names] = Field({}, description="Each person's names, for the four-eyes rule")
    retention: Retention = Field(
        default_factory=Retention, description="What `covey gc` and the service keep"
    )
    service: ServiceSettings = Field(default_factory=ServiceSettings, description="For `covey serve`")

    @field_validator("base_url")
    @classmethod
    def _is_url(cls, url: str) -> str:
        # The gateway adds /v1 itself, and other clients want it written.
        return values.http_url(url).rstrip("/").removesuffix("/v1")

    @field_validator("projects", "agents", "credentials")
    @classmethod
    def _named(cls, tables: dict[str, Section]) -> dict[str, Section]:
        return {name: table.model_copy(update={"name": name}) for name, table in tables.items()}

    @field_validator("agents")
    @classmethod
    def _at_least_one(cls, agents: dict[str, Agent]) -> dict[str, Agent]:
        return agents or {"default": Agent()}

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        for name in self.mcp:
            if name.lower() in BUILT_IN_SYSTEMS | {project.forge for project in self.projects.values()}:
                raise Misplaced(("mcp", name), f"A built-in system has this name. Call it {name}-mcp.")
        for agent in self.agents.values():
            for key in ("projects", "mcp"):
                for index, name in enumerate(getattr(agent, key) or ()):
                    if name not in (known := getattr(self, key)):
                        cause = f"There is no [{key}.{name}]. {suggestion(name, known)}"
                        raise Misplaced(("agents", agent.name, key, index), cause)
        return self

    @model_validator(mode="after")
    def _each_name_is_one_persons(self) -> Self:
        owners(self.people)
        return self

    @model_validator(mode="after")
    def _cluster_has_its_volume(self) -> Self:
        if self.backend == "kubernetes" and not (self.kubernetes and self.work_dir):
            raise Misplaced(
                ("backend",), "It needs work_dir, and [kubernetes] with namespace, claim and address."
            )
        if self.backend == "kubernetes" and self.work_dir and self.state_dir.is_relative_to(self.work_dir):
            raise Misplaced(
                ("work_dir",), "The records and keys would lie on the pods' volume. Move state_dir out of it."
            )
        return self

    @model_validator(mode="after")
    def _triggers_have_an_agent(self) -> Self:
        for project in self.projects.values():
            if project.triggers:
                own = [name for name, agent in self.agents.items() if project.name in self.projects_of(agent)]
                if (name := project.triggers.agent) not in own:
                    cause = f"There is no agent {name} that has this project. {suggestion(name, own)}"
                    raise Misplaced(("projects", project.name, "triggers", "agent"), cause)
                agent = self.agents[name]
                for key, known in (("projects", self.projects_of(agent)), ("mcp", self.servers_of(agent))):
                    for index, other in enumerate(getattr(project.triggers, key)):
                        if other not in known:
                            cause = f"Agent {name} has no [{key}.{other}]. {suggestion(other, known)}"
                            raise Misplaced(("projects", project.name, "triggers", key, index), cause)
        return self

    @model_validator(mode="after")
    def _credentials_keep_off_projects(self) -> Self:
        for credential in self.credentials.values():
            for project in self.projects.values():
                if project.host in credential.hosts and "/" in (credential.paths or ("/",)):
                    raise Misplaced(
                        ("credentials", credential.name, "hosts"),
                        f"Project {project.name} is on {project.host}, and a run could read every project "
                        "there past the guards. List what it may read in `paths`.",
                    )
        return self

    @property
    def state(self) -> StateDir:
        return StateDir.create(self.state_dir, self.work_dir)

    def agent(self, name: str | None = None) -> Agent:
        """The named agent; without a name, `default` or the only one."""
        if name is None and len(self.agents) == 1:
            return next(iter(self.agents.values()))
        if agent := self.agents.get(name or "default"):
            return agent
        if name:
            raise UsageError(f"The settings have no agent {name!r}. {suggestion(name, self.agents)}")
        raise UsageError(
            f"The settings have several agents. Name one with --agent: {', '.join(self.agents)}."
        )

    def project(self, name: str) -> Project:
        if name not in self.projects:
            raise UsageError(f"The settings have no project {name!r}. {suggestion(name, self.projects)}")
        return self.projects[name]

    def request_noun(self, project: str | None) -> str:
        return self.projects[project].request_noun if project in self.projects else "pull request"

    def projects_of(self, agent: Agent) -> dict[str, Project]:
        names = self.projects if agent.projects is None else agent.projects
        return {name: self.projects[name] for name in names}

    def harness_dir_of(self, agent: Agent) -> Path | None:
        return self.harness_dir if agent.harness_dir is None else agent.harness_dir or None

    def servers_of(self, agent: Agent) -> list[str]:
        return list(dict.fromkeys(self.mcp if agent.mcp is None else agent.mcp))

    def served_daily_usd(self, agent: Agent) -> float:
        """The agent's daily limit for the tasks that `covey serve` runs."""
        return self.service.daily_usd if agent.daily_usd is None else agent.daily_usd

    def secrets(self) -> list[str]:
        """Every secret that the host holds, in its usual spellings and longest first, for redaction."""
        forms = {form for secret in self._secrets() if secret for form in spellings(secret)}
        return sorted(forms, key=lambda secret: (-len(secret), secret))

    def _secrets(self) -> Iterator[str | None]:
        """Missing ones are skipped."""
        service, projects = self.service, self.projects.values()
        held = (self.api_key, self.auth_token, self.oauth_token, self.daemon_token, service.webhook_url)
        yield from (secret.get_secret_value() for secret in (*held, service.webhook_secret) if secret)
        urls = [self.base_url, self.provider.url, self.proxy and self.proxy.get_secret_value()]
        urls += [url for project in projects for url in (project.url, project.api_url)]
        yield from (url_password(url) for url in urls if url)
        yield from secrets_in_url(service.webhook_url.get_secret_value() if service.webhook_url else "")
        variables = [project.triggers.secret_env for project in projects if project.triggers]
        variables += [service.oidc.client_secret_env] if service.oidc else []
        yield from (os.environ.get(name, "").strip() for name in variables if name)
        yield from MINTED.copy()
        yield from self.provider.secrets()
        for token in (*(one.token for one in projects), *(one.token for one in self.credentials.values())):
            with suppress(UsageError):
                yield token()
        for key in filter(
            None, (self.signing_key, *(key for one in projects for key in (one.ssh_key, one.app_key)))
        ):
            with suppress(UsageError):
                yield from re.findall(r"(?m)^[\w+/=]{20,}$", read_text(key))
        for server in self.mcp.values():
            yield from server.secrets()
