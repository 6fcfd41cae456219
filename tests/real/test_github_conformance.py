"""Our GitHub client and its stand-in, held against what GitHub publishes."""

import json
import re
import subprocess
import tarfile
from collections.abc import Iterator
from inspect import getmembers, isfunction, signature
from itertools import product

import pytest
from joserfc.jwk import RSAKey

from runner.checkout.sources.github_app import installation_of
from runner.config.settings import Project
from runner.forges.connect import connect
from runner.forges.github import GitHub
from runner.forges.github.comments import as_comment
from runner.forges.github.issues import topic_fields
from runner.forges.github.requests import as_request
from runner.forges.interface import Attachment, Comment, Job, NewRequest, Request, Topic
from runner.forges.reviews import Finding, LineComment, NewReview
from runner.net.outbound import Outbound
from tests.real.github_description import Description, ExampleServer
from tests.support.forge_github import GitHubServer
from tests.support.forge_server import ACCOUNT, TOKEN, Call, Note, Reply, Status

pytestmark = pytest.mark.long

THEN = "2020-01-01T00:00:00Z"
SHA = f"{2:040x}"
ASSET = "00000000-0000-4000-8000-000000000000"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("octokit")
    wanted = ["@octokit/graphql-schema@16.0.0", "@octokit/webhooks-examples@7.6.1"]
    subprocess.run(
        ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, *wanted], check=True
    )
    return folder


@pytest.fixture(scope="module")
def description(packages):
    """The package is 400 MB unpacked, so only one file is taken from it."""
    name = subprocess.check_output(
        ["npm", "pack", "--silent", "@octokit/openapi@24.0.0"], cwd=packages, text=True
    )
    with tarfile.open(packages / name.strip(), "r|gz") as files:
        member = next(one for one in files if one.name == "package/generated/api.github.com.json")
        return Description(json.load(files.extractfile(member)))


def arguments(origin):
    """By a parameter's name, the values to try. Number 1 is an issue, and number 2 a pull request."""
    fields = {"number": 2, "title": "Fix", "description": "", "state": "open", "author": "ann", "labels": ()}
    fields |= {"url": origin, "updated_at": "2021-01-01T00:00:00Z"}
    branches = {"source_branch": "other", "target_branch": "main"}
    request = Request(**fields, **branches, draft=False, commit=SHA, merge_status=None, from_fork=False)
    comment = Comment(id=1, author="ann", body="Hello", created_at=THEN)
    comments = [
        comment,
        comment.model_copy(update={"path": "a"}),
        comment.model_copy(update={"review": "commented"}),
    ]
    finding = Finding("cart.py", 1, "new", "Why?")
    on_line = LineComment(finding, "cart.py", "cart.py", None, 1)
    image = f"{origin}/user-attachments/assets/{ASSET}"
    return {
        "attachment": [Attachment(name="a", url=image, comment=one) for one in (None, *comments)],
        "body": ["Hello"],
        "branch": ["main"],
        "comment": [1],
        "comments": [comments],
        "commit": [SHA],
        "description": ["Words"],
        "draft": [True, False],
        "job": [Job(name="test", outcome="failed", detail="failure", url=None, id=9)],
        "kind": ["issue", "request"],
        "label": ["agent"],
        "moment": [THEN],
        "name": ["agent"],
        "new": [NewRequest(**branches, title="Fix", description="Words", draft=True)],
        "number": [2],
        "on_diff": [False, True],
        "request": [request],
        "review": [NewReview("key", ACCOUNT, SHA, "Fine", (finding,), (on_line,))],
        "state": ["open", "all"],
        "title": ["Title"],
        "topic": [Topic(**fields)],
        "user": ["maintainer"],
        ("issue", "number"): [1],
        ("labellings", "number"): [1],
        ("react", "comment"): [None, 1],
        ("set_status", "state"): ["success", "failure", "unknown"],
    }


def call_everything(server):
    """Each public method of the client. Gives the errors."""
    values, errors = arguments(server.origin), set()
    project = Project(url=server.clone_url, forge="github", token_env="SHOP_TOKEN")
    for name, method in getmembers(GitHub, isfunction):
        own, *names = signature(method).parameters
        if name.startswith("_") or own != "self":
            continue
        for chosen in product(*(values.get((name, one)) or values[one] for one in names)):
            try:
                with connect(Outbound(), project) as forge:
                    result = getattr(forge, name)(**dict(zip(names, chosen, strict=True)))
                    list(result if isinstance(result, Iterator) else ())
            except Exception as error:
                errors.add(f"{name}: {error.__cause__ or error!r}")
    return errors


class Recorded(GitHubServer):
    def __init__(self):
        super().__init__()
        self.exchanges = []

    def _route(self, call):
        self.exchanges.append((call, reply := super()._route(call)))
        return reply


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)


@pytest.fixture
def stand_in():
    with Recorded().serving() as server:
        issue = server.add("Issue", notes=[Note("ann", "Hello", id=1)])
        issue.label("agent", "maintainer")
        issue.change("renamed")
        issue.change("reopened")
        notes = [Note("ann", "Hello", kind, id=1) for kind in ("comment", "diff", "review")]
        server.add("Fix", source="fix", notes=notes, jobs={"a": "failed", "b": "running", "c": "success"})
        server.statuses.append(Status(SHA, "lint", "failure", "Too long"))
        call_everything(server)
        yield server


def rest_calls(server):
    return [call for call in server.calls if call.path.startswith("/api/v3/")]


def test_our_calls_and_the_stand_ins_replies_are_as_documented(description, stand_in):
    faults = {fault for call in rest_calls(stand_in) for fault in description.faults_of_call(call)}
    for method, pattern, _ in stand_in.routes():
        exchanges = [
            (call, reply)
            for call, reply in stand_in.exchanges
            if call.method == method and re.fullmatch(f"/api/v3{pattern}", call.path)
        ]
        faults.update(fault for one in exchanges for fault in description.faults_of_reply(*one))
        if not any(reply.status < 400 for _, reply in exchanges):
            faults.add(f"No call has worked on the stand-in's {method} {pattern}")
    assert not faults, "\n".join(sorted(faults))


def test_the_description_finds_what_is_wrong(description):
    def call(method, path, query=None, body=None):
        return Call(method, f"/api/v3/repos/team/shop{path}", query or {}, {}, body)

    wrong = [
        call("GET", "/merge_requests"),
        call("GET", "/issues", {"limit": "50"}),
        call("GET", "/issues", {"state": "opened"}),
        call("POST", "/pulls", body={"head": "fix"}),
    ]
    assert all(map(description.faults_of_call, wrong))
    for body in ({"iid": 1}, {"number": "1"}, {"title": None}):
        assert description.faults_of_reply(call("GET", "/pulls/1"), Reply(200, body))


def test_our_graphql_is_valid(packages, stand_in):
    queries = sorted({call.body["query"] for call in stand_in.calls if call.path == "/api/graphql"})
    program = (
        "import { validate } from '@octokit/graphql-schema';"
        "console.log(JSON.stringify(process.argv.slice(1).map(query => validate(query).length)))"
    )
    command = ["node", "--input-type=module", "-e", program, *queries, "{ viewer { noSuchField } }"]
    assert json.loads(subprocess.check_output(command, cwd=packages)) == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("is_least", [False, True], ids=["as published", "with only what is required"])
def test_the_client_reads_the_published_replies(description, is_least, tmp_path):
    (key := tmp_path / "app.pem").write_bytes(RSAKey.generate_key(2048).as_pem(private=True))
    with ExampleServer(description, is_least=is_least).serving() as server:
        errors = call_everything(server)
        app = Project(url=server.clone_url, forge="github", app_id=1, app_key=key)
        assert installation_of(app, Outbound()).account.endswith("[bot]")
    faults = {fault for call in rest_calls(server) for fault in description.faults_of_call(call)}
    assert not errors | faults, "\n".join(sorted(errors | faults))


@pytest.fixture(scope="module")
def webhooks(packages):
    index = packages / "node_modules/@octokit/webhooks-examples/api.github.com/index.json"
    return [(event["name"], one) for event in json.loads(index.read_text()) for one in event["examples"]]


def test_each_published_webhook_points_where_it_should(webhooks):
    wrong = set()
    for event, payload in webhooks:
        if event in ("issues", "issue_comment"):
            issue = payload["issue"]
            expected = ("request" if "pull_request" in issue else "issue", issue["number"])
        elif event.startswith("pull_request"):
            expected = ("request", payload["pull_request"]["number"])
        elif event in ("check_run", "check_suite", "workflow_run"):
            expected = payload[event]["conclusion"] and payload[event]["head_sha"]
        elif event == "status":
            expected = payload["sha"] if payload["state"] != "pending" else None
        else:
            is_branch = event == "push" and payload["ref"].startswith("refs/heads/")
            expected = payload["ref"].removeprefix("refs/heads/") if is_branch else None
        delivery = GitHub.delivery({"X-GitHub-Event": event}, payload)
        if (delivery and (delivery.item or delivery.commit or delivery.branch or "all")) != expected:
            wrong.add((event, payload.get("action")))
    assert len(webhooks) > 100 and wrong == set()


def test_the_client_reads_the_items_in_the_published_webhooks(webhooks):
    readers = {
        ("issue_comment", "issue"): lambda raw: Topic(**topic_fields(raw)),
        ("issue_comment", "comment"): as_comment,
        ("pull_request", "pull_request"): lambda raw: as_request(raw, has_conflict=None),
        ("pull_request_review", "review"): as_comment,
        ("pull_request_review_comment", "comment"): as_comment,
    }
    for (wanted, key), read in readers.items():
        found = [read(payload[key]) for event, payload in webhooks if event == wanted]
        assert found and all(one.author for one in found)
