"""Reviews of pull requests: who asks for one, the diff, and posting one."""

from collections.abc import Iterator, Sequence
from typing import Any

from runner.forges.diffs import FileDiff, split_diff
from runner.forges.gitea.api import Api
from runner.forges.github import reviews
from runner.forges.github.api import author_of
from runner.forges.interface import Request, Summons, is_after
from runner.forges.reviews import LineComment, NewReview


class Reviews(Api, reviews.Reviews):
    def summonses(self, number: int) -> Iterator[Summons]:
        for raw in self._counted(f"/issues/{number}/timeline"):
            if raw["type"] in ("review_request", "assignees") and not raw["removed_assignee"]:
                user = author_of(raw, "assignee")
                yield Summons(id=raw["id"], author=author_of(raw), user=user, created_at=raw["created_at"])

    def was_pushed_to(self, request: Request, moment: str) -> bool:
        events = self._counted(f"/issues/{request.number}/timeline", since=moment)
        return any(raw["type"] == "pull_push" and is_after(raw["created_at"], moment) for raw in events)

    def diff(self, number: int) -> Iterator[FileDiff]:
        return split_diff(self._session.get(f"{self._url}/pulls/{number}.diff").content)

    def _send(self, request: Request, review: NewReview, placed: Sequence[LineComment]) -> None:
        # An attempt that broke off leaves its comments in a draft, which this one would publish again.
        for raw in self._counted(f"/pulls/{request.number}/reviews"):
            if raw["state"] == "PENDING" and review.is_own(author_of(raw)):
                self._session.delete(f"{self._url}/pulls/{request.number}/reviews/{raw['id']}")
        # It counts lines in the present head, whichever commit the review names.
        super()._send(request, review, placed if request.commit == review.commit else ())

    def _place(self, comment: LineComment) -> dict[str, Any]:
        return {"new_position": comment.new} if comment.new else {"old_position": comment.old}
