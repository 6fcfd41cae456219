"""The routes of one project in GitLab's API, on which each part of the client builds."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from runner.forges.interface import ApiAddress, Kind
from runner.forges.session import ApiSession

ROUTES: dict[Kind, str] = {"issue": "/issues", "request": "/merge_requests"}


class Api:
    def __init__(self, session: ApiSession, address: ApiAddress) -> None:
        self._session = session
        self._url = f"{address.api}/projects/{quote(address.path, safe='')}"

    def _get(self, path: str) -> Any:
        return self._session.get(self._url + path).json()

    def _pages(self, path: str, **query: str | None) -> Iterator[Any]:
        response = self._session.get(self._url + path, params={"per_page": "100", **query})
        while True:
            yield from response.json()
            if "next" not in response.links:
                return
            # Behind a reverse proxy, paging links often name the wrong host.
            following = urlsplit(response.links["next"]["url"]).query
            response = self._session.get(self._url + path, params=following)


def author_of(raw: dict[str, Any], key: str = "author") -> str:
    return str((raw.get(key) or {}).get("username", ""))
