"""Tells a task what others do in its checkout, so that its verdict stays true. All of it blocks."""

from collections.abc import Iterator
from contextlib import suppress

from runner.base.errors import CoveyError, DamagedError, NotFoundError
from runner.checkout.changes.lists import Changes
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.candidate import draft_candidate
from runner.runs.coauthors import note_coauthors
from runner.runs.reads import other_users
from runner.store.check import Check, Edit
from runner.store.events.task import CheckEnded, CheckoutEdited
from runner.store.task_record import TaskRecord


def tell_of_start(guest: TaskRecord, checkout: Checkout) -> None:
    """Before a run can write there, so that no verdict outlives a runner that is killed."""
    note_coauthors(guest, checkout)
    for record in _others(guest, checkout):
        record.log.append(CheckoutEdited(edit=Edit(str(checkout.path), guest.id)))


def tell_of_end(guest: TaskRecord, checkout: Checkout, found: Changes) -> None:
    """Where this fails, their verdicts stay outdated."""
    with suppress(CoveyError, OSError):
        if others := list(_others(guest, checkout)):
            draft = draft_candidate(checkout, found)
            edit = Edit(str(checkout.path), guest.id, found.tree, "" if draft.problems else draft.tree)
            for record in others:
                record.log.append(CheckoutEdited(edit=edit))


def tell_of_authors(guest: TaskRecord, checkout: Checkout) -> None:
    """Once the guest's tree is on record. Where this fails, their next call in the checkout finds out."""
    for record in _others(guest, checkout):
        with suppress(CoveyError, OSError):
            if note_coauthors(record, checkout) and record.fold().ended:
                record.seal("ending")


def tell_of_check(guest: TaskRecord, checkout: Checkout, check: Check) -> None:
    """The caller still holds the checkout's lock."""
    for record in _others(guest, checkout):
        record.log.append(CheckEnded(check=check, by=guest.id))
        if record.fold().ended:
            record.seal("ending")


def _others(guest: TaskRecord, checkout: Checkout) -> Iterator[TaskRecord]:
    """The tasks with a model that have worked there. A command's or a check's result is of its own moment."""
    for record in other_users(guest, checkout):
        try:
            task = record.fold()
        except (NotFoundError, DamagedError):
            continue
        if task.request.has_model and str(checkout.path) in task.checkouts and not task.damage:
            yield record
