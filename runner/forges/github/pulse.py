"""Whether anything has happened on an issue or a pull request. An unchanged one costs nothing to ask."""

from itertools import islice

from runner.forges.github.issues import topic_fields
from runner.forges.github.pipelines import Pipelines
from runner.forges.github.requests import Requests
from runner.forges.interface import MAX_COMMENTS, Kind, Pulse


class Pulses(Pipelines, Requests):
    def pulse(self, kind: Kind, number: int) -> Pulse:
        """Without GraphQL, which is counted even where nothing has changed."""
        paths = [f"/issues/{number}/comments"]
        if kind == "issue":
            topic = topic_fields(self._get(f"/issues/{number}"))
            return Pulse.of(topic, self._talk(*paths, f"/issues/{number}/events"))
        request = self.request(number)
        talk = self._talk(*paths, f"/pulls/{number}/reviews", f"/pulls/{number}/comments")
        return Pulse.of(talk, self.pipeline(request), request=request)

    def clock(self) -> float:
        return self._session.clock()

    def open_requests(self) -> dict[int, str | None]:
        return {raw["number"]: raw["head"]["sha"] for raw in self._pages("/pulls", state="open")}

    def _talk(self, *paths: str) -> list[object]:
        rows = (raw for path in paths for raw in islice(self._pages(path), MAX_COMMENTS))
        return [[raw.get(key) for key in ("id", "state", "body", "updated_at")] for raw in rows]
