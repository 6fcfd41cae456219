"""The host's settings: the environment first, then the TOML file."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from runner.state import StateDir, xdg_dir


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class IssueFilter(Section):
    labels: tuple[str, ...] = Field((), description="Only issues with one of these labels reach the agent")
    authors: tuple[str, ...] = Field((), description="Only issues and comments by these users reach it")


class Project(Section):
    name: str = Field("", description="The table's key, set by the loader")
    url: str
    forge: Literal["gitlab", "github"] | None = None
    token_env: str | None = None
    token_file: Path | None = None
    ssh_key: Path | None = None
    known_hosts: Path | None = None
    ca_file: Path | None = None
    api_url: str | None = None
    author: str = "covey-runner <covey-runner@localhost>"
    image: str | None = None
    setup: str | None = None
    policy: str | None = None
    issues: IssueFilter = IssueFilter()

    def token(self) -> str | None:
        raise NotImplementedError


class Heartbeat(Section):
    name: str = Field("", description="Defaults to its position, from 1")
    cron: str
    task: str
    timezone: str | None = Field(None, description="An IANA name; the host's zone by default")


class Agent(Section):
    name: str = Field("default", description="The table's key, set by the loader")
    brief: Path | None = None
    policy: str | None = None
    model: str | None = None
    projects: tuple[str, ...] | None = Field(None, description="Every project by default")
    mcp: tuple[str, ...] | None = Field(None, description="Every MCP server by default")
    daily_usd: float | None = None
    heartbeats: tuple[Heartbeat, ...] = ()


class McpServer(Section):
    """Either `command` (stdio, on the host) or `url` (streamable HTTP)."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = Field((), description="Host variables that the command receives")
    url: str | None = None
    token_env: str | None = None
    timeout: float = Field(300, description="Seconds for one call")


class Retention(Section):
    checkouts: float = Field(7 * 86400, description="Seconds")
    records: float = Field(90 * 86400, description="Seconds")


class Service(Section):
    host: str = "127.0.0.1"
    port: int = 8642
    allowed_hosts: tuple[str, ...] = Field((), description="Further names for the Host header")
    max_running: int = 2
    max_task_depth: int = 2
    max_created_tasks: int = 20
    drain: float = Field(300, description="Seconds that running tasks get after SIGTERM")
    webhook_url: SecretStr | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="COVEY_", frozen=True, populate_by_name=True)

    config: Path | None = Field(None, description="The file that was read")
    state_dir: Path = Field(default_factory=lambda: xdg_dir("XDG_STATE_HOME", ".local/state"))
    image: str | None = None
    policy: str = "default"
    ceiling: str | None = None
    prices: Path | None = None
    history_depth: int = 200
    min_free_disk: int = Field(1 << 30, description="Bytes")
    max_recording: int = Field(256 << 20, description="Bytes")
    approval_expiry: float = Field(3 * 86400, description="Seconds")
    proxy: SecretStr | None = Field(None, description="A company proxy; HTTPS_PROXY by default")
    no_proxy: str = Field("", description="NO_PROXY by default")
    ca_file: Path | None = None
    daemon_token: SecretStr | None = None
    api_key: SecretStr | None = Field(None, validation_alias="ANTHROPIC_API_KEY")
    auth_token: SecretStr | None = Field(None, validation_alias="ANTHROPIC_AUTH_TOKEN")
    oauth_token: SecretStr | None = Field(None, validation_alias="CLAUDE_CODE_OAUTH_TOKEN")
    base_url: str = Field("https://api.anthropic.com", validation_alias="ANTHROPIC_BASE_URL")
    projects: dict[str, Project] = {}
    agents: dict[str, Agent] = {}
    mcp: dict[str, McpServer] = {}
    retention: Retention = Retention()
    service: Service = Service()

    @property
    def state(self) -> StateDir:
        return StateDir.create(self.state_dir)

    def agent(self, name: str | None = None) -> Agent:
        """The named agent; without a name, `default` or the only one."""
        raise NotImplementedError

    def projects_of(self, agent: Agent) -> dict[str, Project]:
        raise NotImplementedError


def load_settings(config: Path | None = None) -> Settings:
    return Settings()
