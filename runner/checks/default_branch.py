"""Keeps what a check has shown of a project's default branch, for the project's page. It blocks."""

from collections.abc import Sequence

from runner.base.credentials import masked, masked_command, scrubbed
from runner.base.text import cut, one_line
from runner.checks.verdict import Outcomes
from runner.environments.environment import Environment
from runner.runs.steps import Prepared
from runner.views.project_notes import ProjectNotes, Remote, Setup, Tests

_MOST_FAILING = 100
_MOST_CHARACTERS = 4000


def setup_note(environment: Environment, commit: str, secrets: Sequence[str]) -> Setup:
    def shown(key: str) -> str:
        text, (part, _, name) = environment.text_of(key), key.partition(".")
        plain = masked_command(masked(name, text) if part == "env" else text)
        return cut(scrubbed(plain, secrets), _MOST_CHARACTERS)

    parts = tuple((key, shown(key), str(origin)) for key, origin in environment.origins.items())
    remarks = tuple(one_line(scrubbed(text, secrets), 600) for text in environment.notes)
    return Setup(commit=commit, parts=parts, remarks=remarks)


def note_target(ready: Prepared, commit: str, branch: str | None, found: Outcomes) -> None:
    """`branch` is the target's name, where that is not the checkout's own ref."""
    checkout, task = ready.checkout, ready.task
    if not checkout.project or ready.is_proposed or checkout.baseline != checkout.upstream:
        return
    notes = ProjectNotes(checkout.state, checkout.project)
    remote, known = notes.read(Remote) or Remote(), notes.read(Tests)
    default = checkout.ref if checkout.from_head else remote.branch
    # A follow-up in an old checkout has no news of the branch.
    is_overtaken = (
        known and known.commit == remote.commit != commit and task.record.fold().created < remote.at
    )
    if (branch or checkout.ref) != default or is_overtaken:
        return
    secrets = task.secrets_under(ready.spec.policy, ready.environment.env)
    why = found.last.error or " ".join(found.report.faults) or ready.left_out or found.last.hint
    notes.keep(setup_note(ready.environment, commit, task.settings.secrets()))
    notes.keep(
        Tests(
            commit=commit,
            task=task.record.id,
            policy=ready.spec.policy.name,
            passed=found.is_green,
            is_prepared=found.first.ending != "unprepared",
            ran=len(found.ran - found.report.stand_ins.keys()) if found.report.runners else None,
            failed=len(found.failing),
            failing=tuple(scrubbed(name, secrets) for name in sorted(found.failing)[:_MOST_FAILING]),
            error="" if found.is_green else one_line(scrubbed(why.partition("\n")[0], secrets), 600),
        )
    )
