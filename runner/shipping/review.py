"""A review from the checkout of a request's head to the forge, for the action and for the host alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runner.base.errors import TargetError, UsageError
from runner.base.stop import Stop
from runner.base.stored import digest
from runner.base.text import inert, one_line, paragraphs, printable
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import tree_of
from runner.checkout.publish.branches import fork_point, last_seen
from runner.checkout.publish.candidate import Candidate
from runner.checkout.sources.lookup import source_of
from runner.checkout.workspace import Workspace
from runner.config.settings import Project
from runner.forges import writing
from runner.forges.connect import connect
from runner.forges.defusing import defused_blocks, quoted
from runner.forges.diffs import FileDiff, page_of, split_diff
from runner.forges.forge import Forge
from runner.forges.interface import Request
from runner.forges.reviews import Finding, NewReview, on_lines
from runner.net.outbound import Outbound
from runner.permission.approval import require_permission_now, submodule_guard
from runner.permission.call import Caller, Plan, never
from runner.runs.context import TaskContext
from runner.runs.sub_run import locked
from runner.shipping.closing import closing_nothing
from runner.shipping.commit import check_candidate
from runner.shipping.telling import without_secrets
from runner.store.check import Check
from runner.store.events.review import ReviewPosted
from runner.store.review import ReviewAsk

_DIFF = ("diff", "--find-renames", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Head:
    """A request's head, checked out."""

    project: Project
    ask: ReviewAsk
    checkout: Checkout
    base: str
    """Where it left the target branch."""

    def diff(self) -> Iterator[FileDiff]:
        """It blocks."""
        git = self.checkout.git.with_config({"core.bigFileThreshold": "2m"})
        return split_diff(git.run(*_DIFF, self.base, self.ask.commit))


def head_ref(project: Project, number: int) -> str:
    return f"refs/{'merge-requests' if project.forge == 'gitlab' else 'pull'}/{number}/head"


def asked_of(task: TaskContext, project: Project, number: int) -> ReviewAsk | None:
    """What the task is reviewing, if that is this request."""
    state = task.record.fold()
    is_this = state.request.scope[:1] == (project.name,) and state.request.review == number
    return state.review.ask if state.review and is_this else None


def open_head(caller: Caller, project: Project, ask: ReviewAsk) -> Head:
    """Exactly that commit, wherever the request is now. It blocks."""
    if head := _found_head(caller.workspace, project, ask):
        return head
    task, ref = caller.task, head_ref(project, ask.number)
    asked = Plan(never, {"project": project.name, "ref": ref}, project.name)
    require_permission_now(caller, "git:checkout", asked)
    source, veto = source_of(project, task.settings), submodule_guard(caller)
    checkout = caller.workspace.checkout(
        source, task.settings, task.backend.reap, ref=ref, fresh=True, veto=veto, at=ask.commit
    ).checkout
    task.note_checkout(checkout)
    if head := _found_head(caller.workspace, project, ask):
        return head
    raise UsageError(
        f"Commit {ask.commit[:12]} has no history in common with {one_line(ask.target)}, "
        f"so there is no change to review. Give the {project.request_noun} another target branch."
    )


def _found_head(workspace: Workspace, project: Project, ask: ReviewAsk) -> Head | None:
    wanted = (project.name, head_ref(project, ask.number), ask.commit)
    for checkout in workspace.all():
        if (checkout.project, checkout.ref, checkout.baseline) == wanted:
            base = fork_point(checkout.git, ask.commit, last_seen(checkout, ask.target))
            return Head(project, ask, checkout, base) if base else None
    return None


def read_diff(
    task: TaskContext, project: Project, forge: Forge, request: Request, offset: int, *, may_read: bool
) -> dict[str, Any]:
    """A page of the diff: that of the commit under review, whatever was pushed since. It blocks."""
    ask = asked_of(task, project, request.number)
    if head := ask and _found_head(task.workspace(), project, ask):
        return {"diff_commit": head.ask.commit, **page_of(head.diff(), offset)}
    if not may_read:
        return {}
    try:
        page = page_of(forge.diff(request.number), offset)
        if request.from_fork and forge.request(request.number).commit != request.commit:
            raise TargetError("It was pushed to just now. Read it again.")
    except TargetError as error:
        return {"diff": None, "diff_error": str(error)}
    return {"diff_commit": request.commit, **page}


async def check_head(caller: Caller, head: Head, stop: Stop) -> Check | None:
    """Against its target, once. None where the project has no check. Raises Pending as a check does."""
    commit, checkout = head.ask.commit, head.checkout
    for check in reversed(caller.task.record.fold().checks):
        if (check.commit, check.baseline) == (commit, head.base) and check.verdict != "not_run":
            return check
    tree = await in_thread(tree_of, checkout.git, commit)
    async with locked(caller.task, checkout):
        return await check_candidate(
            caller, checkout, Candidate(commit, tree, head.base, head.ask.target), stop
        )


def verdict_line(head: Head, check: Check | None) -> str:
    """The names of tests are the request's own words, so they stand as code."""
    commit, target = head.ask.commit[:12], one_line(head.ask.target).replace("`", "'")
    if check is None:
        return f"covey-runner's host did not check commit {commit}: the project has no check that may run."
    return (
        f"covey-runner's host checked commit {commit} against `{target}`: **{check.verdict}**.\n"
        f"\n    {one_line(check.public_summary, 3000)}"
    )


def _as_text(text: str) -> str:
    return inert(paragraphs(*defused_blocks(printable(closing_nothing(text)))))


def plan_review(
    caller: Caller, head: Head, check: Check | None, summary: str, findings: Sequence[Finding]
) -> Plan:
    """The guards see it as a comment on the request, with all of its text as `body`. It blocks."""
    task, project, ask = caller.task, head.project, head.ask

    def scrubbed(text: str) -> str:
        return without_secrets(caller.judge, project.name, text)

    text = scrubbed(paragraphs(summary, *map(str, findings)))
    summary = paragraphs("The agent's review:", quoted(closing_nothing(scrubbed(summary))))
    findings = tuple(
        dict.fromkeys(
            replace(one, path=scrubbed(one.path), body=_as_text(scrubbed(one.body))) for one in findings
        )
    )
    state = task.record.fold()
    key = digest(state.id, str(state.review.count if state.review else 0), ask.commit, text)
    opening = closing_nothing(scrubbed(verdict_line(head, check)))

    def post() -> dict[str, Any]:
        placed = on_lines(findings, head.diff())
        with connect(Outbound.of(task.settings), project) as forge:
            request = forge.request(ask.number)
            review = NewReview(
                key, forge.account(), ask.commit, paragraphs(opening, summary), findings, placed
            )
            created = writing.review(
                forge, writing.directory_of(task.settings.state, project), request, review
            )
        if state.review:
            task.record.log.append(ReviewPosted())
        outside = [f"{one.path}:{one.line}" for one in findings if all(one != it.finding for it in placed)]
        return {
            "url": request.url,
            "commit": ask.commit,
            "verdict": check.verdict if check else None,
            "created": created,
            "in_summary": outside,
        }

    values = {
        "project": project.name,
        "on": "request",
        "number": ask.number,
        "commit": ask.commit,
        "body": text,
    }
    return Plan(lambda: in_thread(post), values, project.name)
