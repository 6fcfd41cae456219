"""Reviews of merge requests: who asks for one, the diff, and posting one."""

import re
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

from runner.forges.diffs import FileDiff
from runner.forges.gitlab.api import Api, author_of
from runner.forges.interface import MAX_COMMENTS, ApiError, Request, Summons, is_after
from runner.forges.reviews import LineComment, NewReview

# Only a system note tells who asked. It may go on with "and removed review request for @ann".
_SUMMONING = re.compile(r"(?:requested review from|assigned to)((?:,? (?:and )?@[\w.-]+)+)")


class Reviews(Api):
    def summonses(self, number: int) -> Iterator[Summons]:
        for raw in self._merge_request_notes(number):
            if raw["system"] and (found := _SUMMONING.match(raw["body"])):
                for user in re.findall(r"@([\w.-]+)", found[1]):
                    yield Summons(
                        id=raw["id"], author=author_of(raw), user=user, created_at=raw["created_at"]
                    )

    def was_pushed_to(self, request: Request, moment: str) -> bool:
        """A new target makes a version too, of the same commit."""
        if not request.is_touched_after(moment):
            return False
        versions = sorted(self._pages(f"/merge_requests/{request.number}/versions"), key=itemgetter("id"))
        # The first is made a moment after the request, which may have had its reviewer from the start.
        then = versions[:1] + [raw for raw in versions if not is_after(raw["created_at"], moment)]
        return not then or then[-1]["head_commit_sha"] != request.commit

    def diff(self, number: int) -> Iterator[FileDiff]:
        for raw in self._pages(f"/merge_requests/{number}/diffs"):
            patch = "".join(raw["diff"].partition("@@ ")[1:])
            yield FileDiff(path=raw["new_path"], old_path=raw["old_path"], patch=patch)

    def post_review(self, request: Request, review: NewReview) -> None:
        """Each comment is a call of its own. The summary goes last, so it shows that all have arrived."""
        url = f"{self._url}/merge_requests/{request.number}"
        refs = self._session.get(url).json().get("diff_refs") or {}
        sent = {
            raw["body"] for raw in self._merge_request_notes(request.number) if review.is_own(author_of(raw))
        }
        placed = []
        for index, comment in enumerate(review.on_lines):
            body = f"{comment.finding.body}\n\n{review.mark(index)}"
            if body in sent or (
                refs.get("head_sha") == review.commit and self._start_thread(url, body, comment, refs)
            ):
                placed.append(comment)
        self._session.post(f"{url}/notes", json={"body": review.body(placed)})

    def _start_thread(self, url: str, body: str, comment: LineComment, refs: dict[str, str]) -> bool:
        """False where GitLab's own diff lacks the line."""
        lines = {"old_line": comment.old, "new_line": comment.new}
        position = {
            "position_type": "text",
            **{name: refs[name] for name in ("base_sha", "start_sha", "head_sha")},
            "old_path": comment.old_path,
            "new_path": comment.path,
            **{name: line for name, line in lines.items() if line},
        }
        try:
            self._session.post(f"{url}/discussions", json={"body": body, "position": position})
        except ApiError as error:
            if error.status not in (400, 422):
                raise
            return False
        return True

    def _merge_request_notes(self, number: int) -> Iterator[Any]:
        notes = self._pages(f"/merge_requests/{number}/notes", order_by="created_at", sort="desc")
        return islice(notes, MAX_COMMENTS)
