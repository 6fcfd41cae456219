"""What the forge shows of a change's head: a commit status, and its request's first lines. It blocks."""

import re

from runner.base.credentials import scrubbed, secrets_in_command
from runner.base.errors import RefusedError
from runner.config.settings import Settings
from runner.forges.connect import connect
from runner.forges.forge import Forge
from runner.forges.interface import ApiError, Request, StatusState
from runner.forges.reading import own_requests_from
from runner.forges.visibility import visibility_of
from runner.net.outbound import Outbound
from runner.permission.judge import Judge
from runner.permission.secrets import known_values
from runner.policy.resolve import sub_policy
from runner.runs.context import TaskContext
from runner.shipping.closing import closing_nothing
from runner.store.change import Change
from runner.store.receipts.sealing import stored_receipt
from runner.store.receipts.words import in_words_for_a_request
from runner.store.task_record import TaskRecord

OPENING = re.compile(
    r"(?m)^> (Recorded by covey-runner's host.*\n>\s*?\n(>     .*\n?)*"
    r"|Task `[^`]*` of covey-runner.*\n?)(\r?\n)?"
)
_DRAFTED = "Draft: until the host's check has a better verdict"


def needs_draft(change: Change) -> bool:
    return bool(change.check and change.check.verdict in ("failed", "not_run", "no_tests"))


def without_secrets(task: TaskContext | Judge, project: str | None, text: str) -> str:
    """A run sees its variables, the check's command and the host's errors, and may repeat them."""
    own = task.settings.projects.get(project or "")
    commands = f"{own.setup or ''} {own.check or ''}" if own else ""
    policy = sub_policy(task.settings, task.policy, own.name if own else None)
    tables = (task.policy.outer.env, task.policy.sub.env, policy.sub.env, own.env if own else {})
    variables = (pair for table in tables for pair in table.items())
    secrets = known_values([*task.settings.secrets(), *secrets_in_command(commands)], variables)
    places = (
        task.settings.state.root,
        task.settings.config,
        task.settings.ceiling,
        task.policy.name,
        policy.name,
    )
    paths = (str(place) for place in places if str(place).startswith("/"))
    return scrubbed(text, sorted({*secrets, *paths}, key=len, reverse=True))


def opening_lines(record: TaskRecord, change: Change | None, *, drafted: bool, is_private: bool) -> str:
    """They stand first, where the agent's text can neither hide them nor pass for them."""
    if change is None or change.head is None:
        return (
            f"> Task `{record.id}` of covey-runner did not push this branch, so it has no receipt for it.\n\n"
        )
    if not record.fold().is_sealed:
        raise RefusedError(f"The push has no receipt yet. `covey show {record.id}` says why.")
    receipt = stored_receipt(record.state_dir, record.log)
    words = in_words_for_a_request(
        receipt.says, receipt.digest, change.url, change.branch, is_private=is_private
    )
    # In a code block nothing is a link, a mention or markup. A test's name could still close an issue.
    facts = [f"{topic}: {closing_nothing(text)}" for topic, text in words.items()] + [_DRAFTED] * drafted
    quoted = "".join(f">     {line}\n" for line in facts)
    return f"> Recorded by covey-runner's host for task `{record.id}`:\n>\n{quoted}\n"


def tell_forge(settings: Settings, record: TaskRecord, change: Change) -> bool:
    """Gives whether its request is a draft now."""
    project = settings.projects.get(change.project or "")
    if not (project and project.forge and change.head):
        return False
    refusal = None
    with connect(Outbound.of(settings), project) as forge:
        try:
            set_status(forge, change)
        except ApiError as error:
            refusal = error  # A token that may not set a status may still edit the request.
        requests = [one for one in own_requests_from(forge, change.branch) if one.state == "open"]
        is_private = bool(requests) and visibility_of(settings, project) == "private"
        drafts = [_follow_head(forge, record, change, request, is_private) for request in requests]
    if refusal:
        raise refusal
    return any(drafts)


def set_status(forge: Forge, change: Change) -> None:
    assert change.head
    check = change.check
    state: StatusState = "unknown" if check is None else "success" if check.passed else "failure"
    forge.set_status(
        change.head.commit, state, check.counts if check else "not checked", branch=change.branch
    )


def _follow_head(
    forge: Forge, record: TaskRecord, change: Change, request: Request, is_private: bool
) -> bool:
    """A draft that a person or the agent chose stays one, and a person's own request stays as it is."""
    opening = OPENING.search(request.description)
    if not (opening or request.number == change.request):
        return request.draft
    is_hosts_draft = not request.draft or bool(opening and _DRAFTED in opening[0])
    draft = needs_draft(change) if is_hosts_draft else True
    lines = opening_lines(record, change, drafted=draft and is_hosts_draft, is_private=is_private)
    description = lines + OPENING.sub("", request.description, count=1)
    if (description.strip(), draft) != (request.description.strip(), request.draft):
        forge.edit_request(request, description=description, draft=None if draft == request.draft else draft)
    return draft
