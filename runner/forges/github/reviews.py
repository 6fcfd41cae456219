"""Reviews of pull requests: who asks for one, the diff, and posting one."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from runner.forges.diffs import FileDiff
from runner.forges.github.api import Api, author_of
from runner.forges.interface import MAX_COMMENTS, ApiError, Request, Summons, is_after
from runner.forges.reviews import LineComment, NewReview

# By event, the fields of who asks and of who is asked.
_SUMMONING = {
    "review_requested": ("review_requester", "requested_reviewer"),
    "assigned": ("assigner", "assignee"),
}


class Reviews(Api):
    def summonses(self, number: int) -> Iterator[Summons]:
        for raw in islice(self._pages(f"/issues/{number}/events"), MAX_COMMENTS):
            if fields := _SUMMONING.get(raw["event"]):
                author, user = (author_of(raw, field) for field in fields)
                author = author or author_of(raw, "actor")
                yield Summons(id=raw["id"], author=author, user=user, created_at=raw["created_at"])

    def was_pushed_to(self, request: Request, moment: str) -> bool:
        """Only the time of the last push to any branch of the fork is known."""
        if not request.is_touched_after(moment):
            return False
        pushed = (self._get(f"/pulls/{request.number}")["head"]["repo"] or {}).get("pushed_at")
        return not pushed or is_after(pushed, moment)

    def diff(self, number: int) -> Iterator[FileDiff]:
        for raw in self._pages(f"/pulls/{number}/files"):
            old_path = raw.get("previous_filename") or raw["filename"]
            yield FileDiff(path=raw["filename"], old_path=old_path, patch=raw.get("patch") or "")

    def post_review(self, request: Request, review: NewReview) -> None:
        try:
            self._send(request, review, review.on_lines)
        except ApiError as error:
            # Its own diff may lack a line that git's has, as in a large file.
            if error.status != 422 or not review.on_lines:
                raise
            self._send(request, review, ())

    def _send(self, request: Request, review: NewReview, placed: Sequence[LineComment]) -> None:
        self._post(
            f"/pulls/{request.number}/reviews",
            event="COMMENT",
            commit_id=review.commit,
            body=review.body(placed),
            comments=[{"path": one.path, "body": one.finding.body, **self._place(one)} for one in placed],
        )

    def _place(self, comment: LineComment) -> dict[str, Any]:
        return {"line": comment.new or comment.old, "side": "RIGHT" if comment.new else "LEFT"}
