"""The real Claude Code meets errors that concern one conversation, one model or a subscription."""

import time

import pytest

from runner.demo.script import bash, fail, say
from runner.runs.recap import NEW_CONVERSATION
from runner.store.tasks import TaskStore
from tests.support.covey_fixtures import wait_for
from tests.support.git import make_repo
from tests.support.service_fixtures import Service
from tests.support.teams import hire, until
from tests.support.weather import Provider

pytestmark = pytest.mark.more

TOO_MUCH = fail(400, "That is more than this gateway takes")


def notices(covey, task):
    return [one["text"] for one in covey.events(task["task"], "notice") if NEW_CONVERSATION in one["text"]]


@pytest.fixture
def provider(covey, model, monkeypatch):
    covey.configure("[service]\nmax_running = 1")
    model.on("WORK", say("Done"))
    model.on("Say OK.", say("OK"))
    with Provider(model) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        yield provider


def test_a_rejected_conversation_goes_on_from_its_recap_with_its_files(covey, model, shop):
    model.on("takes its place", bash("cat kept.txt"), lambda request: say(f"Found {request.last_result}"))
    model.on("FIX", say("I wrote the file") + bash("echo kept > kept.txt"), TOO_MUCH)

    task = covey.json("code", str(shop), "FIX")

    assert (task["status"], task["result"].strip()) == ("done", "Found kept")
    assert "FIX" in model.requests[-1].prompt and "I wrote the file" in model.requests[-1].prompt
    (notice,) = notices(covey, task)
    assert TOO_MUCH.error in notice


def test_a_repair_goes_on_from_its_recap_with_the_task_and_the_failure(covey, model, tmp_path):
    repo = make_repo(tmp_path / "r", {"check.sh": "! cat broken 2>/dev/null"})
    covey.configure(f'[projects.r]\nurl = "{repo}"\ncheck = "sh check.sh"')
    model.on("takes its place", bash("rm broken; touch mended"), say("Mended"))
    model.on("FIX", bash("echo WHAT-FAILS > broken"), say("I wrote it"), TOO_MUCH)

    task = covey.json("code", "r", "FIX")

    assert (task["check"]["verdict"], task["changed_files"]) == ("passed", ["mended"])
    assert all(words in model.requests[-1].prompt for words in ("FIX", "WHAT-FAILS", "I wrote it"))
    assert len(notices(covey, task)) == 1


def test_a_member_of_a_team_goes_on_from_its_recap(covey, model):
    model.on("OBJECTIVE", hire("ann"), until("ANN-OK", then=say("ALL-OK")))
    model.on("takes its place", lambda request: say("ANN-OK" if "ANN-TASK" in request.prompt else "Lost"))
    model.on("ANN-TASK", bash("true"), TOO_MUCH)

    assert covey.json("team", "start", "OBJECTIVE")["result"] == "ALL-OK"


def test_a_new_conversation_is_tried_once_and_the_old_one_is_kept_if_that_is_no_help(covey, model):
    too_long = fail(400, "Maximum context length exceeded")
    model.on("takes its place", too_long)
    model.on("WORK", say("First"), lambda request: say("Again") if "LATER" in request.text else too_long)
    first = covey.json("run", "WORK")

    second = covey.json("reply", first["task"], "More")

    assert (second["status"], len(model.requests)) == ("failed", 3) and too_long.error in second["error"]
    assert covey.json("reply", first["task"], "LATER")["result"] == "Again"


def test_a_torn_transcript_is_replaced_by_the_task_and_its_replies(covey, model):
    model.on("takes its place", say("Anew"))
    model.on("WORK", say("First"), say("Second"))
    task = covey.json("run", "WORK")
    covey.json("reply", task["task"], "Use tabs")
    (transcript,) = covey.state.root.rglob(".claude/projects/*/*.jsonl")
    transcript.write_bytes(b'{"type":"user"\0\0\n')

    assert covey.json("reply", task["task"], "Go on")["result"] == "Anew"
    assert all(words in model.requests[-1].prompt for words in ("WORK", "Use tabs", "Second", "Go on"))


def test_compaction_without_a_summary_is_followed_by_a_new_conversation(covey, model):
    def answer(request):
        return say("") if "summary" in request.last_prompt else fail(400, "prompt is too long")

    model.on("takes its place", say("Anew"))
    model.on("WORK", bash("true"), answer)

    task = covey.json("run", "WORK")

    assert task["result"] == "Anew" and "compaction" in notices(covey, task)[0]


def test_a_missing_model_and_a_filter_hold_no_other_task(covey, model, provider):
    missing = (404, {"error": {"code": "DeploymentNotFound", "message": "No such deployment"}})
    provider.trouble = lambda request, _: missing if "haiku" in request.body["model"] else None
    model.on("RUDE", bash("true"), fail(400, "Blocked by our content filter"))
    asked = [("WORK", "--model", "haiku"), ("WORK", "--model", "haiku"), ("RUDE",), ("WORK",)]
    tasks = [covey.json("submit", *words)["task"] for words in asked]
    service = Service(covey)

    wait_for(lambda: service.status(tasks[-1]) == "done")

    assert [service.status(task) for task in tasks] == ["failed", "queued", "failed", "done"]
    waits_for = TaskStore(covey.state).open(tasks[1]).state().waits_for
    assert "provider.aliases" in waits_for and "deployment claude-haiku-5-5" in waits_for
    assert service("GET", "/healthz").status_code == 200
    assert sum("RUDE" in request.prompt for request in model.requests) == 2
    provider.trouble = lambda *_: None
    wait_for(lambda: [service.status(task) for task in tasks[:2]] == ["done", "done"])


def test_after_a_usage_limit_only_a_real_task_tries_and_only_after_the_reset(covey, provider, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-subscription-token")
    policy = covey.policy("[models]\noutage_wait = 0")
    covey.configure(f'policy = "{policy}"\n[service]\nmax_running = 1')
    asked, resets = [], []

    def limit(request, _):
        asked.append((time.time(), request.prompt))
        if len(asked) > 2:
            return None
        resets.append(int(time.time()) + (4 if resets else 10))
        said = {"error": {"type": "rate_limit_error", "message": "Used up"}}
        return 429, said, {"anthropic-ratelimit-unified-reset": resets[-1]}

    provider.trouble = limit
    tasks = [covey.json("submit", f"WORK {number}")["task"] for number in (1, 2)]
    service, second = Service(covey), TaskStore(covey.state).open(tasks[1])

    wait_for(
        lambda: (
            time.strftime("until %Y-%m-%d", time.gmtime(resets[0] if resets else 0))
            in (second.state().waits_for or "")
        )
    )
    service.kill()
    service = Service(covey)
    wait_for(lambda: [service.status(task) for task in tasks] == ["done", "done"])

    assert [prompt[:6] for _, prompt in asked] == ["WORK 1"] * 3 + ["WORK 2"]
    assert asked[1][0] >= resets[0] - 0.1 and asked[2][0] >= resets[1] - 0.1
    assert {one["cause"] for one in covey.events(tasks[0], "task_ended")} == {"subscription", None}


def test_audit_flags_a_subscription_only_where_it_serves_other_people(covey):
    def flagged(**env):
        return [one for one in covey.json("audit", env=env)["problems"] if "subscription" in one]

    token = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "made-up-subscription-token"}
    assert not flagged(**token)
    covey("users", "add", "ann", "--role", "viewer")

    assert "through: users" in flagged(**token)[0] and not flagged()
