"""The `[credentials.NAME]` tables of the settings: what the proxy may add to a sandbox's requests."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from runner.base.errors import UsageError
from runner.config.fields import STRICT, Misplaced, Text, Variable, listed
from runner.config.secret_source import read_token
from runner.config.settings_values import HeaderName

# It is masked wherever it stands in a reply, and a shorter one would be found in every download.
_SHORTEST_TOKEN = 8


def _host(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.-]*", text.lower()):
        raise ValueError(
            'Write one whole name in ASCII, with no scheme, port or wildcard: "pkgs.example.com".'
        )
    return text.lower().removesuffix(".")


def _prefix(text: str) -> str:
    if not re.fullmatch(r"/[\w.~@+%/-]*", text, re.ASCII) or {".", ".."} & set(text.split("/")):
        raise ValueError('Write the beginning of a path, with no wildcard: "/simple/".')
    return text


class HostCredential(BaseModel):
    model_config = STRICT

    name: str = Field("", description="Set by the loader: the table's key")
    hosts: Annotated[
        tuple[Annotated[Text, AfterValidator(_host)], ...], Field(min_length=1), BeforeValidator(listed)
    ] = Field(description="It goes to no other, whatever a policy says")
    paths: Annotated[tuple[Annotated[Text, AfterValidator(_prefix)], ...], BeforeValidator(listed)] = Field(
        (), description="The paths that it is for, by their beginning; all by default"
    )
    token_env: Variable | None = Field(None, description="The host variable that holds the token")
    token_file: Path | None = Field(None, description="A file that holds the token")
    user: Text | None = Field(None, description="With this, the token is the password of a basic login")
    header: HeaderName | None = Field(None, description="With this, the token alone is that header's value")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.token_env) == bool(self.token_file):
            raise ValueError("Give either `token_env` or `token_file`.")
        if self.user and self.header:
            raise Misplaced(("header",), "A token is sent in one way. Remove this or `user`.")
        return self

    def token(self) -> str:
        token = read_token(self.token_env, self.token_file, f"credential {self.name}") or ""
        if len(token) < _SHORTEST_TOKEN:
            raise UsageError(
                f"The token of credential {self.name} has fewer than {_SHORTEST_TOKEN} characters, "
                "so it cannot be kept out of replies. Use a longer one."
            )
        return token
