"""The repository, and who may do what there."""

from typing import Any
from urllib.parse import quote

from runner.checkout.core.address import Address
from runner.checkout.sources.github_app import github_api
from runner.forges.github.api import Api
from runner.forges.interface import ApiAddress, ApiError, Repository
from runner.forges.session import RateLimitError

WRITERS = ("write", "admin", "owner")


class Access(Api):
    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress | None:
        return ApiAddress(api_url or github_api(git), path) if path.count("/") == 1 else None

    def account(self) -> str | None:
        if self._session.app_account or not self._session.has_token:
            return self._session.app_account
        try:
            return str(self._session.get(f"{self._session.api}/user").json()["login"])
        except ApiError as error:
            if error.status != 403 or isinstance(error, RateLimitError):
                raise
            return None  # An app's installation token has no user.

    def repository(self) -> Repository:
        raw = self._repository
        # An App's rights are not shown here.
        can_push = None if self._session.app_account else raw.get("permissions", {}).get("push")
        return Repository(
            default_branch=raw["default_branch"], can_push=can_push, visibility=self._visibility(raw)
        )

    def _visibility(self, raw: Any) -> Any:
        return raw.get("visibility") or {True: "private", False: "public"}.get(raw.get("private"))

    def protections(self, branch: str) -> set[str]:
        rules = self._pages(f"/rules/branches/{quote(branch, safe='')}")
        return {str(rule.get("ruleset_id") or rule["type"]) for rule in rules}

    def may_write(self, user: str) -> bool:
        if user.endswith("[bot]"):  # An App, of which this route knows nothing.
            return False
        try:
            return self._get(f"/collaborators/{quote(user, safe='')}/permission")["permission"] in WRITERS
        except ApiError as error:
            if error.status != 404:
                raise
            return False
