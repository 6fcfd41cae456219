"""Gitea's pages of a list."""

from collections.abc import Mapping
from typing import Any, ClassVar

from runner.forges.github import api
from runner.forges.interface import MAX_COMMENTS


class Api(api.Api):
    _PAGE: ClassVar[Mapping[str, str]] = {"limit": "50"}

    def _counted(self, path: str, key: str | None = None, **query: str) -> list[Any]:
        """For a list whose replies have no link to the next page."""
        found: list[Any] = []
        for number in range(1, MAX_COMMENTS // 50):
            reply = self._session.get(
                self._url + path, params={**self._PAGE, **query, "page": str(number)}
            ).json()
            if not (page := reply[key] if key else reply) or page[0] in found:
                break
            found += page
        return found
