"""The tab Changes: a task's whole change."""

from collections.abc import Mapping

from runner.store.tasks import TaskRecord


def changes_tab(record: TaskRecord, query: Mapping[str, str] | None = None) -> list[str]:
    """By checkout, the diff of its latest run."""
    task = record.fold()
    latest = {run.checkout: run for run in task.runs.values() if run.changes}
    return [record.diff(run.id) for path, run in latest.items() if task.best in (None, path)]
