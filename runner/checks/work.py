"""A sub-run with its check, which goes back to the sub-run while it fails."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from runner.base.errors import CoveyError, reason
from runner.base.stop import Stop
from runner.base.text import cut, paragraphs
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import tree_of
from runner.checkout.publish.candidate import draft_candidate
from runner.checks.ahead import choose_ahead, command_ahead, mend_setup
from runner.claude.launch import Conversation
from runner.config.settings import DEFAULT_REPAIRS
from runner.runs.context import TaskContext
from runner.runs.inbox import Inbox
from runner.runs.spec import RunResult, RunSpec, new_run_id
from runner.runs.sub_run import run_in_checkout

if TYPE_CHECKING:
    from runner.checks.check import Checked, Checker

_MOST_FAILURES = 10
_MOST_NAMES = 50


@dataclass(frozen=True)
class CheckedWork:
    """The caller holds the checkout's lock."""

    task: TaskContext
    spec: RunSpec
    checkout: Checkout
    stop: Stop
    may_repair: bool
    """False where a guard has a person approve each sub-run, with the tree that it starts from."""

    async def run(self, report: str | None = None) -> RunResult:
        """With `report`, the sub-run has ended with that already, and only its check was cut off."""
        await choose_ahead(self.task, self.spec, self.stop)
        # A person who leaves the terminal is not kept waiting. A push is checked anyway.
        command = (
            "" if self.spec.terminal else await in_thread(command_ahead, self.task, self.spec, self.checkout)
        )
        spec = self.spec.also_told(
            command and f"Afterwards the host runs this on a clean clone with your changes: {command}"
        )
        result = (
            RunResult("done", report)
            if report is not None
            else await run_in_checkout(self.task, spec, self.stop, mend=mend_setup)
        )
        checked = (
            await self._check() if command and result.started and result.limit_hit != "own_disk" else None
        )
        for _ in range(self._repairs()):
            if not (
                checked
                and checked.check.verdict == "failed"
                and checked.has_change
                and result.status == "done"
            ):
                break
            again = await run_in_checkout(self.task, _repair(spec, checked, self.task), self.stop)
            total = round(result.cost_usd + again.cost_usd, 9)
            result = replace(again, result=again.result or result.result, cost_usd=total)
            before, checked = (
                checked,
                await self._check(since=checked) if again.limit_hit != "own_disk" else None,
            )
            if checked is before:
                break
        if command and result.status == "done":
            result = self._unless_cut_off(result, checked)
        return replace(result, check=checked.check if checked else None)

    def _checker(self) -> Checker:
        """It blocks. Its code loads only now, so that the sub-run does not wait for that."""
        from runner.checks.check import Checker

        asked = self.task.record.fold().request.check is True
        return Checker(self.task, self.spec, self.checkout, draft_candidate(self.checkout), asked)

    async def _check(self, since: Checked | None = None) -> Checked | None:
        """Gives `since` itself where nothing has changed after that."""
        if self.stop.is_set():
            return None
        try:
            checker = await in_thread(self._checker)
            is_detected = (await in_thread(checker.environment)).is_detected("check")
            base = await in_thread(tree_of, self.checkout.git, checker.candidate.base)
        except (CoveyError, OSError) as error:
            self.task.notify(f"The changes were not checked. {reason(error)}")
            return None
        candidate = checker.candidate
        if since and (since.check.tree, since.problems) == (candidate.tree, candidate.problems):
            checker.record(since.check)
            return since
        if is_detected and not checker.asked and candidate.tree == base and not candidate.problems:
            return None
        return await checker.run(self.stop, reuse="a pass")

    def _repairs(self) -> int:
        asked = self.task.record.fold().request.repairs
        project = self.task.settings.projects.get(self.checkout.project or "")
        usual = project.repairs if project else DEFAULT_REPAIRS
        return (usual if asked is None else asked) if self.may_repair else 0

    def _unless_cut_off(self, result: RunResult, checked: Checked | None) -> RunResult:
        """The report is kept, and a resume runs the check."""
        if self.stop.is_set() and (checked is None or checked.check.cut_off):
            return replace(result, status="stopped", error="Stopped before the check ended.")
        if checked and checked.check.cut_off:
            error = f"The check could not run. {checked.check.error}"
            return replace(result, status="failed", error=error, cause="install")
        return result


def _repair(spec: RunSpec, checked: Checked, task: TaskContext) -> RunSpec:
    assert isinstance(spec.program, Conversation)
    check, names = checked.check, list(checked.failures)
    printed = [f"{name}:\n{text}" for name, text in checked.failures.items() if text][:_MOST_FAILURES]
    inbox = Inbox(task.record) if spec.inbox else None
    prompt = paragraphs(
        f"The host ran `{cut(check.command, 2000)}` on a clean clone with your changes. {check.summary}",
        "\n".join(["These tests are broken:", *names[:_MOST_NAMES]]) if names else "",
        *printed,
        f"The end of the output:\n{check.output}",
        "Find the cause and mend it. Do not skip, weaken or remove a test to get a pass: the host also runs "
        "the tests as the target branch has them. If the cause is not in your change, change nothing and say "
        "so. End with your whole report again.",
        inbox.opening if inbox else "",
    )
    conversation = replace(
        spec.program, prompt=prompt, resume=True, recap=spec.program.recap or spec.program.prompt
    )
    return replace(spec, id=new_run_id(), program=conversation, assignment=prompt, inbox=inbox)
