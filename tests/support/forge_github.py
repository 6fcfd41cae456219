"""GitHub's repositories, issues, pulls, checks and statuses APIs, under an Enterprise Server's path."""

import hmac
import json
import os

from tests.support.forge_server import ACCOUNT, ForgeServer, Note, Reply, Status

_CONCLUSIONS = {"success": "success", "failed": "failure", "running": None}
_NO_DRAFTS = "Draft pull requests are not supported in this repository."


class GitHubServer(ForgeServer):
    name, noun, api_path, unauthorized = "github", "pull_request", "/api/v3", "Bad credentials"
    has_drafts = True
    runs = ({"id": 1, "workflow_id": 1, "name": "CI", "status": "completed", "conclusion": "failure"},)

    def next_number(self, source):
        return 1 + len(self.items)

    def beside_the_api(self, call):
        if call.path == "/api/graphql" and call.body["query"].startswith("mutation"):
            return self._change_draft(call.body["query"], call.body["variables"]["id"])
        if call.path == "/api/graphql":
            known = {}
            for item in self.items:
                edits = [note.time for note in item.notes if note.kind in ("edited", "ticked")]
                known[f"I_{item.number}"] = {"lastEditedAt": max(edits, default=None)}
                if "userContentEdits" in call.body["query"]:
                    editors = [
                        {"editor": {"login": one.author}} for one in item.notes if one.kind == "edited"
                    ]
                    known[f"I_{item.number}"] = {"userContentEdits": {"nodes": editors}}
                for note in item.notes:
                    known[f"node{note.id}"] = {"isMinimized": note.withheld, "lastEditedAt": note.edited}
            nodes = [{"id": node, **known[node]} for node in call.body["variables"]["ids"]]
            return Reply(200, {"data": {"nodes": nodes}})
        return Reply(200, b"The total is wrong") if call.path == "/store/log" else None

    def webhook(self, secret, sender, item=None):
        """The headers and body for an issue or a request, or else for a failed run."""
        about = (
            {"pull_request" if item.source else "issue": {"number": item.number}}
            if item
            else {"workflow_run": {"conclusion": "failure"}}
        )
        body = json.dumps({**about, "sender": {"login": sender}, "nonce": os.urandom(4).hex()}).encode()
        return {
            "X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
        }, body

    def routes(self):
        repo = f"/repos/{self.path}"
        return [
            ("GET", "/user", lambda call: Reply(200, {"login": ACCOUNT})),
            ("GET", repo, lambda call: Reply(200, self._repository())),
            *self.label_routes(repo),
            ("GET", repo + "/issues", self._issues),
            ("GET", repo + "/issues/comments", self._edited_comments),
            ("GET", repo + r"/issues/(\d+)", lambda call, n: Reply(200, self.issue_json(self._one(n)))),
            ("GET", repo + r"/issues/(\d+)/comments", lambda call, n: self._notes(call, n, "comment")),
            ("GET", repo + "/pulls", self._pulls),
            ("GET", repo + r"/pulls/(\d+)", lambda call, n: Reply(200, self._pull(self._one(n, pull=True)))),
            ("GET", repo + r"/pulls/(\d+)/comments", lambda call, n: self._notes(call, n, "diff")),
            ("GET", repo + r"/pulls/(\d+)/reviews", lambda call, n: self._notes(call, n, "review")),
            ("GET", repo + r"/commits/(\w+)/check-runs", self._check_runs),
            ("GET", repo + r"/commits/(\w+)/status", self._statuses),
            ("GET", repo + r"/issues/(\d+)/events", self._events),
            (
                "GET",
                repo + r"/collaborators/(.+)/permission",
                lambda call, user: Reply(200, {"permission": "write" if user in self.writers else "read"}),
            ),
            ("GET", repo + "/actions/runs", lambda call: self.page(call, self.runs, "workflow_runs")),
            (
                "GET",
                repo + r"/actions/runs/\d+/jobs",
                lambda call: self.page(call, [{"id": 9, "name": "test", "conclusion": "failure"}], "jobs"),
            ),
            ("GET", repo + "/actions/jobs/9/logs", lambda call: Reply(302, b"", {"Location": "/store/log"})),
            ("POST", repo + r"/issues/(\d+)/comments", self._post_comment),
            ("PATCH", repo + r"/issues/comments/(\d+)", self._edit_comment),
            ("POST", repo + r"/(issues/\d+|(?:issues|pulls)/comments/\d+)/reactions", self._react),
            ("POST", repo + "/pulls", self._create),
            ("PATCH", repo + r"/pulls/(\d+)", self._update),
            ("POST", repo + r"/statuses/(\w+)", self._post_status),
        ]

    def _one(self, number, pull=False):
        return next(item for item in (self.requests if pull else self.items) if item.number == int(number))

    def _events(self, call, number):
        rows = [
            {
                "id": note.id,
                "event": note.kind.replace("label", "labeled"),
                "label": {"name": note.body},
                "actor": {"login": note.author},
                "created_at": note.time,
            }
            for note in self._one(number).notes
            if note.kind in ("label", "renamed", "closed", "reopened")
        ]
        return self.page(call, rows)

    def _repository(self):
        return {
            "id": 3,
            "url": f"{self.origin}{self.api_path}/repos/{self.path}",
            "owner": {"login": self.path.split("/")[0]},
            "default_branch": "main",
            "visibility": self.visibility,
            "permissions": {"push": self.can_push},
        }

    def _in_state(self, call, items):
        state = call.query.get("state", "open")
        return [
            item for item in reversed(items) if state == "all" or (item.state == "open") == (state == "open")
        ]

    def _issues(self, call):
        labels = set(filter(None, call.query.get("labels", "").split(",")))
        items = [item for item in self._in_state(call, self.items) if labels <= set(item.labels)]
        return self.page(call, [self.issue_json(item) for item in items])

    def _pulls(self, call):
        rows = [self._pull(item) for item in self._in_state(call, self.requests)]
        for row in rows:
            del row["mergeable"]  # Only a single request has it.
        return self.page(
            call, [row for row in rows if call.query.get("head") in (None, row["head"]["label"])]
        )

    def _common(self, item):
        return {
            "number": item.number,
            "title": item.title,
            "body": item.body,
            "state": "open" if item.state == "open" else "closed",
            "user": {"login": item.author},
            "labels": [{"name": name} for name in item.labels],
            "html_url": f"{self.origin}/{self.path}/{'pull' if item.source else 'issues'}/{item.number}",
            "updated_at": item.updated,
            "created_at": item.updated,
        }

    def issue_json(self, item):
        row = self._common(item) | {
            "repository_url": self._repository()["url"],
            "node_id": f"I_{item.number}",
        }
        return row | ({"pull_request": {"url": self.origin}} if item.source else {})

    def _pull(self, item):
        owner = "stranger" if item.fork else self.path.split("/")[0]
        head = {"ref": item.source, "label": f"{owner}:{item.source}", "sha": self.head_of(item)}
        return self._common(item) | {
            "head": head | {"repo": {"id": 4 if item.fork else 3}},
            "base": {"ref": item.target, "repo": {"id": 3}},
            "draft": item.draft,
            "mergeable": True,
            "node_id": f"PR_{item.number}",
            "merged_at": "2026-01-02T00:00:00Z" if item.state == "merged" else None,
        }

    def _note(self, note):
        row = {"id": note.id, "node_id": f"node{note.id}", "body": note.body, "user": {"login": note.author}}
        if note.kind == "review":
            return row | {"state": "CHANGES_REQUESTED", "submitted_at": note.time}
        place = {"path": "cart.py", "line": 12} if note.kind == "diff" else {}
        return row | {"created_at": note.time, "updated_at": note.edited or note.time} | place

    def _edited_comments(self, call):
        """GitHub lists new ones too, but a note's made-up time would keep it in the list for ever."""
        rows = [
            self._note(note) | {"html_url": f"{self.issue_json(item)['html_url']}#issuecomment-{note.id}"}
            for item in self.items
            for note in item.notes
            if note.kind == "comment" and note.edited
        ]
        return self.page(call, rows)

    def _notes(self, call, number, kind):
        return self.page(call, [self._note(note) for note in self._one(number).notes if note.kind == kind])

    def _check_runs(self, call, sha):
        rows = [
            {
                "name": name,
                "status": "in_progress" if s == "running" else "completed",
                "conclusion": _CONCLUSIONS[s],
            }
            for item in self.requests
            if self.head_of(item) == sha
            for name, s in item.jobs.items()
        ]
        return self.page(call, rows, "check_runs")

    def _post_comment(self, call, number):
        note = Note(ACCOUNT, call.body["body"])
        self._one(number).notes.append(note)
        return Reply(201, self._note(note))

    def _comment(self, id, kind):
        return next(one for item in self.items for one in item.notes if (one.id, one.kind) == (int(id), kind))

    def _edit_comment(self, call, id):
        (note := self._comment(id, "comment")).body = call.body["body"]
        return Reply(200, self._note(note))

    def _react(self, call, place):
        route, *on_comment, id = place.split("/")
        one = self._comment(id, "diff" if route == "pulls" else "comment") if on_comment else self._one(id)
        vars(one).setdefault("reactions", []).append(call.body["content"])
        return Reply(201, call.body)

    def _statuses(self, call, sha):
        rows = [
            {"context": one.name, "state": one.state, "description": one.description}
            for one in self.statuses_of(sha).values()
        ]
        return self.page(call, rows, "statuses")

    def _post_status(self, call, sha):
        state, words = call.body["state"], call.body["description"]
        is_storable = len(words) <= 140 and all(ord(char) <= 0xFFFF for char in words)
        if state not in ("error", "failure", "pending", "success") or not is_storable:
            return Reply(422, {"message": "Validation Failed"})
        self.statuses.append(Status(sha, call.body["context"], state, words))
        return Reply(201, call.body)

    def _update(self, call, number):
        """This route ignores `draft`."""
        if len(call.body.get("body", "")) > 65_536 or len(call.body.get("title", "")) > 256:
            return Reply(422, {"message": "Validation Failed"})
        item = self._one(number, pull=True)
        self.edit(item, **{key: call.body[key] for key in ("title", "body") if key in call.body})
        return Reply(200, self._pull(item))

    def _change_draft(self, query, node):
        """GraphQL refuses with the status 200."""
        name = query.split("{")[1].split("(")[0].strip()
        draft = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}[name]
        if draft and not self.has_drafts:
            return Reply(200, {"data": {name: None}, "errors": [{"message": _NO_DRAFTS}]})
        self.edit(self._one(node.removeprefix("PR_"), pull=True), draft=draft)
        return Reply(200, {"data": {name: {}}})

    def _create(self, call):
        if call.body.get("draft") and not self.has_drafts:
            return Reply(422, {"message": "Validation Failed", "errors": [{"message": _NO_DRAFTS}]})
        source, target = call.body["head"], call.body["base"]
        if any(
            (r.source, r.target, r.state, r.fork) == (source, target, "open", False) for r in self.requests
        ):
            errors = [
                {"resource": "PullRequest", "code": "custom", "message": "A pull request already exists."}
            ]
            return Reply(422, {"message": "Validation Failed", "errors": errors})
        fields = {"body": call.body.get("body"), "draft": call.body.get("draft", False)}
        item = self.add(call.body["title"], author=ACCOUNT, source=source, target=target, **fields)
        return Reply(201, self._pull(item))
