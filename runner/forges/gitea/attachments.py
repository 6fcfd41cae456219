"""The files of an issue and its comments, with a link in the text or without one."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from runner.forges.gitea.api import Api
from runner.forges.interface import Attachment, Comment, Kind, Topic


class Attachments(Api):
    def attachments(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Attachment]:
        """Only those that Gitea lists. A link names no repository, so it may be to another's file."""
        found: list[tuple[Any, Comment | None]]
        found = [(raw, None) for raw in self._get(f"/issues/{topic.number}/assets") or ()]
        listed = self._get(f"/issues/{topic.number}/comments") if comments else ()
        assets = {raw["id"]: raw.get("assets") for raw in listed}
        for comment in comments:
            if comment.path and "attachments/" in comment.body:
                assets[comment.id] = self._get(f"/issues/comments/{comment.id}/assets")
            found += [(raw, comment) for raw in (not comment.review and assets.get(comment.id)) or ()]
        return [
            Attachment(
                name=raw["name"],
                url=f"/attachments/{quote(raw['uuid'], safe='')}",
                comment=comment,
                added_at=raw["created_at"],
            )
            for raw, comment in found
        ]

    def attached(self, number: int, attachment: Attachment) -> Iterator[bytes]:
        return self._session.download(self._session.api.removesuffix("/api/v1") + attachment.url)
