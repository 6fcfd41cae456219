"""A project's Markdown uploads. Its API has served them since GitLab 17.4."""

from collections.abc import Iterator, Sequence

from runner.forges.gitlab.api import Api
from runner.forges.interface import Attachment, Comment, Kind, Topic
from runner.forges.links import FILE_NAME, linked


class Attachments(Api):
    def attachments(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Attachment]:
        return linked(rf"/uploads/[0-9a-f]{{32}}/{FILE_NAME}", topic, comments)

    def attached(self, number: int, attachment: Attachment) -> Iterator[bytes]:
        """Whatever stands before `/uploads` in the link, only this project is asked."""
        return self._session.download(self._url + attachment.url)
