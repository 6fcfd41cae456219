"""Comments on issues and on pull requests."""

from runner.forges.gitea.api import Api
from runner.forges.github import comments
from runner.forges.github.comments import as_comment
from runner.forges.interface import MAX_COMMENTS, Comment, Kind, latest

_REVIEWS = {"APPROVED": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


class Comments(Api, comments.Comments):
    def comments(self, kind: Kind, number: int) -> list[Comment]:
        found = self._get(f"/issues/{number}/comments")[-MAX_COMMENTS:]
        for review in self._counted(f"/pulls/{number}/reviews") if kind == "request" else ():
            if state := _REVIEWS.get(review["state"]):
                if review["body"] or state != "COMMENTED":
                    found.append(review | {"state": state})
                if review["comments_count"]:
                    on_diff = self._get(f"/pulls/{number}/reviews/{review['id']}/comments")
                    for raw in on_diff:  # It was a draft that nobody saw, until its review was sent.
                        shown = latest(raw["updated_at"], review["updated_at"])
                        line = raw["position"] or raw["original_position"]
                        side = "RIGHT" if raw["position"] else "LEFT"
                        found.append(raw | {"line": line, "side": side, "updated_at": shown})
        return sorted(map(as_comment, found), key=lambda comment: comment.created_at)

    def react(self, kind: Kind, number: int, comment: int | None, *, on_diff: bool) -> None:
        """Gitea counts the comments on a diff among the others."""
        super().react(kind, number, comment, on_diff=False)
