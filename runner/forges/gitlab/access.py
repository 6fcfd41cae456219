"""The project, and who may do what there."""

import re
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from runner.checkout.core.address import Address
from runner.forges.gitlab.api import Api
from runner.forges.interface import ApiAddress, ApiError, Repository

_DEVELOPER = 30
_TOKEN_USER = re.compile(r"(project|group)_\d+_bot")
_PARTS = ("repository", "issues", "merge_requests", "builds")


class Access(Api):
    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress:
        host = "gitlab.com" if git.host == "altssh.gitlab.com" else git.host
        root = (api_url or (git.origin if git.is_web else f"https://{host}")).removesuffix("/api/v4")
        # A GitLab under a sub-path has it in its web URLs, but not in its ssh URLs or project paths.
        path = path.removeprefix(urlsplit(root).path.strip("/") + "/") if git.is_web else path
        return ApiAddress(f"{root}/api/v4", path)

    def account(self) -> str | None:
        if not self._session.has_token:
            return None
        return str(self._session.get(f"{self._session.api}/user").json()["username"])

    def repository(self) -> Repository:
        raw = self._get("")
        levels = [access["access_level"] for access in (raw.get("permissions") or {}).values() if access]
        return Repository(
            default_branch=raw.get("default_branch"),
            can_push=max(levels) >= _DEVELOPER if levels else None,
            visibility=raw.get("visibility"),
            has_private_parts=any(raw.get(f"{part}_access_level") == "private" for part in _PARTS),
        )

    def protections(self, branch: str) -> set[str]:
        names = (rule["name"] for rule in self._pages("/protected_branches"))
        return {name for name in names if fnmatchcase(branch, name)}

    def may_write(self, user: str) -> bool:
        """An access token or a service account has a role as a person has, and does not count."""
        if _TOKEN_USER.match(user):
            return False
        for one in self._session.get(f"{self._session.api}/users", params={"username": user}).json():
            if self._if_there(f"{self._url}/members/all/{one['id']}").get("access_level", 0) >= _DEVELOPER:
                return not self._if_there(f"{self._session.api}/users/{one['id']}").get("bot")
        return False

    def _if_there(self, url: str) -> Any:
        try:
            return self._session.get(url).json()
        except ApiError as error:
            if error.status != 404:
                raise
            return {}
