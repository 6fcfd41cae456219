"""The OpenAPI document, held against the routes and against real replies."""

from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from runner.app import App
from runner.store.events.task import CheckoutOpened
from runner.store.task_state import Outcome
from runner.tasks.repos import Repo
from tests.support import timelines
from tests.support.git import make_repo
from tests.support.site_fixtures import ADMIN, serving
from tests.support.tried import NOTE, tried

BODIES = {
    "/api/tasks": {"task": "Work", "project": "shop", "tries": 2},
    "/api/tasks/{task}/reply": {"text": "More"},
    "/api/tasks/{task}/pick": {"try": 2},
    "/api/tasks/{task}/budget": {"budget_usd": 2},
}


def closed(schema):
    """So that a field which the document lacks is a fault too."""
    return schema | {"additionalProperties": False}


async def test_the_document_is_valid_names_every_route_and_fits_each_reply(state, tmp_path, settings_file):
    settings_file(f"[projects.shop]\nurl = '{make_repo(tmp_path / 'shop', {'a': 'a'})}'")
    checkout = App().repos.open(Repo("shop")).checkout
    async with serving() as client:
        document = await (await client.get("/api/openapi.json", headers=ADMIN)).json()
        validate(document)
        served = {(one.method.lower(), one.resource.canonical) for one in client.app.router.routes()}
        described = {(method, path) for path, methods in document["paths"].items() for method in methods}
        assert described == {
            (method, path) for method, path in served if path.startswith("/api/") and method != "head"
        }

        schemas = {name: closed(schema) for name, schema in document["components"]["schemas"].items()}
        for method, path in sorted(described, reverse=True):
            with timelines.running(state) as task:
                task.record.log.append(CheckoutOpened(path=str(checkout.path)))
                (run := task.run()).call("Bash", "Done", command="true")
                approval = task.ask_approval().id
                task.record.end(Outcome("blocked" if path.endswith("stop") else "failed"))
            url = path.format(task=task.id, approval=approval, run=run.id, name=approval)
            if path.endswith(("/push", "/pick", "/files/{name}")):
                url = path.format(task=tried("shop").id, name=NOTE.place.name)
            reply = await client.request(method, url, headers=ADMIN, json=BODIES.get(path))
            content = document["paths"][path][method]["responses"][str(reply.status)]["content"][
                reply.content_type
            ]
            if content:
                Draft202012Validator(content["schema"] | {"components": {"schemas": schemas}}).validate(
                    await reply.json()
                )


async def test_a_code_task_needs_one_of_the_agents_projects(state, tmp_path):
    async with serving() as client:
        for fields in ({"project": str(tmp_path)}, {"ref": "main"}, {"tries": 2}, {"policy": "/etc/passwd"}):
            reply = await client.post("/api/tasks", headers=ADMIN, json={"task": "Work", **fields})
            assert reply.status == 400, fields
    assert App().tasks.ids() == []


async def test_the_document_refuses_what_the_api_refuses_and_no_error_is_huge(state, settings_file):
    settings_file("[projects.shop]\nurl = 'https://forge.test/shop.git'")
    odd = [
        {"task": " "},
        {"ref": "main"},
        {"tries": 2},
        {"policy": "mine"},
        {"project": "shop", "team": True},
    ]
    odd += [{"project": "shop", "tries": 0}, {"max_turns": 0}, {"model": "a b"}, {"agent": "x" * 500_000}]
    odd += [{"budget_usd": usd} for usd in (0, True, 1e30)]
    queries = {
        "status": ["asleep", "lost", ""],
        "since": ["lately", "2026-02-30", "1h30m", "2026-12-24T18:00Z"],
    }
    async with serving() as client:
        document = await (await client.get("/api/openapi.json", headers=ADMIN)).json()
        for fields in [*odd, {"budget_usd": 2, "max_turns": 3, "model": "sonnet", "policy": "default"}]:
            body = {"task": "Work", **fields}
            reply = await client.post("/api/tasks", headers=ADMIN, json=body)
            allowed = Draft202012Validator(document["components"]["schemas"]["Start"]).is_valid(body)
            assert allowed == reply.ok == (fields not in odd), fields
            assert len(await reply.read()) < 3000
        for path in ("/api/tasks", "/api/report"):
            for one in document["paths"][path]["get"]["parameters"]:
                for value in queries.get(one["name"], ()):
                    reply = await client.get(path, headers=ADMIN, params={one["name"]: value})
                    assert Draft202012Validator(one["schema"]).is_valid(value) == reply.ok, value
