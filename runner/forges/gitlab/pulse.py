"""Whether anything has happened on an issue or a merge request. GitLab counts each call, 304s too."""

from runner.forges.gitlab.api import ROUTES
from runner.forges.gitlab.issues import topic_fields
from runner.forges.gitlab.requests import Requests, as_request
from runner.forges.interface import Kind, Pulse


class Pulses(Requests):
    def pulse(self, kind: Kind, number: int) -> Pulse:
        raw = self._get(f"{ROUTES[kind]}/{number}")
        # A note changes its issue's `updated_at` at most once a minute.
        notes = self._get(f"{ROUTES[kind]}/{number}/notes?order_by=updated_at&sort=desc&per_page=5")
        talk = [(note["id"], note.get("updated_at")) for note in notes]
        if kind == "issue":
            return Pulse.of(topic_fields(raw), talk)
        head = raw.get("head_pipeline") or {}
        checks = [head.get(key) for key in ("id", "status", "updated_at")]
        if head.get("status") in ("success", "failed"):  # A child pipeline can outlast its parent.
            bridges = self._pages(f"/pipelines/{head['id']}/bridges")
            checks += [(bridge.get("downstream_pipeline") or bridge)["status"] for bridge in bridges]
        return Pulse.of(talk, checks, request=as_request(raw))

    def clock(self) -> float:
        return self._session.clock()

    def open_requests(self) -> dict[int, str | None]:
        return {raw["iid"]: raw.get("sha") for raw in self._pages("/merge_requests", state="opened")}
