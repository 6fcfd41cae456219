"""The action `review`, which each forge has under its own name."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

from pydantic import Field, model_validator

from runner.actions.base import Action, planned
from runner.actions.forge import InProject, Number, project_on, visiting
from runner.base.errors import RefusedError, UsageError
from runner.base.stop import Stop
from runner.base.text import paragraphs
from runner.base.threads import in_thread
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.forges.reviews import Finding, Side
from runner.permission.call import Caller, Params, Plan, never
from runner.shipping.request import MAX_TEXT
from runner.shipping.review import asked_of, check_head, open_head, plan_review
from runner.store.review import ReviewAsk


class OnLine(Params):
    path: str = Field(min_length=1, max_length=1000)
    line: Number = Field(description="As the diff numbers it")
    side: Side = Field("new", description="`old` for a removed line, with its old number")
    body: str = Field(pattern=r"\S", description="Markdown")


class PostReview(InProject):
    number: Number
    body: str = Field(pattern=r"\S", description="The summary, in Markdown")
    comments: tuple[OnLine, ...] = Field((), max_length=1000)

    @property
    def findings(self) -> list[Finding]:
        return [Finding(**one.model_dump()) for one in self.comments]

    @property
    def text(self) -> str:
        return paragraphs(self.body, *map(str, self.findings))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if len(self.text) > MAX_TEXT:
            raise ValueError(f"a review with its comments can have {MAX_TEXT:,} characters. Shorten it")
        return self


def vouched_head(caller: Caller, project: Project, number: int) -> ReviewAsk:
    """The one that the task was asked to review, or else the present one if it may read that. It blocks."""
    if ask := asked_of(caller.task, project, number):
        return ask
    with visiting(caller, project) as visit:
        request, screen = visit.forge.request(number), visit.screen()
        screen.require("request", request)
        if not (request.commit and screen.is_vouched("request", request)):
            raise RefusedError(
                f"Number {number} has changed since a writer asked you to work on it. Ask one to do so again."
            )
    return ReviewAsk(number, request.commit, request.target_branch)


def _action(system: str) -> Action:
    name = f"{system}:review"

    @asynccontextmanager
    async def prepare(caller: Caller, params: PostReview) -> AsyncIterator[Plan]:
        project = project_on(caller, system, params.project)
        if (own := caller.task.record.fold().request.review) and not asked_of(
            caller.task, project, params.number
        ):
            raise UsageError(f"You were asked to review number {own}. Review that one.")
        values = {"project": project.name, "on": "request", "number": params.number, "body": params.text}
        call = caller.judge.call(name, values, project.name)
        if (await in_thread(caller.judge.foresee, call)).effect == "deny":
            yield Plan(never, values, project.name)
            return
        ask = await in_thread(vouched_head, caller, project, params.number)
        head = await in_thread(open_head, caller, project, ask)
        # Nothing sets this stop: when the outer run ends or hangs up, the call is cancelled.
        check = await check_head(caller, head, Stop())
        yield await in_thread(plan_review, caller, head, check, params.body, params.findings)

    summary = (
        f"Post a review of a {FORGES[system].request.replace('_', ' ')}: a summary, and comments on lines of "
        "its diff. The host checks its head and puts the verdict first. A comment on a line outside the diff "
        "goes into the summary. A review never approves."
    )
    return planned(name, summary, PostReview, prepare)


def review_actions(projects: Mapping[str, Project]) -> list[Action]:
    return [_action(system) for system in sorted({one.forge for one in projects.values() if one.forge})]
