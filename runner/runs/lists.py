"""The change lists as the record keeps them."""

from runner.checkout.changes import Changes
from runner.record.model import ChangeLists


def lists_of(found: Changes) -> ChangeLists:
    return ChangeLists(
        found.changed_files, found.deleted, found.hidden, found.problems, found.notes, found.from_setup
    )
