"""Commit statuses, which is how its Actions report too."""

from typing import Any

from runner.forges.gitea.api import Api
from runner.forges.github import pipelines
from runner.forges.github.pipelines import as_check
from runner.forges.interface import Job


class Pipelines(Api, pipelines.Pipelines):
    def _check_runs(self, commit: str | None) -> list[Job]:
        return []  # Its Actions report as statuses.

    def _statuses(self, commit: str | None) -> list[Job]:
        found = self._counted(f"/commits/{commit}/status", "statuses")
        return [as_check(raw | {"state": _state(raw)}) for raw in found]


def _state(raw: dict[str, Any]) -> str:
    if raw["status"] == "failure" and raw.get("description") == "Has been cancelled":
        return "cancelled"  # Its Actions tell that in no other way.
    # A warning does not keep a request from being merged.
    return str(raw["status"]).replace("warning", "neutral")
