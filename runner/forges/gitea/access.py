"""The repository, and who may do what there."""

from fnmatch import fnmatchcase
from typing import Any

from runner.base.errors import RefusedError
from runner.checkout.core.address import Address
from runner.forges.gitea.api import Api
from runner.forges.github import access
from runner.forges.github.access import WRITERS
from runner.forges.interface import ApiAddress, ApiError


class Access(Api, access.Access):
    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress | None:
        *folders, owner, name = ["", "", *path.split("/")]
        root = "/".join([git.origin if git.is_web else f"https://{git.host}", *filter(None, folders)])
        return ApiAddress(f"{(api_url or root).removesuffix('/api/v1')}/api/v1", f"{owner}/{name}")

    def _visibility(self, raw: Any) -> Any:
        """A repository that is not private itself is as visible as its owner."""
        owners = {"public": "public", "limited": "internal", "private": "private"}
        return "private" if raw["private"] else owners.get(raw["owner"].get("visibility"))

    def protections(self, branch: str) -> set[str]:
        names = (rule["rule_name"] for rule in self._get("/branch_protections"))
        return {name for name in names if fnmatchcase(branch.lower(), name.lower())}

    def may_write(self, user: str) -> bool:
        try:
            return super().may_write(user)
        except ApiError as error:
            if error.status != 403:
                raise
        # Only an administrator may ask for another's rights. Anyone may ask who can be assigned.
        if user.casefold() not in (one["login"].casefold() for one in self._get("/assignees")):
            return False
        if any(team["units_map"].get("repo.code") not in WRITERS for team in self._teams()):
            raise RefusedError(
                f"It cannot be told whether {user} may write, since a team may only read the repository. "
                "Make the token's user an administrator of the repository."
            )
        return True

    def _teams(self) -> Any:
        try:
            return self._get("/teams")
        except ApiError as error:
            if error.status != 405:
                raise
            return ()  # A person owns it.
