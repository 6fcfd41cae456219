"""What a policy can say. Every field has a default, and an unknown key is an error."""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, field_validator, model_validator

from runner.config.fields import (
    NUMBER,
    STRICT,
    Amount,
    Count,
    Duration,
    Misplaced,
    Port,
    Size,
    Text,
    Timeout,
    Whole,
    listed,
)
from runner.config.reserved import Variables
from runner.config.settings_values import Name
from runner.policy import entries, globs

Harness = Literal["full", "instructions", "none"]
Effect = Literal["allow", "approve", "deny"]
RunKind = Literal["outer", "sub"]
Section = Literal["outer", "sub", "setup"]
"""The tables of a policy that have an `egress` list."""
ProviderTool = Literal["web_search", "web_fetch", "code_execution", "mcp", "url_sources"]
Method = Literal["POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
Glob = Annotated[Text, AfterValidator(globs.checked)]

MAX_TURNS = 200
_MIN_MEMORY = 6 << 20  # The engine refuses less.
_OUTAGE_WAIT = 900.0
_OUTER_TIMEOUT = 8 * 3600.0


class Model(BaseModel):
    model_config = STRICT


class EgressRule(Model):
    """A host that a run may connect to."""

    host: str = Field(description="A name, an address, or *.domain for every name below the domain")
    ports: Annotated[tuple[Port, ...], Field(min_length=1), BeforeValidator(listed)] = Field(
        (443, 80), description="The TCP ports"
    )
    private: bool = Field(False, description="Whether the host may be at a private or loopback address")
    to: Annotated[str, AfterValidator(entries.pinned_address)] | None = Field(
        None, description="ADDRESS:PORT to connect to, in place of resolving the name"
    )
    forward: Port | None = Field(None, description="A port of the sandbox's loopback that leads to this host")
    credential: Name | None = Field(None, description="A credential in the settings, which the host adds")
    methods: Annotated[tuple[Method, ...], BeforeValidator(entries.methods)] = Field(
        (), description="What may be done with the credential, besides reading"
    )
    read_only: bool = Field(False, description="Whether only downloads pass, as for a package index")
    redirect: Annotated[str, AfterValidator(entries.redirect_url)] | None = Field(
        None, description="The URL to which the proxy sends each client, in place of connecting to this host"
    )
    why: str = Field("", description="A note for reviewers")
    origin: str = Field("", description="Set by the loader: FILE:LINE")

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        return entries.egress_entry(value)

    @model_validator(mode="after")
    def _forwards_to_one_place(self) -> Self:
        if self.forward is not None:
            entries.check_forward(self.forward, self.host, self.ports)
        return self

    @model_validator(mode="after")
    def _credential_fits(self) -> Self:
        if self.methods and not self.credential:
            raise Misplaced(
                ("methods",), "Only with a `credential` does the proxy see a method. Remove this."
            )
        return self

    @model_validator(mode="after")
    def _only_reads(self) -> Self:
        if self.read_only and (self.methods or self.forward):
            key = "methods" if self.methods else "forward"
            raise Misplaced((key,), "A `read_only` host serves only downloads. Remove one of the two.")
        if self.redirect and (self.to or self.credential or self.private or not self.read_only):
            raise Misplaced(
                ("redirect",),
                "It needs `read_only = true`, and goes with no `to`, `private` or `credential`.",
            )
        return self

    @property
    def ends_tls(self) -> bool:
        """Whether the proxy reads each request."""
        return self.read_only or self.credential is not None


Egress = Annotated[tuple[EgressRule, ...], BeforeValidator(listed)]


class Forward(NamedTuple):
    """A port of the sandbox's loopback, and the outside service that it leads to."""

    local_port: int
    host: str
    port: int


def forwards_of(rules: Iterable[EgressRule]) -> dict[Forward, EgressRule]:
    """Each forward once, with a rule that states it."""
    return {Forward(rule.forward, rule.host, rule.ports[0]): rule for rule in rules if rule.forward}


class Limits(Model):
    """What one container may use."""

    memory: Size = Field(4 << 30, description='Bytes, or a size such as "4g"')
    cpus: Annotated[float, Field(ge=0.01), NUMBER] = Field(2.0, description="Processor cores")
    pids: Count = Field(1024, description="Processes and threads")
    disk: Annotated[Size, Field(ge=1 << 20)] | None = Field(
        None, description='What one run may write, such as "20g". By default, what the disk has room for'
    )
    timeout: Timeout = Field(7200.0, description='Seconds, or a duration such as "2h"')

    @field_validator("memory")
    @classmethod
    def _enough(cls, memory: int) -> int:
        if memory < _MIN_MEMORY:
            raise ValueError(f'{memory} bytes is less than a container needs. Give a unit, as in "4g".')
        return memory


class RunPolicy(Model):
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS), NUMBER] | None = Field(
        None, description="Both the default and the most"
    )
    env: Variables = Field({}, description="Variables for the container, as plain text: never a secret")
    egress: Egress = Field((), description="The hosts that it may connect to")
    limits: Limits = Field(default_factory=Limits, description="What its container may use")

    @property
    def forwards(self) -> tuple[Forward, ...]:
        return tuple(forwards_of(self.egress))

    def turns(self, asked: int | None) -> int:
        """A run's turn limit. `max_turns`, where set, is both the default and the most."""
        return min(asked or self.max_turns or 30, self.max_turns or MAX_TURNS)


class OuterPolicy(RunPolicy):
    """The run that triages, commits and communicates."""

    continuations: Whole = Field(
        2,
        description="How often a heartbeat continues a task that hit its turn limit before it starts afresh",
    )
    limits: Limits = Field(
        default_factory=lambda: Limits(timeout=_OUTER_TIMEOUT), description="What its container may use"
    )

    @field_validator("limits", mode="before")
    @classmethod
    def _outlives_its_sub_runs(cls, value: Any) -> Any:
        return {"timeout": _OUTER_TIMEOUT, **value} if isinstance(value, dict) else value


class SubPolicy(RunPolicy):
    """A run inside a checkout."""

    harness: Harness = Field("full", description="How much of the repository's Claude Code set-up loads")
    home: Literal["private", "shared"] = Field(
        "private", description="shared: it reads the task's other checkouts unasked, and writes the wiki"
    )

    def turns(self, asked: int | None) -> int:
        return min(asked or self.max_turns or 60, self.max_turns or MAX_TURNS)


class SetupPolicy(Model):
    """The runs that install a project's tools and run its setup. In all else they are like a sub-run."""

    egress: Egress = Field((), description="The hosts that they may connect to, besides the sub-run's")


class BudgetPolicy(Model):
    """What may be spent on the model."""

    usd: Amount | None = Field(None, description="Dollars for a task, with all that it starts")
    max_usd: Amount | None = Field(None, description="The most that a person may name; `usd` by default")

    @property
    def most(self) -> float | None:
        return self.usd if self.max_usd is None else self.max_usd

    def limit(self, named: float | None) -> float | None:
        """For a task with this figure, or with none."""
        figures = (self.usd if named is None else named, self.most)
        return min((usd for usd in figures if usd is not None), default=None)


CACHE_FACTORS = {"cache_write_5m": 1.25, "cache_write_1h": 2, "cache_read": 0.1}


class Price(Model):
    """Dollars per million tokens."""

    input: Amount = Field(description="Input that is not cached")
    output: Amount = Field(description="Output, thinking included")
    cache_write_5m: Amount | None = Field(None, description="Writes to the five-minute cache")
    cache_write_1h: Amount | None = Field(None, description="Writes to the one-hour cache")
    cache_read: Amount | None = Field(None, description="Reads from the cache")

    def rates(self) -> dict[str, float]:
        """Every rate. Those of the cache follow from `input` unless they are given."""
        usual = {kind: self.input * factor for kind, factor in CACHE_FACTORS.items()}
        return usual | self.model_dump(exclude_none=True)


class Models(Model):
    """What the model gateway passes on."""

    allow: Annotated[tuple[Glob, ...], BeforeValidator(listed)] = Field(
        ("*",), description="Globs over model ids"
    )
    provider_tools: Annotated[tuple[ProviderTool, ...], BeforeValidator(listed)] = Field(
        (), description="What the provider may fetch or run for a run, past the egress proxy"
    )
    prices: dict[str, Price] = Field({}, description="Prices by model id, over those of the price list")
    outage_wait: Duration = Field(_OUTAGE_WAIT, description="How long a run waits for a provider in trouble")


class Guard(Model):
    """A rule on actions. Deny beats approve beats allow."""

    action: Glob = Field(description="A glob over system:action")
    effect: Effect = Field(description="What happens to a call that matches")
    when: Annotated[dict[str, tuple[Glob, ...]], BeforeValidator(entries.conditions)] = Field(
        {},
        description="Globs that must all hold: over params, `project`, and a commit's `paths` and `check`",
    )
    why: str = Field("", description="Shown to the agent and to whoever approves")
    origin: str = Field("", description="Set by the loader: FILE:LINE")
    imposed: bool = Field(False, description="Set by the loader: it is a ceiling's or a project's rule")

    @field_validator("action")
    @classmethod
    def _has_a_system(cls, action: str) -> str:
        if not set(action) & set(":*?"):
            raise ValueError(f'{action!r} can match no action. Write system:action, such as "git:commit".')
        return action

    @property
    def grants(self) -> bool:
        """Whether it opens a bridged tool. A rule that another policy imposes can only hold calls back."""
        return self.effect != "deny" and not self.imposed


class Approvals(Model):
    """Who may approve, and what needs approval though no guard says so."""

    others: bool = Field(False, description="Whoever started or instructed a task may not approve its calls")
    branches: bool = Field(True, description="A push to a special or another task's branch needs approval")
    secrets: bool = Field(True, description="Publishing what looks like a secret needs approval")


class Team(Model):
    """The bounds of a team."""

    max_members: Count = Field(8, description="Members in all")
    max_depth: Count = Field(3, description="Levels of supervision")
    max_running: Count = Field(4, description="Members at work at one time")
    reserve: Annotated[float, Field(ge=0, lt=1), NUMBER] = Field(
        0.2, description="The share of its grant that a supervisor cannot hand on"
    )
    quiet_after: Timeout = Field(600.0, description="The silence after which a member counts as quiet")
    stalled_after: Timeout = Field(1200.0, description="The silence after which it counts as stalled")


class Policy(Model):
    """What a task and its runs may reach, do and spend."""

    version: Literal[1] = Field(description="The format's version")
    name: str = Field(
        "", description="Set by the loader: a shipped name or an absolute path, to load it again"
    )
    chosen_by: str = Field("", description="Set by the loader: the flag or the setting that named it")
    origins: dict[str, str] = Field(
        {}, description="Set by the loader: FILE:LINE of each dotted key it states"
    )
    texts: dict[str, str] = Field(
        {}, description="Set by the loader: each file that went into it", repr=False
    )
    runtime: Literal["runc", "runsc"] = Field("runc", description="runsc is gVisor, where the engine has it")
    budget: BudgetPolicy = Field(default_factory=BudgetPolicy)
    models: Models = Field(default_factory=Models)
    outer: OuterPolicy = Field(default_factory=OuterPolicy)
    sub: SubPolicy = Field(default_factory=SubPolicy)
    setup: SetupPolicy = Field(default_factory=SetupPolicy)
    guard: tuple[Guard, ...] = Field((), description="Rules on actions")
    approvals: Approvals = Field(default_factory=Approvals)
    team: Team = Field(default_factory=Team)

    def run(self, kind: RunKind) -> RunPolicy:
        return self.outer if kind == "outer" else self.sub

    def egress(self, section: Section) -> tuple[EgressRule, ...]:
        """All the rules that hold for that section's runs."""
        return (*self.sub.egress, *self.setup.egress) if section == "setup" else self.run(section).egress

    def value(self, key: str) -> Any:
        """The value at a dotted key, or None."""
        node: Any = self
        for name in key.split("."):
            node = node.get(name) if isinstance(node, dict) else getattr(node, name, None)
        return node

    @property
    def digest(self) -> str:
        """The same for two policies that differ only in name, layout, order, spelling or notes."""
        meaning = self.model_dump(mode="json", exclude={"name", "chosen_by", "origins", "texts", "setup"})
        meaning["outer"] |= _network(self.outer.egress)
        meaning["sub"] |= _network(self.sub.egress)
        # Records hold digests, so a key that a policy does not use must leave its digest as it was.
        if self.setup.egress:
            meaning["setup"] = _network(self.setup.egress)
        if self.models.outage_wait == _OUTAGE_WAIT:
            del meaning["models"]["outage_wait"]
        for kind in ("outer", "sub"):
            if meaning[kind]["limits"]["disk"] is None:
                del meaning[kind]["limits"]["disk"]
        if self.budget.max_usd is None:
            del meaning["budget"]["max_usd"]
        meaning["approvals"] = self.approvals.model_dump(exclude_defaults=True)
        if not meaning["approvals"]:
            del meaning["approvals"]
        meaning["guard"] = sorted({_rule(guard) for guard in self.guard})
        for key in ("allow", "provider_tools"):
            meaning["models"][key] = sorted(set(meaning["models"][key]))
        return "sha256:" + hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()


def _network(rules: tuple[EgressRule, ...]) -> dict[str, Any]:
    # Of two rules for one host and port, the first holds.
    routes = {
        f"{rule.host} {port}": (
            rule.private,
            rule.to,
            *([rule.credential, *rule.methods] if rule.credential else []),
            *([{"redirect": rule.redirect}] if rule.redirect else []),
        )
        for rule in reversed(rules)
        for port in rule.ports
    }
    read_only = {f"{rule.host} {port} {rule.to}" for rule in rules if rule.read_only for port in rule.ports}
    optional = {"forwards": sorted(forwards_of(rules)), "read_only": sorted(read_only)}
    return {"egress": routes} | {key: value for key, value in optional.items() if value}


def _rule(guard: Guard) -> str:
    when = {key: sorted(set(values)) for key, values in guard.when.items()}
    return json.dumps([guard.action, guard.effect, guard.grants, when], sort_keys=True)
