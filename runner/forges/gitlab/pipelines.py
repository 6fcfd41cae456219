"""GitLab's pipelines. It keeps a commit status as a job of one, so ours is put in and counted out here."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from runner.base.stop import sleep_unless_stopped
from runner.base.text import one_line
from runner.forges.gitlab.requests import Requests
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

_MAX_NESTING = 2
_MAX_STATUS = 255
_RECENT = 5
_PATIENCE_SECONDS = 15
_MERGED_RESULT = re.compile(r"refs/merge-requests/\d+/(merge|train)")
# A pipeline with a skipped status would still be green.
_STATES: dict[StatusState, str] = {"success": "success", "failure": "failed", "unknown": "canceled"}
_OUTCOMES: dict[str, Outcome] = {
    "success": "success",
    "failed": "failed",
    "canceled": "cancelled",
    "canceling": "cancelled",
    "skipped": "none",
}
_UNVERIFIED = re.compile(r"identity verification|credit card|not.verified", re.I)
_NO_RUNNER = "No runner took one of its jobs, or the runner broke down."
_BEYOND_CODE = {
    "ci_quota_exceeded": "The project has used up its compute minutes.",
    "no_matching_runner": _NO_RUNNER,
    "runner_system_failure": _NO_RUNNER,
    "runner_unsupported": _NO_RUNNER,
    "scheduler_failure": _NO_RUNNER,
    "stuck_or_timeout_failure": _NO_RUNNER,
    "stuck_pending_no_matching_runners": _NO_RUNNER,
    "stuck_pending_with_matching_runners": _NO_RUNNER,
}


class Pipelines(Requests):
    def pipeline(self, request: Request) -> Pipeline:
        number = request.number
        raw = self._get(f"/merge_requests/{number}")
        if "head_pipeline" not in raw:
            return Pipeline(outcome="unknown", note="The token may not read the project's pipelines.")
        if not (head := raw["head_pipeline"]):
            return Pipeline(outcome="none")
        # A pipeline of the merged result runs on a commit of its own.
        if head["sha"] != raw["sha"] and not _MERGED_RESULT.fullmatch(head.get("ref") or ""):
            return Pipeline(
                outcome="pending", commit=raw["sha"], note="No pipeline has run on this commit yet."
            )
        try:
            if found := self._read(head):
                return found
            # The pipeline that GitLab made for our status may have taken the place of the project's.
            for other in self._on_commit(number, raw["sha"]):
                if other["id"] != head["id"] and (found := self._read(other)):
                    return found
        except ApiError as error:
            note = f"Its statuses cannot be read. {error}"
            return Pipeline(outcome="unknown", commit=head["sha"], note=note)
        return Pipeline(outcome="none")

    def jobs(self, request: Request) -> Iterator[Job]:
        return (check for check in self.pipeline(request).checks if check.id is not None)

    def log(self, job: Job) -> Iterator[bytes]:
        return self._session.download(f"{self._url}/jobs/{job.id}/trace")

    def set_status(self, commit: str, state: StatusState, description: str, *, branch: str) -> None:
        """It joins the pipeline of the branch's request. One of its own would hide that one's result."""
        requests = [r.number for r in self.requests_from(branch) if r.state == "open" and not r.from_fork]
        words = one_line(description, _MAX_STATUS)
        status = {"name": CHECK_STATUS, "state": _STATES[state], "description": words, "ref": branch}
        if requests and (joined := self._pipeline_to_join(requests[0], commit)):
            commit, status = joined["sha"], status | {"ref": joined["ref"], "pipeline_id": joined["id"]}
        try:
            self._session.send_repeatable("POST", f"{self._url}/statuses/{commit}", status)
        except ApiError as error:
            # That is how GitLab refuses the state that a status has already.
            if error.status != 400 or f"from :{status['state']}" not in str(error):
                raise

    def _pipeline_to_join(self, number: int, commit: str) -> Any:
        """GitLab makes it a moment after the push or the request, so it is waited for where one is usual."""
        usual = self._usual_source()
        for _ in range(_PATIENCE_SECONDS):
            found = list(self._on_commit(number, commit))
            if usual is None or any(one.get("source", usual) == usual for one in found):
                break
            sleep_unless_stopped(1)
        return min(found, key=lambda one: one.get("source") == "external", default=None)

    def _usual_source(self) -> str | None:
        try:
            sources = {one.get("source") for one in islice(self._pages("/pipelines"), 100)}
        except ApiError:
            return None
        return next((source for source in ("merge_request_event", "push") if source in sources), None)

    def _on_commit(self, number: int, commit: str) -> Iterator[Any]:
        """The request's pipelines on this commit, or on the result of merging it."""
        for one in islice(self._pages(f"/merge_requests/{number}/pipelines"), _RECENT):
            if one["sha"] == commit or (
                _MERGED_RESULT.fullmatch(one["ref"])
                and commit in self._get(f"/repository/commits/{one['sha']}")["parent_ids"]
            ):
                yield one

    def _read(self, pipeline: Any) -> Pipeline | None:
        """As it would be without our status. None where it holds nothing else."""
        if pipeline.get("yaml_errors"):
            return _without_jobs(pipeline)
        # GitLab ignores `pipeline_id` before 17.8.
        only = {"pipeline_id": pipeline["id"], "ref": pipeline["ref"]}
        statuses = list(self._pages(f"/repository/commits/{pipeline['sha']}/statuses", **only))
        others = [raw for raw in statuses if raw["name"] != CHECK_STATUS]
        if statuses and not others:
            return None
        outcome = _OUTCOMES.get(pipeline["status"], "pending")
        if outcome != "pending" and others != statuses:
            counted = [raw for raw in others if raw["status"] == "success" or not raw.get("allow_failure")]
            outcome = worst_of({_OUTCOMES.get(raw["status"], "pending") for raw in counted})
        found = self._with_jobs(pipeline, outcome, others)
        return _without_jobs(pipeline) if outcome == "failed" and not (found.checks or found.note) else found

    def _with_jobs(self, pipeline: Any, outcome: Outcome, statuses: list[Any]) -> Pipeline:
        note = "It waits for a person to start a manual job." if pipeline["status"] == "manual" else None
        checks: tuple[Job, ...] = ()
        try:
            checks = tuple(islice(self._jobs(pipeline["id"], _MAX_NESTING), MAX_CHECKS))
        except ApiError as error:
            note = f"Its jobs cannot be read. {error}"
        # What another CI system reports is among the statuses alone.
        names = {check.name for check in checks}
        checks += tuple(_check(raw) for raw in statuses[:MAX_CHECKS] if raw["name"] not in names)
        if outcome == "success":
            # A child pipeline does not count towards its parent's status, unless its trigger says so.
            open_ = {check.outcome for check in checks if check.detail in ("failed", "running", "pending")}
            outcome = "failed" if "failed" in open_ else "pending" if open_ else outcome
        return Pipeline(outcome=outcome, commit=pipeline["sha"], checks=checks, note=note)

    def _jobs(self, number: int, levels: int) -> Iterator[Job]:
        """With those of its child pipelines. Another project's pipeline is not the agent's to read."""
        for job in self._pages(f"/pipelines/{number}/jobs"):
            yield _check(job, job["id"])
        for bridge in self._pages(f"/pipelines/{number}/bridges"):
            child, own = bridge.get("downstream_pipeline"), (bridge.get("pipeline") or {}).get("project_id")
            yield _check(bridge | {"status": (child or bridge)["status"]})
            if child and levels and child.get("project_id", own) == own:
                yield from self._jobs(child["id"], levels - 1)


def _check(job: dict[str, Any], number: int | None = None) -> Job:
    """Only a job that has a log gets its number."""
    return Job(
        name=job["name"],
        outcome=_OUTCOMES.get(job["status"], "pending"),
        detail=job["status"] + (", allowed to fail" if job.get("allow_failure") else ""),
        url=job.get("web_url") or job.get("target_url"),
        id=number,
        says=job.get("failure_reason") or job.get("description") or None,
        changed_at=job.get("finished_at") or job.get("started_at"),
        is_optional=bool(job.get("allow_failure")) or job["status"] == "manual",
        beyond_code=_BEYOND_CODE.get(job.get("failure_reason") or ""),
    )


def _without_jobs(pipeline: Any) -> Pipeline:
    """It has failed before any job was made. The agent can mend only a fault in its configuration."""
    reason = one_line(pipeline.get("yaml_errors") or pipeline.get("failure_reason") or "", 1000)
    cause = None
    if _UNVERIFIED.search(reason):
        cause = "GitLab runs no jobs for the agent's account until its identity is verified."
    elif not pipeline.get("yaml_errors"):
        cause = (
            "It has no jobs, and its page gives the reason. "
            "On GitLab.com the agent's account may have to be verified first."
        )
    check = Job(
        name="pipeline",
        outcome="failed",
        detail="no jobs",
        url=pipeline.get("web_url"),
        says=reason or None,
        beyond_code=cause,
    )
    note = f"It has failed with no jobs. {reason}".rstrip()
    return Pipeline(outcome="failed", commit=pipeline["sha"], checks=(check,), note=note)
