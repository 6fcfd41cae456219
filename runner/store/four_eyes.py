"""Whether an approver is known to be someone other than all who instructed a task."""

from collections.abc import Collection, Mapping

from runner.base.text import one_line
from runner.base.user_names import bare, kind_of, spelled


def objection(approver: str, instructors: Collection[str], owners: Mapping[str, str]) -> str | None:
    """Why this user may not approve. `owners` gives the person for each name that the settings list."""
    person, others = owners.get(spelled(approver)), sorted(filter(None, instructors))
    own = {approver, *(name for name, whose in owners.items() if whose == person)}
    for other in others:
        if person and (whose := owners.get(spelled(other))):
            is_same = whose == person
        else:
            is_same = bare(other) in map(bare, own)
        if is_same:
            known_as = f" as {one_line(other)}" * (other != approver)
            return f"{approver} started or instructed it{known_as}. Ask someone else to approve."
    # Without the table, only names of one kind can be compared, such as those of two users with tokens.
    if not person and (owners or any(kind_of(other) != kind_of(approver) for other in others)):
        return (
            f"The host cannot tell {approver} from those who instructed it. "
            "An admin can list each approver with all their names, as `aliases` under [people.NAME]."
        )
    return None
