"""Drafts that are marked by the beginning of their title."""

import re

_MAX_TITLE = 255


class DraftMark:
    def __init__(self, written: str, *also_read: str) -> None:
        self._written = written
        marks = "|".join(map(re.escape, (written, *also_read)))
        self._pattern = re.compile(rf"^\s*(?:(?:{marks})\s*)+", re.IGNORECASE)

    def is_on(self, title: str) -> bool:
        return bool(self._pattern.match(title))

    def retitled(self, old: str, new: str) -> str:
        """The new title, with the mark if the old one has it."""
        return self.title(new, draft=self.is_on(old))

    def title(self, title: str, *, draft: bool) -> str:
        if not draft:
            return self._pattern.sub("", title) or title
        return title if self.is_on(title) else f"{self._written} {title}"[:_MAX_TITLE]
