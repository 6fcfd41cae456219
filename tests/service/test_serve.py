"""The real `covey serve`, with real runs."""

import signal
import threading

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook

from runner.demo import job
from runner.demo.script import action, bash, hold, say
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from tests.support.covey_fixtures import wait_for
from tests.support.git import git
from tests.support.service_fixtures import Service
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate, outcomes


@pytest.mark.more
def test_a_heartbeat_runs_the_main_job_twice_and_the_second_run_sees_the_firsts_memory(covey, model, shop):
    covey.configure(
        f'[projects.shop]\nurl = "{shop}"\n'
        '[agents.night]\nheartbeats = [{ cron = "*/2 * * * * *", task = "NIGHT" }]'
    )

    def commit(request):
        return commit_lists("second" if "Pushed the first fix" in request.text else "first")(request)

    remember = action("covey:wiki_write", page="log", content="Pushed the first fix\n")
    model.on("NIGHT", CHECK_OUT, delegate(job.ASSIGNMENT), commit, remember, say("Done"))
    job.script_fix(model)
    service = Service(covey)

    tasks = wait_for(lambda: service.ended(2), 150)

    assert [task["status"] for task in tasks[:2]] == ["done", "done"]
    assert git(shop, "branch", "--format=%(refname:short)").split() == ["first", "main", "second"]


@pytest.mark.more
def test_created_tasks_run_one_at_a_time_and_a_key_is_not_done_twice(covey, model):
    covey.configure(
        "[service]\nmax_running = 1\nmax_created_tasks = 2\nmax_task_depth = 1\n"
        '[agents.night]\nheartbeats = [{ cron = "0 2 29 2 *", task = "TRIAGE" }]'
    )
    issues = [
        action("covey:create_task", task=f"ISSUE {number}", key=f"shop#{number}") for number in (1, 2, 3)
    ]
    model.on("TRIAGE", issues[0] + issues[1] + issues[2], say("Queued"))
    model.on(
        "ISSUE", action("covey:create_task", task="DEEPER"), lambda request: say(request.outcome["error"])
    )

    nights = []
    for _ in range(2):
        assert covey.json("heartbeat", "run")["status"] == "done"
        nights.append([reply.get("data", {}).get("created") for reply in outcomes(model, "TRIAGE")])
    service = Service(covey)
    created = [task for task in wait_for(lambda: service.ended(5)) if task["parent"]]

    assert nights == [[True, True, None], [False, False, True]]
    assert [task["text"] for task in created] == ["ISSUE 1", "ISSUE 2", "ISSUE 3"]
    assert all("max_task_depth" in task["result"] for task in created)
    states = [TaskStore(covey.state).open(task["task"]).fold() for task in created]
    times = [at for state in states for at in (state.started, state.ended)]
    assert times == sorted(times)


def test_an_answer_and_an_approval_each_resume_a_task_and_the_webhook_is_told(covey, model, shop, receiver):
    url, told = receiver
    policy = covey.policy('[[guard]]\naction = "git:checkout"\neffect = "approve"')
    covey.configure(f'policy = "{policy}"\n[projects.shop]\nurl = "{shop}"\n[service]\nwebhook_url = "{url}"')
    ask = say('COVEY_STATUS: {"status": "blocked", "question": "Go?"}')
    model.on("ASK", ask, CHECK_OUT, say("Waiting"), CHECK_OUT, lambda request: say(request.outcome["status"]))
    service = Service(covey)

    task = service("POST", "/api/tasks", task="ASK").json()["task"]
    wait_for(lambda: len(told) == 2)
    assert service("POST", f"/api/tasks/{task}/resume", answer="Yes").status_code == 202
    wait_for(lambda: len(told) == 3)
    (approval,) = service("GET", "/api/approvals").json()
    service("POST", f"/api/approvals/{approval['id']}/approve", by="on call").raise_for_status()
    wait_for(lambda: service.status(task) == "done")
    wait_for(lambda: len(told) == 4)

    assert told[0] == told[1] and told[1]["question"] == "Go?"
    assert [(one["event"], one["result"]) for one in told[2:]] == [
        ("needs_person", "Waiting"),
        ("ended", "ok"),
    ]
    receiving = Webhook((covey.state.service / "webhook-secret").read_text().strip())
    assert [receiving.verify(one.raw, one.headers) for one in told] == told and told[3]["receipt"]
    metrics = {
        family.name: family.samples
        for family in text_string_to_metric_families(service("GET", "/metrics").text)
    }
    assert [(one.labels["status"], one.value) for one in metrics["covey_tasks"]] == [("done", 1)]
    assert metrics["covey_spend_usd"][0].value == told[3]["cost_usd"] > 0


def test_after_a_sigkill_no_task_is_lost_or_run_twice(covey, model):
    covey.configure("[service]\nmax_running = 1")
    model.on(
        "FIRST",
        bash("echo begun"),
        lambda request: say("Done") if "You are resumed." in request.text else hold(),
    )
    model.on("SECOND", say("Done"))
    first, second = (covey.json("submit", text)["task"] for text in ("FIRST", "SECOND"))
    killed = Service(covey)
    wait_for(lambda: len(model.seen("FIRST")) == 2)
    assert "already runs" in covey("serve", "--port", 0).stderr
    killed.process.kill()
    killed.process.wait()

    service = Service(covey)

    wait_for(lambda: service.status(first) == service.status(second) == "done")
    assert (len(model.seen("FIRST")), len(model.seen("SECOND"))) == (3, 1)
    assert "the runner was restarted" in model.seen("FIRST")[-1].last_prompt
    assert service("POST", f"/api/tasks/{second}/resume").status_code == 409


@pytest.mark.more
def test_sigterm_lets_the_running_task_end_and_leaves_the_rest_queued(covey, model):
    covey.configure("[service]\nmax_running = 1")
    release = threading.Event()
    model.on("SLOW", lambda request: release.wait(90) and say("Done"))
    covey("submit", "SLOW 1")
    covey("submit", "SLOW 2")
    service = Service(covey)
    wait_for(lambda: model.requests)

    service.process.send_signal(signal.SIGTERM)
    wait_for(lambda: requests.get(f"{service.url}/healthz", timeout=30).json() == {"status": "draining"})
    release.set()

    assert service.process.wait(60) == 0
    assert [task["status"] for task in covey.json("ls")] == ["queued", "done"]


@pytest.mark.parametrize("broken", ["covey.toml", "policy.toml"])
def test_a_typo_holds_the_queue_and_says_why_until_it_is_mended(covey, model, receiver, broken):
    url, told = receiver
    covey.configure(f'policy = "{covey.policy("")}"\n[service]\nwebhook_url = "{url}"')
    model.on("WORK", say("Done"))
    service = Service(covey)
    sound = (covey.home / broken).read_text()
    (covey.home / broken).write_text(sound + "\n[servce]")
    store = TaskStore(covey.state)
    wait_for(lambda: broken == "policy.toml" or service("GET", "/healthz").status_code == 503)
    tasks = [store.enqueue(TaskRequest("run", "WORK")) for _ in range(2)]

    wait_for(lambda: told and all(task.state().waits_for for task in tasks))

    health = service("GET", "/healthz")
    assert health.status_code == 503 and broken in health.json()["reason"]
    assert told[0]["event"] == "paused" and broken in told[0]["reason"]
    from_afar = requests.get(f"{service.url}/healthz", headers={"X-Forwarded-For": "192.0.2.1"}, timeout=30)
    assert from_afar.json() == {"status": "paused"}
    assert [task.state().status for task in tasks] == ["queued"] * 2
    (covey.home / broken).write_text(sound)
    assert [task["status"] for task in wait_for(lambda: service.ended(2))] == ["done"] * 2


@pytest.mark.more
def test_a_task_waits_while_its_agents_day_is_spent(covey, model):
    covey.configure("[agents.poor]\ndaily_usd = 1\n[agents.other]")
    model.on("WORK", say("Done").using(output_tokens=48_000))
    covey("run", "WORK", "--agent", "poor")
    waits, runs = (covey.json("submit", "WORK", "--agent", agent)["task"] for agent in ("poor", "other"))
    service = Service(covey)

    wait_for(lambda: service.status(runs) == "done")

    assert service.status(waits) == "queued"


def test_the_api_wants_its_token_explains_bad_input_and_is_out_of_a_sandboxs_reach(covey):
    service = Service(covey)
    pinned = f'[sub]\negress = [{{ host = "service.test", ports = [80], to = "{service.url[7:]}" }}]'

    inside = covey(
        "exec", "--policy", covey.policy(pinned), "--", "curl", "-s", "http://service.test/healthz"
    )

    assert "belongs to covey serve" in inside.stdout
    for path in ("/api/tasks", "/metrics"):
        assert requests.get(service.url + path, timeout=30).status_code == 401
    for body, cause in [
        ({"task": "x", "budget": 1}, "budget: Extra"),
        ({"task": " "}, "empty"),
        ({"task": "x", "policy": "/etc/x"}, "shipped"),
    ]:
        reply = service("POST", "/api/tasks", **body)
        assert reply.status_code == 400 and cause in reply.json()["error"]
