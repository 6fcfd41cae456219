"""The `[service]` table of the settings."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr

from runner.config.fields import STRICT, Amount, Count, Duration, Text, Variable, Whole, Words, listed
from runner.config.settings_values import HttpUrl, SecretUrl

Role = Literal["viewer", "operator", "approver", "admin"]
Roles = Annotated[tuple[Role, ...], BeforeValidator(listed)]


def _over_tls(url: str) -> str:
    if not re.match(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url):
        raise ValueError("Whoever can change its answers can sign in, so use https://.")
    return url


def _origin_alone(url: str) -> str:
    if not (found := re.fullmatch(r"(https?://([\w.-]+|\[[\da-f:.]+\])(:\d+)?)/?", url.lower())):
        raise ValueError(
            "Write it like https://covey.example.com, with no path, since the pages lie at the root."
        )
    return found[1]


def _signing_secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(
        r"whsec_([A-Za-z0-9+/]{4}){7,}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}", secret.get_secret_value()
    ):
        raise ValueError('Write "whsec_" and then what `openssl rand -base64 32` prints.')
    return secret


class Oidc(BaseModel):
    model_config = STRICT

    issuer: Annotated[HttpUrl, AfterValidator(_over_tls)] = Field(description="The provider's address")
    client_id: Text = Field(description="As registered there")
    client_secret_env: Variable = Field(description="The host variable that holds the client's secret")
    redirect_url: HttpUrl | None = Field(
        None, description="Its /signin/oidc/callback, where a proxy hides it"
    )
    scopes: Words = Field(("openid", "profile", "email"), description="Gitea and Okta want `groups` too")
    name_claim: Text = Field("preferred_username", description="The claim that names a person")
    groups_claim: Text = Field("groups", description="The claim that lists their groups")
    users: dict[Text, Roles] = Field({}, description="Roles by name")
    groups: dict[Text, Roles] = Field({}, description="Roles by group")

    def roles_of(self, name: str, groups: Iterable[str]) -> set[Role]:
        return {*self.users.get(name, ()), *(role for group in groups for role in self.groups.get(group, ()))}


class ServiceSettings(BaseModel):
    model_config = STRICT

    host: Text = Field("127.0.0.1", description="The address that `covey serve` listens on")
    port: Annotated[Whole, Field(le=65535)] = Field(8642, description="Its port; 0 takes a free one")
    allowed_hosts: Words = Field((), description="Further names for the Host header")
    public_url: Annotated[HttpUrl, AfterValidator(_origin_alone)] | None = Field(
        None, description="Where people reach the pages, for links"
    )
    max_running: Count = Field(2, description="Tasks at one time")
    daily_usd: Amount = Field(100.0, description="Dollars a day for each agent that has no `daily_usd`")
    max_task_depth: Whole = Field(2, description="How long a chain of tasks that create tasks may be")
    max_created_tasks: Whole = Field(20, description="How many tasks one task may create")
    drain: Duration = Field(300.0, description="The time that running tasks get after SIGTERM")
    webhook_url: SecretUrl | None = Field(None, description="Told when a task ends or needs a person")
    webhook_secret: Annotated[SecretStr, AfterValidator(_signing_secret)] | None = Field(
        None, description="Signs what it is told; one is made by default"
    )
    oidc: Oidc | None = Field(None, description="Sign-in to the pages by OpenID Connect")

    def page_of(self, task: str) -> str | None:
        return f"{self.public_url}/tasks/{task}" if self.public_url else None
