"""The routes of one repository in GitHub's API, on which each part of the client builds."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import quote

from runner.forges.interface import ApiAddress
from runner.forges.session import ApiSession

_HISTORY = (
    "query($ids: [ID!]!) { nodes(ids: $ids) "
    "{ id ... on Minimizable { isMinimized } ... on Comment { lastEditedAt publishedAt } } }"
)


class Api:
    _PAGE: ClassVar[Mapping[str, str]] = {"per_page": "100"}

    def __init__(self, session: ApiSession, address: ApiAddress) -> None:
        session.headers.update(
            {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        )
        self._session = session
        self._url = f"{address.api}/repos/{quote(address.path)}"

    @cached_property
    def _repository(self) -> Any:
        return self._get("")

    def _get(self, path: str) -> Any:
        return self._session.get(self._url + path).json()

    def _post(self, path: str, **fields: object) -> Any:
        return self._session.post(self._url + path, json=fields).json()

    def _graphql(self, query: str, **variables: object) -> Any:
        url = f"{self._session.api.removesuffix('/v3')}/graphql"
        return self._session.send_repeatable("POST", url, {"query": query, "variables": variables})

    def _histories(self, nodes: list[str]) -> dict[str, Any]:
        """Only GraphQL tells which comments are hidden, and when a description or a review was edited."""
        found: dict[str, Any] = {}
        for start in range(0, len(nodes), 100):
            answers = self._graphql(_HISTORY, ids=nodes[start : start + 100])["data"]["nodes"]
            found |= {node.pop("id"): node for node in answers if node}
        return found

    def _pages(self, path: str, key: str | None = None, **query: str | None) -> Iterator[Any]:
        response = self._session.get(self._url + path, params={**self._PAGE, **query})
        while True:
            yield from (response.json()[key] if key else response.json()) or ()
            if "next" not in response.links:
                return
            response = self._session.get(response.links["next"]["url"])


def author_of(raw: dict[str, Any], key: str = "user") -> str:
    return str((raw.get(key) or {}).get("login", ""))
