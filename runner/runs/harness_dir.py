"""Which runs get the team's own harness."""

from runner.claude.launch import Launch
from runner.runs.context import TaskContext
from runner.runs.spec import RunSpec
from runner.store.events.decisions import HarnessGiven


def with_harness_dir(task: TaskContext, spec: RunSpec, start: Launch) -> Launch:
    """Each sandbox gets a copy of its own, but for those in which the host prepares or checks. It blocks."""
    if spec.step or not (folder := task.settings.harness_dir_of(task.agent)):
        return start
    from runner.claude.harness_dir.contents import read_contents
    from runner.claude.harness_dir.placing import with_harness

    contents = read_contents(task.settings, folder)
    if contents.warning:
        task.notify(contents.warning)
    start, digest = with_harness(start, contents, spec.checkout.path if spec.checkout else None, spec.folder)
    task.record.log.append(HarnessGiven(run=spec.id, path=str(folder), digest=digest))
    return start
