"""The images and files that people drop into a text. GitHub has no API for them."""

import html
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from runner.base.errors import TargetError
from runner.forges.github.api import Api
from runner.forges.interface import Attachment, Comment, Kind, Topic
from runner.forges.links import FILE_NAME, UUID, linked

_SIGNING_HOST = "https://private-user-images.githubusercontent.com"
_OLD_PUBLIC_HOST = "https://user-images.githubusercontent.com"


class Attachments(Api):
    def attachments(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Attachment]:
        web, own = re.escape(self._web), re.escape(self._url.partition("/repos/")[2])
        routes = [
            rf"{web}/(?:user-attachments/assets|(?i:{own})/assets/\d+)/{UUID}",
            rf"{web}/(?:user-attachments|(?i:{own}))/files/\d+/{FILE_NAME}",
            *[rf"{re.escape(_OLD_PUBLIC_HOST)}/\d+/{FILE_NAME}"] * (self._web == "https://github.com"),
        ]
        return linked("|".join(routes), topic, comments)

    def attached(self, number: int, attachment: Attachment) -> Iterator[bytes]:
        """An address that does not name this repository may be another's, so it never gets the token."""
        signed = self._signed(number, attachment)
        is_own = not signed and not attachment.url.startswith(f"{self._web}/user-attachments/")
        return self._session.download(signed or attachment.url, with_token=is_own)

    @property
    def _web(self) -> str:
        api = urlsplit(self._session.api)
        return f"{api.scheme}://{api.netloc if api.path else api.netloc.removeprefix('api.')}"

    def _signed(self, number: int, attachment: Attachment) -> str | None:
        """The rendered text has an address for each image that needs no login for five minutes."""
        if not (asset := re.search(rf"{UUID}$", attachment.url)):
            return None
        hosts = "|".join(map(re.escape, (_SIGNING_HOST, self._web)))
        with suppress(TargetError):
            url = self._url + _route_of(number, attachment.comment)
            reply = self._session.get(url, headers={"Accept": "application/vnd.github.full+json"})
            text = reply.json().get("body_html") or ""
            if found := re.search(rf'src="((?:{hosts})/[\w/-]*{asset[0]}[\w.]*\?jwt=[^"]+)"', text):
                return html.unescape(found[1])
        return None


def _route_of(number: int, comment: Comment | None) -> str:
    if comment is None:
        return f"/issues/{number}"
    if comment.review:
        return f"/pulls/{number}/reviews/{comment.id}"
    return f"/{'pulls' if comment.path else 'issues'}/comments/{comment.id}"
