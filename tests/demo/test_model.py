import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from runner.demo.scripted_api import ScriptedModel, action, bash, fail, hold, say


def user(content):
    return {"role": "user", "content": content}


def after_result(text):
    return [{"role": "assistant", "content": "Looking."}, user([{"type": "tool_result", "content": text}])]


def post(model, *messages, path="/v1/messages?beta=true", **body):
    with requests.Session() as session:
        session.trust_env = False
        body = {"model": "claude-haiku-4-5", "max_tokens": 100, "messages": messages, **body}
        return session.post(model.url + path, json=body, timeout=60)


def said(response):
    return response.json()["content"][0]["text"]


def test_the_history_picks_the_step_and_the_last_step_repeats(model):
    model.on("job", say("first"), say("second"))
    answers = [said(post(model, user("a job"), *after_result("x") * turns)) for turns in (2, 0, 1)]
    assert answers == ["second", "first", "second"]
    assert len(model.seen("job")) == 3


def test_the_longest_marker_in_the_first_prompt_wins(model):
    model.on("job", say("short"))
    model.on("job two", say("long"))
    reminder = {"type": "text", "text": "<system-reminder>job two</system-reminder>"}
    assert said(post(model, user("job two"))) == "long"
    assert said(post(model, user([reminder, {"type": "text", "text": "job"}]), user("job two"))) == "short"


def test_a_step_can_read_the_last_outcome(model):
    model.on("job", lambda request: say(request.outcome["path"]))
    assert said(post(model, user("job"), *after_result('{"path": "/x"}\nA remark.'))) == "/x"


@pytest.mark.parametrize(
    ("prompt", "status", "reason"),
    [("other", 400, "no script"), ("broken", 400, "JSONDecodeError"), ("busy", 529, "Overloaded")],
)
def test_errors_say_why(model, prompt, status, reason):
    model.on("broken", lambda request: request.outcome)
    model.on("busy", fail(529, "Overloaded"))
    response = post(model, user(prompt))
    assert response.status_code == status
    assert reason in response.json()["error"]["message"]


def test_a_stream_carries_every_block_and_the_usage(model):
    model.on("job", (bash("ls") + action("team:hire", name="a")).using(output_tokens=7))
    lines = post(model, user("job"), stream=True).text.splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    names = [event["content_block"]["name"] for event in events if "content_block" in event]
    assert names == ["Bash", "mcp__covey__team_hire"]
    assert events[-2]["delta"]["stop_reason"] == "tool_use"
    assert events[-2]["usage"] == {"input_tokens": 0, "output_tokens": 7}


def test_usage_keeps_to_the_token_count_and_to_max_tokens(model):
    model.on("job", say("word " * 1000))
    prompt = user([{"type": "text", "text": "job " * 500, "cache_control": {"type": "ephemeral"}}])
    usage = post(model, prompt).json()["usage"]
    counted = post(model, prompt, path="/v1/messages/count_tokens").json()["input_tokens"]
    assert usage["input_tokens"] + usage["cache_creation_input_tokens"] == counted > 500
    assert usage["output_tokens"] == 100


def test_a_held_reply_blocks_no_other_and_ends_when_the_model_closes():
    arrived = threading.Event()
    with ThreadPoolExecutor() as pool, ScriptedModel() as model:
        model.on("wait", lambda _: arrived.set() or hold())
        model.on("quick", say("here"))
        held = pool.submit(post, model, user("wait"))
        assert arrived.wait(60)
        assert said(post(model, user("quick"))) == "here"
        assert not held.done()
    assert held.result().status_code == 503
