"""The `[mcp.NAME]` tables of the settings, and which of their values are secret."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Self

from pydantic import BaseModel, Field, model_validator

from runner.base.credentials import SHORTEST_REAL_SECRET, is_opaque, looks_secret, secrets_in_url
from runner.config.fields import STRICT, Misplaced, Text, Timeout, Value, Variable
from runner.config.settings_values import HeaderName, HeaderValue, HttpUrl

# What is passed from the host is taken for a secret, unless it is this short or one of these.
_SHORTEST_PASSED = 8
_ORDINARY = re.compile(r"\w*(PATH|HOME|DIR)|LANG\w*|LC_\w+|TZ|TERM|SHELL|USER|LOGNAME|NODE_ENV|(?i:no_proxy)")
_NAMED = re.compile(r"(-*[\w.-]+)(?:=|: ?)(?!//)(.+)", re.DOTALL)


class McpServer(BaseModel):
    """Either `command` (stdio, on the host) or `url` (streamable HTTP)."""

    model_config = STRICT

    command: Text | None = Field(None, description="The program, which runs on the host")
    args: tuple[Value, ...] = Field((), description="Its arguments")
    env: dict[Variable, Value] = Field({}, description="Its variables")
    pass_env: tuple[Variable, ...] = Field((), description="Host variables that the command receives")
    url: HttpUrl | None = Field(None, description="The server's endpoint")
    token_env: Variable | None = Field(None, description="The host variable with the bearer token for `url`")
    headers: dict[HeaderName, HeaderValue] = Field({}, description="Sent with each HTTP request", repr=False)
    headers_env: dict[HeaderName, Variable] = Field({}, description="The host variables with further headers")
    timeout: Timeout = Field(300.0, description="For one call")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either `command` or `url`.")
        needs, keys = (
            ("command", ("args", "env", "pass_env"))
            if self.url
            else ("url", ("token_env", "headers", "headers_env"))
        )
        for key in keys:
            if getattr(self, key):
                raise Misplaced((key,), f"This has an effect only with `{needs}`. Remove it.")
        names = [*self.headers, *self.headers_env, *["authorization"] * bool(self.token_env)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"The header {twice[0]} is given twice. Remove one.")
        return self

    def secrets(self) -> Iterator[str]:
        yield from (os.environ.get(self.token_env or "", "").strip(), *secrets_in_url(self.url or ""))
        for name in self.headers_env.values():
            yield from _with_parts(os.environ.get(name, "").strip())
        for name in self.pass_env:
            value = os.environ.get(name, "").strip()
            if len(value) >= _SHORTEST_PASSED and not _ORDINARY.fullmatch(name):
                yield from _with_parts(value)
            yield from _secrets_in(name, value)
        for name, value in (*self.env.items(), *self.headers.items()):
            yield from _secrets_in(name, value)
        # In `--token VALUE`, the word before a value is its name. A shell's command holds several words.
        words = [
            word.strip("'\"") for arg in self.args for word in (arg, *(arg.split() if " " in arg else ()))
        ]
        for before, word in pairwise(("", *words)):
            yield from _secrets_in(before if before.startswith("-") and word[:2] != "--" else "", word)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if looks_secret(name, value) and not secrets_in_url(value):
        yield from _with_parts(value)
    elif named := _NAMED.fullmatch(value):
        yield from _secrets_in(named[1], named[2])
    if is_opaque(value):
        yield value
    yield from secrets_in_url(value)


def _with_parts(value: str) -> list[str]:
    """A tool may repeat only the token of `Bearer TOKEN`, or of `session=TOKEN; lang=en`."""
    parts = re.split(r"[\s;,=]+", value)
    return [value, *(part for part in parts if len(part) >= SHORTEST_REAL_SECRET)]
