"""Push, seal, tell the forge. Each step is recorded, and whoever finds one open finishes it. It blocks."""

import time
from contextlib import suppress
from pathlib import Path

from runner.base.errors import CoveyError, OutageError, RefusedError, UsageError, reason
from runner.base.locks import flocked, flocked_unless_stopped
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import HEADS, Source
from runner.checkout.publish.candidate import Candidate
from runner.checkout.publish.commit import has_landed, push_receipt, send
from runner.checkout.sources.lookup import source_for, source_of
from runner.checkout.sources.remote import list_refs
from runner.checkout.workspace import find_checkout
from runner.config.settings import Settings
from runner.forges.interface import ApiError
from runner.runs.context import TaskContext
from runner.shipping.telling import tell_forge
from runner.store.change import Change, Pushed
from runner.store.events.task import CommitPushed, ForgeTold, Notice, PushBegun, PushDropped
from runner.store.receipts.chain import Chain
from runner.store.receipts.sealing import signed_extract, stored_receipt
from runner.store.receipts.vouched import vouched
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE

_MAY_STILL_LAND_SECONDS = 3600
"""A git that has outlived its runner may go on for this long."""


def push(
    task: TaskContext, checkout: Checkout, source: Source, branch: str, candidate: Candidate
) -> list[str] | None:
    """Gives notes on the steps after the push that could not be done, or None where the branch has moved."""
    record, policy = task.record, task.policy
    where = (str(checkout.path), source.project, source.url, branch)
    pushed = Pushed(*where, candidate.commit, candidate.tree, candidate.target, policy.name, policy.digest)
    with flocked_unless_stopped(_lock(record)):
        _require_a_receipt_to_follow(task)
        require_no_stop(task)
        record.log.append(PushBegun(push=pushed))
        if not send(checkout, source, branch, candidate):
            record.log.append(PushDropped(url=source.url, branch=branch, commit=candidate.commit))
            return None
        record.write_ending(lambda: record.log.append(CommitPushed(push=pushed)))
        return _tell(task.settings, record, record.fold().changes[source.url, branch])


def require_no_stop(task: TaskContext) -> None:
    """Its driver sees a stop a moment after it was logged. Nothing may be published in between."""
    if task.record.fold().stop_requested:
        raise RefusedError("The task was told to stop, so nothing more is published.")


def _require_a_receipt_to_follow(task: TaskContext) -> None:
    """The cause names the host's files, so it goes to the person and not to the run."""
    try:
        Chain(task.settings.state).require_writable()
        vouched(task.settings.state, task.record.log)
    except (UsageError, OSError) as error:
        task.notify(f"Nothing was pushed. {reason(error)}")
        raise RefusedError(
            f"Nothing was pushed, because the host cannot make a receipt. "
            f"`covey show {task.record.id}` says why."
        ) from None


def finish_steps(settings: Settings, record: TaskRecord) -> None:
    """What still cannot be done stays open. So does what another process is doing."""
    if not record.fold().has_open_steps:
        return
    with suppress(BlockingIOError), flocked(_lock(record), wait=False):
        written = record.log.path.stat().st_size
        for change in record.fold().changes.values():
            with suppress(CoveyError, OSError):
                if change.begun:
                    _settle(settings, record, change.begun, change.begun_at)
                if not record.fold().changes[change.url, change.branch].is_told:
                    vouched(settings.state, record.log)  # A forged line could claim a receipt too.
                    _tell(settings, record, change)
        if record.fold().status not in LIVE and record.log.path.stat().st_size > written:
            record.seal("push")


def _lock(record: TaskRecord) -> Path:
    return record.dir / "steps.lock"


def _source(settings: Settings, pushed: Pushed) -> Source:
    project = settings.projects.get(pushed.project or "")
    return source_of(project, settings) if project else source_for(pushed.url, settings)


def _settle(settings: Settings, record: TaskRecord, pushed: Pushed, since: float) -> None:
    """Only the remote knows what became of a push that was cut off."""
    source, checkout = _source(settings, pushed), find_checkout(settings.state, pushed.checkout)
    if checkout:
        landed = has_landed(checkout, source, pushed.branch, pushed.commit)
    else:
        landed = list_refs(source).ids.get(HEADS + pushed.branch) == pushed.commit
    if landed:
        record.log.append(CommitPushed(push=pushed))
    elif time.time() - since > _MAY_STILL_LAND_SECONDS:
        record.log.append(PushDropped(url=pushed.url, branch=pushed.branch, commit=pushed.commit))


def _tell(settings: Settings, record: TaskRecord, change: Change) -> list[str]:
    assert change.head
    record.seal_if_unsealed("push")
    if not record.fold().is_sealed:
        return [f"The forge is told of {change.head.commit[:12]} once the push has its receipt."]
    notes, head, is_draft, is_published = [], change.head, change.is_draft, True
    try:
        _publish_receipt(settings, record, head)
    except CoveyError as error:
        notes.append(str(error))
        is_published = not isinstance(error, OutageError)
    try:
        is_draft = tell_forge(settings, record, change)
        is_settled = True
    except CoveyError as error:
        notes.append(f"The forge was not told of the check of {head.commit[:12]}. {reason(error)}")
        # To ask again would not change a refusal.
        is_settled = isinstance(error, ApiError) and error.status != 429
    for text in notes:
        if text not in record.fold().notices:
            record.log.append(Notice(text=text))
    if is_settled and is_published:
        record.log.append(ForgeTold(url=head.url, branch=head.branch, commit=head.commit, draft=is_draft))
    return notes


def _publish_receipt(settings: Settings, record: TaskRecord, head: Pushed) -> None:
    project, checkout = (
        settings.projects.get(head.project or ""),
        find_checkout(settings.state, head.checkout),
    )
    if project and project.push_receipts and checkout:
        envelope = signed_extract(settings.state, stored_receipt(settings.state, record.log), head.url)
        push_receipt(checkout, source_of(project, settings), head.commit, envelope)
