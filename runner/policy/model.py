"""What a policy can say. Every field has a default, and an unknown key is an error."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Harness = Literal["full", "instructions", "none"]
Effect = Literal["allow", "approve", "deny"]
RunKind = Literal["outer", "sub"]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class EgressRule(Model):
    host: str
    ports: tuple[int, ...] = (443, 80)
    private: bool = False
    to: str | None = None
    why: str = ""
    origin: str = Field("", description="FILE:LINE, set by the loader")


class Limits(Model):
    memory: int = Field(4 << 30, description="Bytes")
    cpus: float = 2
    pids: int = 1024
    timeout: float = Field(7200, description="Seconds")


class RunPolicy(Model):
    max_turns: int | None = None
    env: dict[str, str] = {}
    egress: tuple[EgressRule, ...] = ()
    limits: Limits = Limits()

    def turns(self, asked: int | None) -> int:
        """A run's turn limit. `max_turns`, where set, is both the default and the most."""
        return min(asked or self.max_turns or 30, self.max_turns or 200)


class OuterPolicy(RunPolicy):
    continuations: int = Field(1, description="Further runs after the turn limit, each with a hand-over")
    limits: Limits = Limits(timeout=8 * 3600)


class SubPolicy(RunPolicy):
    harness: Harness = "full"
    home: Literal["private", "shared"] = "private"

    def turns(self, asked: int | None) -> int:
        return min(asked or self.max_turns or 60, self.max_turns or 200)


class Budget(Model):
    usd: float | None = None


class Price(Model):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_write_5m: float | None = None
    cache_write_1h: float | None = None
    cache_read: float | None = None


class Models(Model):
    allow: tuple[str, ...] = Field(("*",), description="Globs over model ids")
    provider_tools: tuple[Literal["web_search", "web_fetch", "code_execution", "mcp", "url_sources"], ...] = ()
    prices: dict[str, Price] = {}


class Guard(Model):
    action: str
    effect: Effect
    when: dict[str, tuple[str, ...]] = {}
    why: str = ""
    origin: str = Field("", description="FILE:LINE, set by the loader")


class Team(Model):
    max_members: int = 8
    max_depth: int = 3
    max_running: int = 4
    reserve: float = Field(0.2, description="The share of its grant that a supervisor cannot hand on")
    quiet_after: float = Field(600, description="Seconds")
    stalled_after: float = Field(1200, description="Seconds")


class Policy(Model):
    version: Literal[1]
    name: str = Field("", description="Set by the loader")
    runtime: Literal["runc", "runsc"] = "runc"
    budget: Budget = Budget()
    models: Models = Models()
    outer: OuterPolicy = OuterPolicy()
    sub: SubPolicy = SubPolicy()
    guard: tuple[Guard, ...] = ()
    team: Team = Team()

    @property
    def digest(self) -> str:
        import hashlib

        return "sha256:" + hashlib.sha256(self.model_dump_json().encode()).hexdigest()
