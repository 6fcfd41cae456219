"""What the host finds out about a push for the guards: where its files lead, and what its branch is."""

from dataclasses import dataclass

from runner.base.errors import OutageError, TargetError
from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import Source
from runner.checkout.core.trees import ABSENT, differences
from runner.checkout.publish.branches import Branches, merged_paths
from runner.checkout.publish.candidate import Candidate
from runner.forges.connect import connect
from runner.forges.interface import ApiError
from runner.forges.reading import own_requests_from
from runner.net.outbound import Outbound
from runner.permission.leads.branches import role_in_ci
from runner.permission.leads.files import CommitFiles
from runner.permission.leads.follow import is_configuration
from runner.permission.leads.held import Links, Survey, state_of
from runner.policy.branches import ORDINARY_NAMES, usual_role
from runner.policy.guards import Concern, Link
from runner.runs.context import TaskContext
from runner.shipping.own_requests import request_from
from runner.store.task_record import TaskRecord


@dataclass(frozen=True)
class Scrutiny:
    links: Links
    concerns: tuple[Concern, ...]
    against: dict[str, str]
    """A further commit that an approver should see it compared with, by its heading."""


def scrutinise(
    task: TaskContext, checkout: Checkout, source: Source, branches: Branches, candidate: Candidate
) -> Scrutiny:
    """It blocks."""
    git, branch = checkout.git, branches.own
    tips = (candidate.base, branches.target_tip, branches.default_tip, branches.tip)
    survey = Survey(state_of(git, commit) for commit in dict.fromkeys(filter(None, tips)))
    after = CommitFiles(git, candidate.commit)
    links = survey.links(candidate.paths, survey.states[0], after)
    outdated = _outdated(git, survey, branches, candidate, after)
    role = (
        usual_role(branch)
        or next(filter(None, (role_in_ci(reach, branch) for reach in survey.reaches)), None)
        or _protection(task, source, branch)
    )
    reasons = (role, _ownership(task, source, branches))
    return Scrutiny(
        outdated | links,
        tuple(Concern("branches", reason) for reason in reasons if reason),
        {f"Against {branches.default}": branches.default_tip} if outdated and branches.default_tip else {},
    )


def _outdated(
    git: Git, survey: Survey, branches: Branches, candidate: Candidate, after: CommitFiles
) -> Links:
    """A branch that starts from an old commit runs that commit's CI, with flaws that were mended since."""
    tip = branches.default_tip
    if not tip or branches.target == branches.default:
        return {}
    paths = {path for path, one in differences(git, tip, candidate.commit).items() if one.new.mode != ABSENT}
    if branches.target:
        # What the target branch has changed by itself is its owners' choice, and runs there already.
        paths &= merged_paths(git, candidate.base, tip)
    links = survey.links(paths, CommitFiles(git, tip), after)
    why = f"the new branch would not have the version that {branches.default} has"
    roots = {
        path: [path] * is_configuration(path) + [link.root for link in links.get(path, ())]
        for path in sorted(paths - set(candidate.paths))
    }
    return {path: tuple(Link(root, why) for root in its) for path, its in roots.items() if its}


def _protection(task: TaskContext, source: Source, branch: str) -> str | None:
    """Where the forge does not show its rules to this token, the other signs decide."""
    project = task.settings.projects.get(source.project or "")
    if not (project and project.forge):
        return None
    try:
        with connect(Outbound.of(task.settings), project) as forge:
            rules = forge.protections(branch)
            is_protected = rules and rules - forge.protections(ORDINARY_NAMES[-1])
    except TargetError as error:
        if isinstance(error, OutageError) and task.halt.stop:
            raise  # The service waits for the forge, so nobody need be asked.
        if not isinstance(error, ApiError):
            return f"the forge does not answer whether {branch} is protected"
        # A run can use up the rate limit, and must gain nothing by that.
        limited = f"the forge's rate limit keeps it from saying if {branch} is protected"
        return limited if error.is_rate_limit else None
    return f"the forge protects the branch {branch}" if is_protected else None


def _ownership(task: TaskContext, source: Source, branches: Branches) -> str | None:
    request, branch = task.record.fold().request, branches.own
    if not branches.tip or request.ref == branch or _has_pushed(task, task.record, source, branch):
        return None
    if request_from(task, source.project, branch):
        return None
    project = task.settings.projects.get(source.project or "")
    if project and project.forge and request.topic.startswith(f"{project.name}!"):
        with connect(Outbound.of(task.settings), project) as forge:
            if any(
                request.topic == f"{project.name}!{one.number}" for one in own_requests_from(forge, branch)
            ):
                return None
    return f"the branch {branch} is another task's"


def _has_pushed(task: TaskContext, record: TaskRecord, source: Source, branch: str) -> bool:
    """Itself, or a task that queued it."""
    state = record.fold()
    if (change := state.changes.get((source.url, branch))) and (change.head or change.begun):
        return True
    parent = TaskRecord(task.settings.state, state.request.parent) if state.request.parent else None
    return bool(parent and parent.log.path.exists() and _has_pushed(task, parent, source, branch))
