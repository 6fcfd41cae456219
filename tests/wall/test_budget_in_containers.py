"""With real containers and the real Claude Code: spending is measured on the host and capped."""

from dataclasses import replace

import pytest

from runner.demo.scripted_api import bash, call, hold, say
from runner.providers.credential import PLACEHOLDER
from tests.support.covey_fixtures import API_KEY, wait_for
from tests.support.git import make_repo
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate, outcomes


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"README.md": "Hello\n"})


def reported_cost(covey, task):
    return [line for line in covey.recording(task) if line.get("type") == "result"][-1]["total_cost_usd"]


@pytest.mark.parametrize(("words", "lines"), [(3200, 200), (200, 2400)], ids=["writing", "reading"])
@pytest.mark.more
def test_an_ordinary_run_uses_most_of_its_cap_and_ends_budget_exhausted_with_its_lists(
    covey, model, repo, words, lines
):
    def work(request):
        return say("word " * words) + bash(f"echo {request.turn} >> notes.txt; seq 1000 {1000 + lines}")

    model.on("Keep going", work)
    result = covey.json("code", repo, "Keep going", "--budget", 2, "--max-turns", 200)
    assert (result["status"], result["changed_files"]) == ("budget_exhausted", ["notes.txt"])
    assert 1.6 <= result["cost_usd"] <= 2, (result["cost_usd"], result["turns"])
    assert "$2.00 budget of the task" in result["error"]
    assert len(covey.events(result["task"], "model_refused")) == 1, "Claude Code did not stop at once"
    assert result["cost_usd"] == pytest.approx(reported_cost(covey, result["task"]), abs=1e-4)


def test_our_cost_equals_claude_codes_over_models_cache_kinds_and_surcharges(covey, model, repo):
    cached = {
        "input_tokens": 321,
        "output_tokens": 987,
        "cache_read_input_tokens": 110_000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
    }
    names = ("sonnet", "haiku", "fable")
    helpers = [
        call("Agent", description="Help", prompt="Assist", model=name).using(**cached) for name in names
    ]
    surcharges = {"speed": "fast", "inference_geo": "us", "server_tool_use": {"web_search_requests": 2}}
    model.on("Delegate", *helpers, say("Done.").using(**cached, **surcharges))
    model.on("Assist", say("Helped.").using(**cached))
    result = covey.json("code", repo, "Delegate")
    booked = covey.events(result["task"], "spend_settled")
    assert (result["status"], len({line["model"] for line in booked})) == ("done", 4)
    assert sum(line["usd"] for line in booked) == pytest.approx(
        reported_cost(covey, result["task"]), abs=1e-8
    )
    assert result["cost_usd"] == pytest.approx(sum(line["usd"] for line in booked), abs=1e-4)


@pytest.mark.more
def test_the_outer_run_commits_and_reports_after_a_sub_run_has_used_the_rest(covey, model, shop):
    model.on("Never end", lambda request: say("word " * 3200) + bash(f"echo {request.turn} >> notes.txt"))
    model.on(
        "Have it done", CHECK_OUT, delegate("Never end"), commit_lists("fix"), say("Pushed what there is.")
    )

    result = covey.json("run", "Have it done", "--budget", 1)
    _, sub_run, pushed = (outcome["data"] for outcome in outcomes(model, "Have it done"))
    assert (sub_run["status"], pushed["branch"]) == ("budget_exhausted", "fix")
    assert "for the outer run to commit and report" in sub_run["error"]
    assert (result["status"], result["result"]) == ("done", "Pushed what there is.") and result[
        "cost_usd"
    ] <= 1


def test_an_answer_that_the_budget_cut_short_is_not_done(covey, model, repo):
    def endless(request):
        reply = say("The cause is").using(input_tokens=10_000, output_tokens=request.body["max_tokens"])
        return replace(reply, stop_reason="max_tokens")

    model.on("Explain", endless)
    result = covey.json("code", repo, "Explain", "--budget", 0.3, "--model", "claude-sonnet-4-5")
    assert (result["status"], result["cost_usd"] <= 0.3) == ("budget_exhausted", True)
    sent = model.requests[0].body
    assert 1024 <= sent["thinking"]["budget_tokens"] < sent["max_tokens"] < 32_000


def test_a_runner_killed_in_mid_request_pays_what_it_can_have_cost(covey, model, repo):
    model.on("Wait", hold())
    runner = covey.start("code", repo, "Wait", "--budget", 1)
    wait_for(lambda: model.requests)
    runner.kill()
    runner.wait()
    (task,) = covey.json("ls")
    assert task["status"] == "lost" and 0.05 < task["cost_usd"] == task["estimated_usd"] <= 1


@pytest.mark.parametrize(
    ("variable", "header", "value"),
    [
        ("ANTHROPIC_API_KEY", "x-api-key", API_KEY),
        ("ANTHROPIC_AUTH_TOKEN", "authorization", f"Bearer {API_KEY}"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "authorization", f"Bearer {API_KEY}"),
    ],
    ids=["api key", "auth token", "oauth token"],
)
def test_each_kind_of_credential_works_and_stays_on_the_host(
    covey, model, repo, monkeypatch, variable, header, value
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(variable, API_KEY)
    model.on("Look", bash("cat /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u"), say("Looked."))
    result = covey.json("code", repo, "Look")
    last = model.requests[-1]
    assert (result["status"], last.headers[header]) == ("done", value)
    assert PLACEHOLDER not in str(last.headers)
    assert ("oauth-2025" in last.headers["anthropic-beta"]) == ("OAUTH" in variable)
    assert f"{variable}={PLACEHOLDER}" in last.last_result
    assert API_KEY not in last.text


def test_claude_codes_own_tools_pass_the_screening_and_its_web_search_is_withheld(covey, model, tmp_path):
    pixel = bytes.fromhex(
        "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
        "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
    )
    repo = make_repo(tmp_path / "repo", {"dot.png": pixel})
    model.on(
        "Try tools",
        bash("realpath dot.png"),
        lambda request: call("Read", file_path=request.last_result.strip()),
        call("ToolSearch", query="select:WebFetch"),
        call("WebSearch", query="anything"),
        say("Tried."),
    )
    result = covey.json("code", repo, "Try tools")
    last = model.requests[-1]
    assert result["status"] == "done"
    assert {"image/png", "tool_reference"} <= set(last.text.splitlines())
    assert "No such tool" in last.last_result
    assert not any("web_search" in request.tool_names for request in model.requests)
