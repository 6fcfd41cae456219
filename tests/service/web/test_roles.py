"""Every route against every role, from one table."""

import json

import pytest

from runner.store.people import Person
from runner.store.tasks import TaskStore
from runner.store.users import Users
from tests.support import timelines
from tests.support.git import make_repo
from tests.support.site_fixtures import ADMIN, serving
from tests.support.tried import NOTE, tried

ROLES = ("viewer", "operator", "approver", "admin")
OPERATORS, APPROVERS = {"operator", "admin"}, {"approver", "admin"}
# Who may make each change, and with which fields. Every role may read.
CHANGES = {
    "/tasks": (OPERATORS, {"task": "Work"}),
    "/tasks/{task}/stop": (OPERATORS, {}),
    "/tasks/{task}/dismiss": (OPERATORS, {}),
    "/projects/{project}/check": (OPERATORS, {}),
    "/tasks/{task}/resume": (OPERATORS, {"answer": "This"}),
    "/tasks/{task}/answer": (OPERATORS, {"answer": "This"}),
    "/tasks/{task}/reply": (OPERATORS, {"text": "More"}),
    "/tasks/{task}/push": (OPERATORS, {}),
    "/tasks/{task}/pick": (OPERATORS, {"try": 2}),
    "/tasks/{task}/budget": (OPERATORS, {"budget_usd": 2}),
    "/approvals/{approval}/approve": (APPROVERS, {}),
    "/approvals/{approval}/deny": (APPROVERS, {}),
    "/signout": (set(ROLES), {}),
}
WITHOUT_A_RECORD = ("/signout", "/projects/{project}/check")
WITHOUT_A_USER = ("/signin", "/hooks/")


def bearer(state, name, *roles):
    return {"Authorization": f"Bearer {Users(state).add(name, roles, Person('a test'))}"}


def records(state):
    return {path: path.read_bytes() for path in state.tasks.rglob("*.jsonl")}


def waiting(state, with_approval=True, **details):
    with timelines.running(state, user=details.pop("user", "")) as task:
        run = task.run().id
        approval = task.ask_approval(**details).id if with_approval else None
        task.end("blocked")
    task.record.seal("ending")
    return {"task": task.id, "approval": approval, "run": run, "name": run}


@pytest.mark.parametrize("role", ROLES)
async def test_a_wrong_role_gets_403_and_changes_nothing(state, role, tmp_path, monkeypatch):
    (settings := tmp_path / "covey.toml").write_text(f'[projects.shop]\nurl = "{tmp_path}/missing"\n')
    monkeypatch.setenv("COVEY_CONFIG", str(settings))
    headers, repo = bearer(state, "ann", role), make_repo(tmp_path / "shop", {"a": "a"})
    async with serving() as client:
        for route in client.app.router.routes():
            pattern = route.resource.canonical
            if route.method == "HEAD" or pattern.startswith(WITHOUT_A_USER):
                continue
            names = waiting(state, not pattern.endswith(("/resume", "/answer", "/dismiss")))
            if pattern.endswith(("/push", "/pick", "/files/{name}")):
                names = {"task": tried(repo).id, "name": NOTE.place.name}
            path, before = pattern.format(project="shop", **names), records(state)
            allowed, fields = (
                CHANGES[pattern.removeprefix("/api")] if route.method == "POST" else (ROLES, None)
            )
            body = {"json" if pattern.startswith("/api") else "data": fields}
            reply = await client.request(route.method, path, headers=headers, allow_redirects=False, **body)

            assert (reply.status == 403) == (role not in allowed), pattern
            assert reply.status < 400 or reply.status == 403 or pattern.endswith("/patch"), pattern
            changes = role in allowed and route.method == "POST" and pattern not in WITHOUT_A_RECORD
            assert (records(state) != before) == changes, pattern


async def test_a_token_is_stored_as_a_hash_and_removing_it_ends_its_sessions_at_once(state, offline_covey):
    token = offline_covey("users", "add", "ann", "--role", "viewer", "--json").json["token"]
    assert not [path for path in state.root.rglob("*") if path.is_file() and token in path.read_text()]
    async with serving() as client:
        signed_in = await client.get(f"/?token={token}", allow_redirects=False)
        ways = [
            {"Authorization": f"Bearer {token}"},
            {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]},
        ]
        assert [(await client.get("/api/tasks", headers=way)).status for way in ways] == [200, 200]
        assert 'href="/new"' not in await (await client.get("/", headers=ways[1])).text()

        offline_covey("users", "rm", "ann")
        offline_covey("users", "add", "ann", "--role", "admin")
        assert [(await client.get("/api/tasks", headers=way)).status for way in ways] == [401, 401]
    assert offline_covey("users", "ls", "--json").json == [{"name": "ann", "roles": ["admin"]}]
    assert "Did you mean viewer" in offline_covey("users", "add", "bob", "--role", "veiwer").err


async def test_an_operator_can_only_tighten_a_policy(state, settings_file, policy_file):
    settings_file(
        f"policy = '{policy_file('budget.usd = 1')}'\n[agents.default]\n[agents.open]\npolicy = 'trusted'"
    )
    operator = bearer(state, "ann", "operator")
    async with serving() as client:
        refused = await client.post(
            "/api/tasks", headers=operator, json={"task": "Work", "policy": "default"}
        )
        assert refused.status == 403 and "budget.usd" in (await refused.json())["error"]
        assert TaskStore(state).ids() == []
        tighter = {"task": "Work", "policy": "default", "agent": "open"}
        assert (await client.post("/api/tasks", headers=operator, json=tighter)).status == 201
        wider = await client.post("/api/tasks", headers=ADMIN, json={"task": "Work", "policy": "default"})
        assert wider.status == 201
        reply = f"/api/tasks/{(await wider.json())['task']}/reply"
        statuses = [
            (await client.post(reply, headers=one, json={"text": "More"})).status for one in (operator, ADMIN)
        ]
        assert statuses == [403, 202]


async def test_whoever_started_or_instructed_a_task_cannot_approve_it_under_four_eyes(state):
    ann, bob, eve = (bearer(state, name, "operator", "approver") for name in ("ann", "bob", "eve"))
    names = waiting(state, user="ann", others=True)
    async with serving() as client:
        await client.post(f"/api/tasks/{names['task']}/reply", headers=bob, json={"text": "Go on"})
        path = f"/api/approvals/{names['approval']}/approve"
        replies = [await client.post(path, headers=one, json={"by": "owner"}) for one in (ann, bob, eve)]
        assert [reply.status for reply in replies] == [403, 403, 200]
        assert (await replies[2].json())["decided_by"] == "eve"


async def test_the_record_keeps_what_the_host_knows_apart_from_a_claim(state, offline_covey, monkeypatch):
    by_token, at_terminal = waiting(state), waiting(state)
    async with serving() as client:
        await client.post(
            f"/api/approvals/{by_token['approval']}/approve", headers=ADMIN, json={"by": "owner"}
        )
    monkeypatch.setenv("SUDO_USER", "owner")
    offline_covey("approve", at_terminal["approval"])

    assert "by service token, who claims to be owner" in offline_covey("show", by_token["task"]).out
    events = map(json.loads, offline_covey("audit", "--events").out.splitlines())
    users = [event["user"] for event in events if event["type"] == "approval_decided"]
    assert users[0] == "service token" and users[1].startswith("uid ")
