"""Finds the links to uploaded files in what people wrote."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from runner.forges.interface import Attachment, Comment, Topic

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
FILE_NAME = r"(?:[\w.+~-]|%(?!2[EeFf5]|5[Cc])[0-9A-Fa-f]{2}){0,254}[\w+~-]"
"""One part of a path. It cannot be `..` or hold a slash, however those are encoded."""


def linked(pattern: str, topic: Topic, comments: Sequence[Comment]) -> list[Attachment]:
    texts = [(topic.description, None), *((comment.body, comment) for comment in comments)]
    return [
        Attachment(name=unquote(url.rpartition("/")[2]), url=url, comment=comment)
        for text, comment in texts
        for url in dict.fromkeys(re.findall(pattern, text))
    ]
