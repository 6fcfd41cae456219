"""GitLab's projects, issues, merge requests, notes and jobs APIs."""

import json
import os
import re
from urllib.parse import quote

from tests.support.forge_server import ACCOUNT, CHANGES, ForgeServer, Note, Reply, Status

_DRAFT = re.compile(r"draft:|\[draft\]|\(draft\)", re.I)
_EXTERNAL = 9000  # The id of a pipeline that GitLab has made for a status.
_QUICK_ACTION = re.compile(r"^/(merge|close|label|approve|assign)(?: [^\n]*)?(?:\s*\n|$)", re.I | re.M)


class GitLabServer(ForgeServer):
    name, noun, api_path, unauthorized = "gitlab", "merge_request", "/api/v4", "401 Unauthorized"

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.bridges, self.head, self.parents = {}, {}, {}
        self.may_fail = set()  # The names of jobs.

    def next_number(self, source):
        return 1 + len(self._all("merge_requests" if source else "issues"))

    def webhook(self, secret, sender, item=None):
        """The headers and body for an issue or a request, or else for a failed pipeline."""
        kind = "pipeline" if item is None else "merge_request" if item.source else "issue"
        about = {"iid": item.number} if item else {"status": "failed"}
        payload = {
            "object_kind": kind,
            "object_attributes": about,
            "user": {"username": sender},
            "nonce": os.urandom(4).hex(),
        }
        return {"X-Gitlab-Token": secret}, json.dumps(payload).encode()

    def routes(self):
        project = "/projects/" + quote(self.path, safe="")
        kind = project + "/(issues|merge_requests)"
        return [
            ("GET", "/user", lambda call: Reply(200, {"id": 7, "username": ACCOUNT})),
            ("GET", project, self._project),
            *self.label_routes(project),
            ("GET", kind, self._list),
            ("GET", kind + r"/(\d+)", lambda call, *key: Reply(200, self._single(self._one(*key)))),
            ("GET", kind + r"/(\d+)/notes", self._notes),
            ("GET", project + r"/pipelines/(\d+)/jobs", self._jobs),
            (
                "GET",
                project + r"/pipelines/(\d+)/bridges",
                lambda call, n: self.page(call, self.bridges.get(int(n), [])),
            ),
            ("GET", project + r"/jobs/\d+/trace", lambda call: Reply(200, b"The total is wrong")),
            ("GET", kind + r"/(\d+)/resource_label_events", self._label_events),
            ("GET", kind + r"/(\d+)/resource_state_events", self._state_events),
            (
                "GET",
                "/users",
                lambda call: Reply(
                    200, [{"id": [*self.writers, name := call.query["username"]].index(name) + 1}]
                ),
            ),
            (
                "GET",
                project + r"/members/all/(\d+)",
                lambda call, n: Reply(200, {"access_level": 30 if int(n) <= len(self.writers) else 20}),
            ),
            ("POST", kind + r"/(\d+)/notes", self._post_note),
            ("PUT", kind + r"/(\d+)/notes/(\d+)", self._edit_note),
            ("POST", kind + r"/(\d+)(?:/notes/(\d+))?/award_emoji", self._react),
            ("POST", project + "/merge_requests", self._create),
            (
                "GET",
                project + r"/merge_requests/(\d+)/pipelines",
                lambda call, n: self.page(call, self._pipelines(self._one("merge_requests", n))),
            ),
            ("PUT", project + r"/merge_requests/(\d+)", self._update),
            ("POST", project + r"/statuses/(\w+)", self._post_status),
            ("GET", project + r"/repository/commits/(\w+)/statuses", self._statuses),
            (
                "GET",
                project + r"/repository/commits/(\w+)",
                lambda call, sha: Reply(200, {"parent_ids": self.parents.get(sha, [])}),
            ),
        ]

    def _all(self, kind):
        return [item for item in self.items if bool(item.source) == (kind == "merge_requests")]

    def _one(self, kind, number):
        return next(item for item in self._all(kind) if item.number == int(number))

    def _label_events(self, call, *key):
        rows = [
            {
                "id": note.id,
                "action": "add",
                "label": {"name": note.body},
                "user": {"username": note.author},
                "created_at": note.time,
            }
            for note in self._one(*key).notes
            if note.kind == "label"
        ]
        return self.page(call, rows)

    def _state_events(self, call, *key):
        notes = [note for note in self._one(*key).notes if note.kind in ("closed", "reopened")]
        return self.page(call, [{"id": one.id, "state": one.kind, "created_at": one.time} for one in notes])

    def _project(self, call):
        access = {"project_access": {"access_level": 30 if self.can_push else 20}, "group_access": None}
        return Reply(
            200, {"id": 3, "default_branch": "main", "permissions": access, "visibility": self.visibility}
        )

    def _list(self, call, kind):
        rows = [self._json(item) for item in reversed(self._all(kind))]
        for key in ("state", "source_branch"):
            rows = [row for row in rows if key not in call.query or row[key] == call.query[key]]
        labels = set(filter(None, call.query.get("labels", "").split(",")))
        return self.page(call, [row for row in rows if labels <= set(row["labels"])])

    def _json(self, item):
        kind = "merge_requests" if item.source else "issues"
        row = {
            "id": 500 + item.number,
            "iid": item.number,
            "title": item.title,
            "description": item.body,
            "state": "opened" if item.state == "open" else item.state,
            "author": {"username": item.author},
            "labels": list(item.labels),
            "web_url": f"{self.origin}/{self.path}/-/{kind}/{item.number}",
            "updated_at": item.updated.replace("Z", ".000Z"),
            "created_at": item.updated,
            "confidential": item.confidential,
        }
        if item.source:
            row |= {"source_branch": item.source, "target_branch": item.target, "draft": item.draft}
            row |= {"source_project_id": 4 if item.fork else 3, "target_project_id": 3}
            row |= {"sha": self.head_of(item), "detailed_merge_status": "mergeable"}
        return row

    def _single(self, item):
        shown = item.source and self.head is not None
        return self._json(item) | ({"head_pipeline": [*self._pipelines(item), None][0]} if shown else {})

    def _own_pipeline(self, item):
        own = {"id": item.number, "sha": self.head_of(item), "ref": item.source, **(self.head or {})}
        return own if item.jobs else None

    def _pipelines(self, item):
        """Newest first. Commit statuses count towards their status."""
        found = []
        external = {"id": _EXTERNAL, "sha": self.head_of(item), "ref": item.source}
        for one in filter(None, (external, self._own_pipeline(item))):
            members = self._members(one["id"], one["sha"])
            if states := {"success" if row["allow_failure"] else row["status"] for row in members}:
                status = next(s for s in ("running", "failed", "canceled", "success") if s in states)
                found.append({"status": status} | one)
        return found

    def _members(self, pipeline, sha):
        jobs = {} if pipeline == _EXTERNAL else self._one("merge_requests", pipeline).jobs
        added = {
            one.name: one.state for one in self.statuses if (one.commit, one.pipeline) == (sha, pipeline)
        }
        return [
            {"name": name, "status": state, "allow_failure": name in self.may_fail}
            for name, state in (jobs | added).items()
        ]

    def _note(self, note):
        row = {"id": note.id, "body": note.body, "author": {"username": note.author}, "created_at": note.time}
        row |= {
            "system": note.kind in ("system", "label", *CHANGES),
            "updated_at": note.edited or note.time,
            "resolvable": note.kind == "diff",
            "internal": note.withheld,
        }
        if note.kind == "diff":
            row |= {"resolved": False, "position": {"new_path": "cart.py", "new_line": 12, "old_line": None}}
        return row

    def _notes(self, call, *key):
        rows = [self._note(note) for note in self._one(*key).notes]
        return self.page(call, rows if call.query.get("sort") == "asc" else rows[::-1])

    def _jobs(self, call, number):
        """Commit statuses are not among them."""
        jobs = () if int(number) == _EXTERNAL else self._one("merge_requests", number).jobs.items()
        rows = [
            {"id": n, "name": name, "status": s, "web_url": self.origin} for n, (name, s) in enumerate(jobs)
        ]
        return self.page(call, [row | {"allow_failure": row["name"] in self.may_fail} for row in rows])

    def _run_quick_actions(self, text):
        text = text.replace("\r", "")
        self.commands += _QUICK_ACTION.findall(text)
        return _QUICK_ACTION.sub("", text).rstrip()

    def _post_note(self, call, *key):
        note = Note(ACCOUNT, self._run_quick_actions(call.body["body"]))
        self._one(*key).notes.append(note)
        return Reply(201, self._note(note))

    def _one_note(self, kind, number, id):
        return next(note for note in self._one(kind, number).notes if note.id == int(id))

    def _edit_note(self, call, *key):
        (note := self._one_note(*key)).body = self._run_quick_actions(call.body["body"])
        return Reply(200, self._note(note))

    def _react(self, call, kind, number, id):
        one = self._one_note(kind, number, id) if id else self._one(kind, number)
        vars(one).setdefault("reactions", []).append(call.body["name"])
        return Reply(201, call.body)

    def _update(self, call, number):
        item, changes = self._one("merge_requests", number), {}
        if not call.body or len(call.body.get("title", "")) > 255:
            return Reply(400, {"error": "The parameters are missing or invalid"})
        if "title" in call.body:
            changes |= {"title": call.body["title"], "draft": bool(_DRAFT.match(call.body["title"]))}
        if "description" in call.body:
            changes["body"] = self._run_quick_actions(call.body["description"])
        self.edit(item, **changes)
        return Reply(200, self._single(item))

    def _post_status(self, call, sha):
        """It joins the pipeline of its commit and ref, or else gets one of its own."""
        name, state, words, ref = (call.body[key] for key in ("name", "state", "description", "ref"))
        if state not in ("pending", "running", "success", "failed", "canceled") or len(words) > 255:
            return Reply(400, {"message": "The state or the description is invalid"})
        pipelines = filter(None, map(self._own_pipeline, self.requests))
        joined = next((one["id"] for one in pipelines if (one["sha"], one["ref"]) == (sha, ref)), _EXTERNAL)
        self.statuses.append(Status(sha, name, state, words, ref, joined))
        return Reply(201, {"name": name, "status": state})

    def _statuses(self, call, sha):
        return self.page(call, self._members(int(call.query["pipeline_id"]), sha))

    def _create(self, call):
        source, target, title = (call.body[key] for key in ("source_branch", "target_branch", "title"))
        if any(
            (r.source, r.target, r.state, r.fork) == (source, target, "open", False) for r in self.requests
        ):
            return Reply(
                409, {"message": ["Another open merge request already exists for this source branch"]}
            )
        body = self._run_quick_actions(call.body.get("description", ""))
        draft = bool(_DRAFT.match(title))
        item = self.add(title, body=body, author=ACCOUNT, source=source, target=target, draft=draft)
        return Reply(201, self._single(item))
