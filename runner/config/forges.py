"""The forges that a project can be on, and its triggers. Guards and actions follow from this table."""

from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from runner.config.fields import STRICT, Amount, Text, Timeout, Variable, Whole, Words

_POLL_SECONDS = 60.0
_SLOW_POLL_SECONDS = 300.0
"""Beside a webhook, since a delivery that is lost is not sent again."""

Visibility = Literal["public", "internal", "private"]
Figure = Annotated[Amount, Field(gt=0, le=1_000_000)]


class ForgeKind(NamedTuple):
    client: str
    """The class that implements `forges.forge.Forge`. It is loaded at the first call."""
    request: str
    """Its word for a proposed change, as the names of actions spell it."""
    git_user: str
    """The user name that goes with a token."""

    @property
    def noun(self) -> str:
        return self.request.replace("_", " ")


FORGES = {
    "gitlab": ForgeKind("runner.forges.gitlab:GitLab", "merge_request", "oauth2"),
    "github": ForgeKind("runner.forges.github:GitHub", "pull_request", "x-access-token"),
    "gitea": ForgeKind("runner.forges.gitea:Gitea", "pull_request", "oauth2"),
}
RESERVED_FORGES = ("gitlab", "github")
"""Stored settings may have an MCP server with any other forge's name, and guards that mean that server."""

if TYPE_CHECKING:
    ForgeName = str
else:
    ForgeName = Annotated[
        Literal[*FORGES], BeforeValidator(lambda name: "gitea" if name == "forgejo" else name)
    ]


class Triggers(BaseModel):
    model_config = STRICT

    agent: Text = Field("default", description="Whose tasks they become")
    label: Text | None = Field(None, description="This label on an issue starts a task")
    mention: Text | None = Field(None, description="So does this word in a new issue or a comment")
    secret_env: Variable | None = Field(None, description="The host variable with the webhook's secret")
    poll: Timeout | None = Field(None, description="How often the forge is asked; 1m, or 5m with a webhook")
    start: Literal["run", "code"] = Field("run", description="With code, an issue needs no outer run")
    max_follow_ups: Whole = Field(5, description="Follow-ups in a row for pipelines, conflicts and bots")
    bots: Words = Field((), description="Bots that count as writers")
    ignore_checks: Words = Field((), description="Checks whose failure starts nothing; * matches anything")
    budget_usd: Figure | None = Field(None, description="Dollars for one task, with all that it queues")
    projects: Words = Field((), description="Further projects that its tasks may use")
    mcp: Words = Field((), description="The MCP servers that its tasks may use")

    @model_validator(mode="after")
    def _is_one_word(self) -> Self:
        if self.mention and len(self.mention.split()) > 1:
            raise ValueError('A mention is one word, such as "@covey".')
        return self

    def lists_bot(self, user: str) -> bool:
        return user.casefold() in (name.removeprefix("@").casefold() for name in self.bots)

    @property
    def poll_seconds(self) -> float:
        return self.poll or (_SLOW_POLL_SECONDS if self.secret_env else _POLL_SECONDS)
