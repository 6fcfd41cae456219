"""Where a checkout's change goes, and bringing the checkout up to its branch there."""

from contextlib import suppress
from dataclasses import replace

from runner.base.errors import CoveyError, OutageError, RefusedError, TargetError
from runner.checkout.catch_up import catch_up
from runner.checkout.core.git import object_format
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import Source
from runner.checkout.core.trees import some, tree_of
from runner.checkout.publish.branches import Branches, fetch_branch, followed, look_at
from runner.checkout.publish.pushes import BranchRecord, Push, record_push
from runner.checkout.sources.lookup import source_for, source_of
from runner.checkout.sources.mirror import open_mirror
from runner.checkout.sources.remote import list_refs
from runner.config.settings import Settings
from runner.forges.connect import connect
from runner.forges.reading import own_requests_from
from runner.net.outbound import Outbound
from runner.runs.context import TaskContext
from runner.shipping.own_requests import mended_request, request_from, require_open_to_commits


def destination(settings: Settings, checkout: Checkout) -> Source:
    """The project's own remote, also for a checkout of a working copy of it."""
    if checkout.project is None:
        return source_for(checkout.url, settings)
    source = source_of(settings.project(checkout.project), settings)
    if source.url != checkout.url and checkout.upstream:
        with open_mirror(settings.state, source, object_format(checkout.upstream)) as mirror:
            is_there = mirror.update(source, checkout.upstream) and mirror.publishes(checkout.upstream)
        if not is_there:
            raise RefusedError(
                f"The task started from {checkout.upstream[:12]}, which is on no branch of {source.url}. "
                "Push that commit yourself first, or use `covey apply`."
            )
    return source


def branches_of(
    task: TaskContext, checkout: Checkout, source: Source, branch: str, target: str | None = None
) -> Branches:
    """The target is that of the branch's request, where it has one. It blocks."""
    state, request = task.record.fold(), request_from(task, source.project, branch)
    if request:
        require_open_to_commits(task, source.project, request)
    change, last = state.changes.get((source.url, branch)), followed(checkout)
    merged = _merged_work(task, checkout) if last and last.branch != branch else None
    if request and request.state == "open":
        target = request.target_branch
    else:
        known = change.target if change and change.request else merged.target if merged else target
        target = _target_on_the_forge(task.settings, source, branch) or known
    has_request = bool(request) or (source.project, branch) in state.request_branches
    return replace(look_at(checkout, source, branch, target, has_request=has_request), merged_work=merged)


def _merged_work(task: TaskContext, checkout: Checkout) -> Push | None:
    """The checkout's last push as one on the target branch, once its request has been merged."""
    if (last := followed(checkout)) is None or last.branch == last.target:
        return last
    request = request_from(task, checkout.project, last.branch)
    if not (request and request.state == "merged"):
        return None
    return replace(last, branch=request.target_branch, target=request.target_branch)


def with_its_author(settings: Settings, source: Source) -> Source:
    """The agent's account on the forge, unless the project names an author or the forge does not say."""
    project = settings.projects.get(source.project or "")
    if project and project.forge and "author" not in project.model_fields_set:
        with suppress(TargetError), connect(Outbound.of(settings), project) as forge:
            if "@" in (author := forge.committer()):
                return replace(source, author=author)
    return source


def _target_on_the_forge(settings: Settings, source: Source, branch: str) -> str | None:
    """A person may have changed it. While the forge is down, the last one holds and is named."""
    project = settings.projects.get(source.project or "")
    if not (project and project.forge and BranchRecord(settings.state, source.url, branch).commits()):
        return None
    with suppress(TargetError), connect(Outbound.of(settings), project) as forge:
        return next(
            (one.target_branch for one in own_requests_from(forge, branch) if one.state == "open"), None
        )
    return None


def follow_branch(task: TaskContext, checkout: Checkout) -> list[str]:
    """Gives what the next run should know. The caller holds the checkout's lock. It blocks."""
    try:
        if (last := followed(checkout) or _follow_mended(task, checkout)) is None:
            return []
        source, notes = destination(task.settings, checkout), []
        if merged := _merged_work(task, checkout):
            tip = fetch_branch(checkout, source, list_refs(source), merged.branch)
            last, branches = merged, Branches(merged.branch, tip, merged.branch, tip)
            noun = task.settings.request_noun(checkout.project)
            notes.append(f"The {noun} was merged into {last.branch}. Further work goes to a new branch.")
        else:
            branches = branches_of(task, checkout, source, last.branch)
        caught_up = catch_up(checkout, last, branches)
    except CoveyError as error:
        if isinstance(error, OutageError) and task.halt.stop:
            raise  # The service waits for the server, so no run need work on a branch that is out of date.
        task.notify(text := f"{checkout.name} was not brought up to its branch. {error}")
        return [text]
    if caught_up.paths:
        notes.append(f"The files now hold what others have pushed to {last.branch}: {some(caught_up.paths)}.")
    if caught_up.saved_patch:
        task.notify(f"Work in {checkout.name} that was not pushed is saved as {caught_up.saved_patch}.")
    if caught_up.conflicts:
        notes.append(
            f"That is in conflict with unpushed work. Resolve the markers in {some(caught_up.conflicts)}."
        )
    if caught_up.replaced:
        notes.append(f"The branch's version has replaced unpushed work in {some(caught_up.replaced)}.")
        task.notify(notes[-1])
    return notes


def _follow_mended(task: TaskContext, checkout: Checkout) -> Push | None:
    """A checkout of the branch that the task mends follows it as if the task had pushed its tip."""
    request = mended_request(task, checkout.project)
    if not (request and request.source_branch == checkout.ref and checkout.upstream):
        return None
    tree = tree_of(checkout.git, checkout.baseline)
    record_push(checkout, push := Push(checkout.ref, checkout.upstream, tree, True, request.target_branch))
    return push
