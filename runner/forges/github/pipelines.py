"""Check runs, commit statuses and the logs of jobs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runner.base.text import one_line
from runner.forges.github.api import Api
from runner.forges.interface import (
    CHECK_STATUS,
    MAX_CHECKS,
    ApiError,
    Job,
    Outcome,
    Pipeline,
    Request,
    StatusState,
    worst_of,
)
from runner.forges.session import RateLimitError

OUTCOMES: dict[str, Outcome] = {
    "success": "success",
    "neutral": "success",
    "skipped": "none",
    "pending": "pending",
    "cancelled": "cancelled",
    "stale": "cancelled",
}
_BEYOND_CODE = {"action_required": "A check waits for a person to act."}
# No other state is both final and not green. Gitea counts its `warning` and `skipped` as success.
_STATES: dict[StatusState, str] = {"success": "success", "failure": "failure", "unknown": "error"}
_MAX_STATUS = 140
_FOUR_BYTES = re.compile(r"[\U00010000-\U0010ffff]")  # GitHub refuses these in a status.


class Pipelines(Api):
    def pipeline(self, request: Request) -> Pipeline:
        """Check runs and commit statuses are separate systems, and a project may use both."""
        checks: list[Job] = []
        note = None
        for what, read in (("check runs", self._check_runs), ("statuses", self._statuses)):
            try:
                checks += read(request.commit)
            except ApiError as error:
                note = f"Its {what} cannot be read. {error}"
        checks = [check for check in checks if not is_own_status(check.name)]
        worst = worst_of({check.outcome for check in checks} | ({"unknown"} if note else set()))
        checks.sort(key=lambda check: (check.outcome != "failed", check.outcome != "pending"))
        return Pipeline(outcome=worst, commit=request.commit, checks=tuple(checks[:MAX_CHECKS]), note=note)

    def _check_runs(self, commit: str | None) -> list[Job]:
        try:
            found = list(self._pages(f"/commits/{commit}/check-runs", "check_runs"))
        except ApiError as error:
            if error.status != 403 or isinstance(error, RateLimitError):
                raise
            # A fine-grained token cannot read them on a private repository.
            return [_check_run(run) for run in self._workflow_runs(commit)[0]]
        superseded = set()
        if any(
            _check_run(raw).outcome in ("failed", "cancelled") and raw.get("check_suite") for raw in found
        ):
            with suppress(ApiError):
                superseded = {run["check_suite_id"] for run in self._workflow_runs(commit)[1]}
        return [
            _check_run(raw) for raw in found if (raw.get("check_suite") or {}).get("id") not in superseded
        ]

    def _statuses(self, commit: str | None) -> list[Job]:
        return [as_check(raw) for raw in self._pages(f"/commits/{commit}/status", "statuses")]

    def _workflow_runs(self, commit: str | None) -> tuple[list[Any], list[Any]]:
        """Each workflow's newest run, and those that it has superseded."""
        runs = sorted(
            self._pages("/actions/runs", "workflow_runs", head_sha=commit), key=lambda run: run["id"]
        )
        newest = list({run.get("workflow_id") or run.get("path"): run for run in runs}.values())
        return newest, [run for run in runs if run not in newest]

    def jobs(self, request: Request) -> Iterator[Job]:
        for run in self._workflow_runs(request.commit)[0]:
            yield from map(_check_run, self._pages(f"/actions/runs/{run['id']}/jobs", "jobs"))

    def log(self, job: Job) -> Iterator[bytes]:
        return self._session.download(f"{self._url}/actions/jobs/{job.id}/logs")

    def set_status(self, commit: str, state: StatusState, description: str, *, branch: str) -> None:
        words = one_line(_FOUR_BYTES.sub("?", description), _MAX_STATUS)
        status = {"context": CHECK_STATUS, "state": _STATES[state], "description": words}
        try:
            self._session.send_repeatable("POST", f"{self._url}/statuses/{commit}", status)
        except ApiError as error:
            if error.status not in (403, 404) or isinstance(error, RateLimitError):
                raise
            raise ApiError(f"{error} It needs write access to commit statuses.", error.status) from error


def is_own_status(name: str) -> bool:
    return name.casefold() == CHECK_STATUS  # GitHub ignores the case of a status's name.


def _check_run(raw: dict[str, Any]) -> Job:
    detail = raw.get("conclusion") or raw["status"]
    outcome = OUTCOMES.get(detail, "failed") if raw.get("conclusion") else "pending"
    return Job(
        name=raw["name"],
        outcome=outcome,
        detail=detail,
        url=raw.get("html_url"),
        id=raw.get("id"),
        says=": ".join(filter(None, map((raw.get("output") or {}).get, ("title", "summary")))) or None,
        changed_at=raw.get("completed_at") or raw.get("started_at"),
        beyond_code=_BEYOND_CODE.get(detail),
    )


def as_check(raw: dict[str, Any]) -> Job:
    outcome = OUTCOMES.get(raw["state"], "failed")
    return Job(
        name=raw["context"],
        outcome=outcome,
        detail=raw["state"],
        url=raw.get("target_url"),
        says=raw.get("description") or None,
        changed_at=raw.get("updated_at"),
    )
