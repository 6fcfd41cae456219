"""The keys of a project's environment, which the settings and `.covey/environment.toml` share."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from runner.config.fields import STRICT, Misplaced, Port, Text, Timeout, listed, suggestion
from runner.config.reserved import GATE_PORTS, GATE_PORTS_TAKEN, Variables

SHIPPED_PORTS = {
    "postgresql": 5432,
    "postgis": 5432,
    "pgvector": 5432,
    "mysql": 3306,
    "mongodb": 27017,
    "redis": 6379,
}
MAX_TOOLS = 200
MAX_SERVICES = 16
MAX_REPORTS = 50
MAX_TEXT = 32_000
"""Characters in a command, and in all variables together. The kernel bounds a program's arguments."""

_VERSION = r"(?: *[=<>!~ ][\w.*,|=<>!~+ ]{1,80})?"


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text[:80]!r}: {advice}")
        return text

    return AfterValidator(check)


def _at_most(limit: int, what: str, size: Callable[[Any], int] = len) -> AfterValidator:
    def check(value: Any) -> Any:
        if size(value) > limit:
            raise ValueError(f"This has more than the limit of {limit:,} {what}. Shorten it.")
        return value

    return AfterValidator(check)


# Neither a channel, a URL nor an option can be written, so a repository cannot pick a host.
Tool = Annotated[
    Text,
    _shaped(
        rf"\w[\w.+-]{{0,80}}(?:{_VERSION}|@\d[\w.,-]{{0,40}})",
        'Write one package of conda-forge, with a version if you want one, as in "python=3.13", '
        'or a pinned release, as in "pnpm@9.15.0".',
    ),
]
Package = Annotated[
    Text,
    _shaped(r"[a-z0-9][a-z0-9+.-]{0,80}[a-z0-9+]", 'Write one package of Debian, as in "poppler-utils".'),
]
Tools = Annotated[tuple[Tool, ...], _at_most(MAX_TOOLS, "tools"), BeforeValidator(listed)]
Packages = Annotated[tuple[Package, ...], BeforeValidator(listed)]
ReportPattern = Annotated[
    Text,
    _shaped(
        r"(?![/~])(?!(.*/)?\.\.(/|$)).{1,500}",
        'Write a pattern for files inside the checkout, as in "build/**/*.xml".',
    ),
]
Reports = Annotated[tuple[ReportPattern, ...], _at_most(MAX_REPORTS, "patterns"), BeforeValidator(listed)]
Shell = Annotated[Text, _at_most(MAX_TEXT, "characters")]
ServiceName = Annotated[str, _shaped(r"\w[\w.-]{0,63}", "Name a service with letters, digits and . _ -")]
Account = Annotated[Text, _shaped(r"\w[\w.@-]{0,62}", "Write a name of letters, digits and . _ - @")]
Password = Annotated[str, _shaped(r"[ -~]{1,200}", "Write up to 200 characters of printable ASCII.")]
Alias = Annotated[Text, _shaped(r"\w[\w-]{0,62}", 'Write a name without dots, as in "db".')]


class Service(BaseModel):
    """Either a shipped service, or a command with its port."""

    model_config = STRICT

    shipped: Text | None = Field(None, description="Such as postgresql, with a version if you want one")
    command: Shell | None = Field(None, description="Starts it, in the checkout")
    port: Port = Field(description="Where it listens, on the sandbox's loopback")
    timeout: Timeout = Field(60.0, description="How long it may take to listen")
    user: Account | None = Field(None, description="A user of a shipped service, with all rights")
    password: Password | None = Field(None, description="That user's password, as plain text")
    database: Account | None = Field(None, description="An empty database that a shipped service starts with")
    root_password: Password | None = Field(
        None, description="For MySQL with another user: the password of root"
    )
    init: Shell | None = Field(None, description="A command that runs once it listens, in the checkout")
    aliases: Annotated[tuple[Alias, ...], _at_most(10, "aliases"), BeforeValidator(listed)] = Field(
        (), description="Host names that lead to it, beside its own name"
    )

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        table = {"shipped": value} if isinstance(value, str) else value
        if not (isinstance(table, dict) and isinstance(name := table.get("shipped"), str)):
            return table
        known = re.fullmatch(rf"({'|'.join(SHIPPED_PORTS)}){_VERSION}", name.strip(), re.ASCII)
        if not known:
            raise ValueError(
                f"No service {name[:80]!r} is shipped. {suggestion(name[:80], SHIPPED_PORTS)} "
                'Write any other as { command = "...", port = 8000 }.'
            )
        return {"port": SHIPPED_PORTS[known[1]], **table}

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if bool(self.shipped) == bool(self.command):
            raise ValueError("Give either `command` or `shipped`.")
        if self.port in GATE_PORTS:
            raise Misplaced(("port",), GATE_PORTS_TAKEN)
        for key in ("user", "password", "database"):
            if self.command and getattr(self, key):
                raise Misplaced((key,), "Only a shipped service takes this. Put it into the `command`.")
        if self.root_password and (self.kind != "mysql" or self.user in (None, "root")):
            raise Misplaced(
                ("root_password",), "This is for MySQL with a `user` beside root. Use `password`."
            )
        if self.kind == "redis" and self.database:
            raise Misplaced(("database",), "Redis has numbered databases, which are all there. Remove this.")
        if self.kind == "mongodb" and bool(self.user) != bool(self.password):
            raise ValueError("MongoDB takes `user` and `password` only together. Give both or neither.")
        return self

    @property
    def kind(self) -> str | None:
        """The shipped service's name, without its version."""
        return next((name for name in SHIPPED_PORTS if (self.shipped or "").startswith(name)), None)

    def as_written(self) -> str | dict[str, Any]:
        if self.shipped and self == Service.model_validate(self.shipped):
            return self.shipped
        return self.model_dump(exclude_defaults=True)


class EnvironmentKeys(BaseModel):
    model_config = STRICT

    tools: Tools | None = Field(None, description="Packages of conda-forge")
    env: Annotated[Variables, _at_most(MAX_TEXT, "characters", lambda env: len(str(env)))] = Field(
        {}, description="Variables for its sub-runs, as plain text: never a secret"
    )
    setup: Shell | None = Field(None, description="A command that prepares a checkout, in the sandbox")
    check: Shell | None = Field(None, description="A command that succeeds where the project is sound")
    check_timeout: Timeout | None = Field(None, description="How long the check may take")
    reports: Reports | None = Field(None, description="The JUnit files that the check writes, as patterns")
    services: Annotated[dict[ServiceName, Service], _at_most(MAX_SERVICES, "services")] = Field(
        {}, description="What listens on loopback while a sub-run or a check runs"
    )
