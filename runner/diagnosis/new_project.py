"""What `covey init --project` tries beyond `covey doctor`: the right to push, the label and the tests."""

from collections.abc import Callable, Iterator
from functools import partial

import requests

from runner.base.credentials import scrubbed
from runner.base.errors import CoveyError, RefusedError, TargetError, UsageError
from runner.checkout.core.address import parse_address
from runner.checkout.sources.lookup import token_of
from runner.config.forges import FORGES
from runner.config.settings import Project, Settings
from runner.diagnosis.doctor import Diagnosis
from runner.diagnosis.starting import check_agents, check_credential
from runner.forges.commands import is_label
from runner.forges.connect import connect
from runner.forges.probe import probe_project
from runner.net.adapter import Adapter, cause_of
from runner.net.outbound import Outbound
from runner.policy.resolve import sub_policy, task_policy
from runner.store.ledger import dollars
from runner.store.task_state import TaskState
from runner.wall.backend import Backend


def try_access(settings: Settings, project: Project) -> Iterator[Diagnosis]:
    """It only reads, so it can come before the project is in the settings."""
    findings = probe_project(settings, project)
    yield from (Diagnosis(name, "ok" if passed else "failed", detail) for name, passed, detail in findings)
    if all(passed for _, passed, _ in findings) and project.forge and parse_address(project.url).is_web:
        yield _tried(settings, "push", partial(_may_push, settings, project))
    if project.triggers and project.triggers.budget_usd:
        yield _tried(settings, "budget", partial(_budget, settings, project))


def try_work(
    settings: Settings, project: Project, backend: Backend, check: Callable[[], TaskState] | None
) -> Iterator[Diagnosis]:
    """`check` runs the project's check as a task."""
    if project.triggers and project.triggers.label:
        yield _tried(settings, "label", partial(_label, settings, project, project.triggers.label))
    model = _tried(settings, "model", partial(check_credential, settings))
    # Whoever sets a project up need not have the key that the service will be given.
    yield model if model.status == "ok" else model._replace(status="warning")
    if check is None:
        return
    has_key = model.status == "ok"
    yield (
        agents := _tried(settings, "agents", lambda: check_agents(settings, backend, has_credential=has_key))
    )
    if agents.status == "ok":
        yield _tests(project, check)


def _tried(settings: Settings, name: str, attempt: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(name, "ok", attempt())
    except CoveyError as error:
        return Diagnosis(name, "failed", scrubbed(str(error), settings.secrets()))


def _may_push(settings: Settings, project: Project) -> str:
    """The API tells the account's role. Only the first call of a push tells the token's scope."""
    assert project.forge
    outbound, url = Outbound.of(settings), parse_address(project.url).url
    login = FORGES[project.forge].git_user, token_of(project, outbound) or ""
    try:
        with Adapter(outbound.to(project)).serving(requests.Session()) as session:
            asked = f"{url.rstrip('/')}/info/refs?service=git-receive-pack"
            with session.get(asked, auth=login, stream=True) as reply:
                if reply.status_code in (401, 403):
                    raise RefusedError(
                        "The token may read the repository but not push to it. Give it write access to the "
                        "code: Contents on GitHub, the scope api on GitLab, or write:repository on Gitea."
                    )
                reply.raise_for_status()
    except requests.RequestException as error:
        raise TargetError(f"{url} could not be asked: {cause_of(error)}. Try again later.") from None
    return "the token may push; nothing was pushed"


def _budget(settings: Settings, project: Project) -> str:
    assert project.triggers and project.triggers.budget_usd
    agent, usd = settings.agent(project.triggers.agent), project.triggers.budget_usd
    policy = sub_policy(settings, task_policy(settings, agent, None), project.name)
    if policy.budget.most is not None and usd > policy.budget.most:
        raise UsageError(
            f"Policy {policy.name} allows at most {dollars(policy.budget.most)} for a task. "
            "Name less, or raise `max_usd` under [budget] in that policy."
        )
    daily = settings.served_daily_usd(agent)
    pause = ", so an issue that needs more waits for the next day" * (usd > daily)
    return f"{dollars(usd)} for each issue, {'but' if pause else 'and'} {dollars(daily)} a day in all{pause}"


def _label(settings: Settings, project: Project, label: str) -> str:
    with connect(Outbound.of(settings), project) as forge:
        account = forge.account()
        if is_new := not any(is_label(name, label) for name in forge.labels()):
            try:
                forge.add_label(label, "Hands this issue to the agent")
            except TargetError as error:
                raise UsageError(
                    f"The forge has no label {label}, and it could not be made. The token must be able to "
                    f"write issues. {error}"
                ) from None
    others = f" other than {account}, the agent's own account" if account else ""
    return f"{label} {'was made' if is_new else 'exists'}; it counts when put on by a writer{others}"


def _tests(project: Project, run: Callable[[], TaskState]) -> Diagnosis:
    try:
        state = run()
    except CoveyError as error:
        if "has no check." not in str(error):
            return Diagnosis("tests", "failed", str(error))
        return Diagnosis("tests", "warning", f"{error} Until then, changes are pushed unchecked.")
    logs = f"`covey logs {state.id}` has the output."
    if not state.checks:
        return Diagnosis("tests", "failed", f"{state.outcome.error or state.status} {logs}")
    check = state.checks[-1]
    said = f"`{check.command}`: {check.summary}"
    if check.passed:
        return Diagnosis("tests", "ok", said)
    steps = [
        said,
        logs,
        f"`covey env {project.name}` shows the environment, and --learn looks for a better one.",
    ]
    if state.refused_hosts:
        steps.append(f"`covey policy learn {state.id}` prints the hosts that it was refused.")
    # Single tests that fail are what a task may be asked to mend, and its verdict allows for them.
    some_ran = check.verdict == "no_tests" or bool(check.tests and check.tests["ran"] and not check.error)
    return Diagnosis("tests", "warning" if some_ran else "failed", " ".join(steps))
