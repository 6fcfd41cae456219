"""Whether anything has happened on an issue or a pull request. Gitea has no ETags, so it asks little."""

from runner.forges.gitea.api import Api
from runner.forges.github import pulse
from runner.forges.github.issues import topic_fields
from runner.forges.interface import Kind, Pulse


class Pulses(Api, pulse.Pulses):
    def pulse(self, kind: Kind, number: int) -> Pulse:
        if kind == "issue":
            topic = topic_fields(self._get(f"/issues/{number}"))
            return Pulse.of(topic, self._latest(number, topic["updated_at"]))
        request = self.request(number)
        # The newest status of a commit shows any change of its checks.
        newest = self._get(f"/commits/{request.commit}/statuses?sort=recentupdate&limit=50") or ()
        statuses = [raw["id"] for raw in newest]
        # Gitea never says that there is a conflict, so a look has to find out for each tip of the target.
        doubt = request.has_conflict is None and request.target_commit
        return Pulse.of(self._latest(number, request.updated_at), statuses, doubt, request=request)

    def _latest(self, number: int, moment: str) -> list[object]:
        """`updated_at` has whole seconds, so more can happen without changing it."""
        reply = self._session.get(
            f"{self._url}/issues/{number}/timeline", params={**self._PAGE, "since": moment}
        )
        return [(raw["id"], raw["updated_at"], raw["body"]) for raw in reply.json() or ()]
