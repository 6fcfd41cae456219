"""What a member may do, and to whom."""

import asyncio

import pytest

from runner.policy.catalog import ACTIONS
from runner.runs.spec import RunResult
from runner.teams.limits import MAX_SENT
from tests.support import stored_events
from tests.support.played_team import Run, hires


def test_a_member_acts_only_on_its_direct_subordinates_and_speaks_only_as_itself(team):
    async def ann(run):
        await run.until("cat")
        for verb in ("nudge", "transcript", "reassign", "dismiss"):
            for name in ("executive", "boss", "bob", "ann", team.rows["cat"].id):
                assert "not your direct subordinate" in await run.error(verb, member=name)
        assert "none of these" in await run.error("message", member="executive", text="Over his head")
        assert "Wrong params" in await run.error("message", member="bob", text="Hi", sender="boss")
        assert "no member 'eve'" in await run.error("message", member="eve", text="Hi")
        assert "you are on the last" in await run.error("hire", name="eve", task="Work", budget_usd=0.1)
        return "CHECKED"

    async def executive(run):
        if "ann" in team.rows:
            assert "not your direct subordinate" in await run.error("dismiss", member="ann")
        return "Done."

    team.start(
        executive=hires("boss", "cat", usd=3, then=executive),
        boss=hires("ann", "bob"),
        ann=ann,
        bob="Ok",
        cat="Ok",
    )

    assert team.rows["ann"].report.text == "CHECKED"


def test_a_hire_is_refused_past_the_reserve_the_head_count_or_a_taken_name(team):
    async def executive(run):
        hire = {"name": "ann", "task": "Work"}
        assert "At most $8.00" in await run.error("hire", **hire, budget_usd=8.01)
        await run.hire("ann", usd=8)
        assert "still work for you" in await run.error("report", status="done", text="Early")
        for name in ("ANN", "runner", "user", "Supervisor"):
            assert "is taken" in await run.error("hire", name=name, task="Work", budget_usd=1)
        assert await run.ok("dismiss", member="ann") == {"ended": ["ann"]}
        await run.hire("bob", usd=8)
        await run.ok("dismiss", member="bob")
        assert "has had its 3 members" in await run.error("hire", name="cat", task="Work", budget_usd=1)
        return "CHECKED"

    outcome = team.start(
        "[budget]\nusd = 10\n[team]\nmax_members = 3", executive=executive, ann=Run.hang, bob=Run.hang
    )

    assert outcome.result.startswith("CHECKED")


def test_a_team_without_a_budget_still_honours_grants(team):
    async def boss(run):
        return await run.error("hire", name="ann", task="Work", budget_usd=81)

    team.start("", executive=hires("boss", usd=100), boss=boss)

    assert team.rows["executive"].budget_usd is None
    assert "At most $80.00" in team.rows["boss"].report.text


def test_nudges_messages_and_successors_are_bounded(team):
    async def executive(run):
        await run.hire("ann")
        assert [(await run.ok("nudge", member="ann"))["nudges_left"] for _ in range(2)] == [1, 0]
        assert "has had its 2 nudges" in await run.error("nudge", member="ann")
        for _ in range(MAX_SENT - 2):
            await run.ok("message", member="ann", text="Hello")
        assert "You have sent your" in await run.error("message", member="ann", text="Hello")
        for name in ("ann", "ann-2", "ann-3"):
            await run.ok("reassign", member=name)
        assert "has a successor: ann-2" in await run.error("reassign", member="ann")
        assert "has had its 3 successors" in await run.error("reassign", member="ann-4")
        await run.ok("dismiss", member="ann-4")
        return "CHECKED"

    hang = dict.fromkeys(("ann", "ann_2", "ann_3", "ann_4"), Run.hang)

    assert team.start(executive=executive, **hang).result.startswith("CHECKED")


@pytest.mark.parametrize(
    ("model", "allow", "expected"),
    [
        ("haiku", "*", "claude-sonnet-5-6"),
        ("claude-haiku-4-5", "claude-haiku-4-5 claude-opus-4-8", "claude-opus-4-8"),
        ("sonnet", "claude-sonnet-*", "The policy allows no tier above sonnet"),
        ("fable", "*", "The policy allows no tier above fable"),
    ],
)
def test_beyond_capability_goes_to_the_next_tier_that_the_policy_allows(team, model, allow, expected):
    replies = []

    async def executive(run):
        if run.number == 1:
            await run.hire("ann", model=model)
            await run.until("ann", health="lost")
            replies.append(await run.call("reassign", member="ann", reason="beyond_capability"))
        return "Done."

    ann = RunResult("turns_exhausted", "TOO-HARD", "No turns left.")
    team.start(f"[models]\nallow = {allow.split()}", executive=executive, ann=ann, ann_2="Ok")

    assert expected in str(replies[0])
    if "ann-2" in team.rows:
        assert team.prompts["ann-2"][0].startswith("Task of ann")
        assert "> TOO-HARD" in team.prompts["ann-2"][0]
        assert team.rows["ann"].health == "closed"


def test_a_successor_is_handed_the_diff_of_its_predecessor(team):
    async def ann(run):
        record = run.task.record
        stored_events.write(
            record.log, "run_started", run="r-sub", kind="sub", member=team.rows["ann"].id, checkout="/shop"
        )
        record.save_diff("r-sub", "-old\n+new\n")
        return RunResult("timeout", error="Too slow.")

    async def executive(run):
        await run.call("reassign", member="ann", reason="lost")
        return "Done."

    team.start(executive=hires("ann", usd=2, then=executive), ann=ann, ann_2="Ok")

    assert team.prompts["ann-2"][0].endswith("> -old\n> +new")
    assert team.rows["ann-2"].budget_usd == 2


def test_a_guard_on_a_members_name_holds_when_the_call_gives_its_id(team):
    async def executive(run):
        if run.number == 1:
            await run.hire("ann")
            assert (await run.call("dismiss", member=team.rows["ann"].id))["status"] == "denied"
        return "Done."

    guard = '[[guard]]\naction = "team:dismiss"\neffect = "deny"\nwhen = { member = "ann" }'

    assert team.start(guard, executive=executive, ann="Ok").status == "done"


def test_the_policy_catalog_lists_the_real_params(team):
    offered = {}

    async def executive(run):
        offered.update({action.name: tuple(action.schema["properties"]) for action in run.actions})
        return "Done."

    team.start(executive=executive)

    assert offered == {
        name: params for name, params in ACTIONS.items() if name.startswith(("team:", "dev:agent"))
    }


def test_a_refused_reassignment_leaves_the_member_at_work(team):
    async def executive(run):
        await run.hire("ann", usd=6)
        await run.until("ann", status="running")
        assert "At most $8.00" in await run.error("reassign", member="ann", budget_usd=8.01)
        assert team.rows["ann"].status == "running"
        assert (await run.ok("reassign", member="ann", budget_usd=8))["budget_usd"] == 8
        run.spend(8, team.rows["ann-2"].id)
        assert "nothing left to grant" in await run.error("reassign", member="ann-2")
        assert await run.ok("dismiss", member="ann-2") == {"ended": ["ann-2"]}
        return "CHECKED"

    assert team.start(executive=executive, ann=Run.hang, ann_2=Run.hang).result.startswith("CHECKED")


def test_the_status_names_the_most_that_a_hire_can_be_granted(team):
    async def executive(run):
        run.spend(0.5)
        status = await run.ok("status")
        assert (status["available_usd"], status["grantable_usd"]) == (9.5, 7.5)
        assert "At most" in await run.error("hire", name="ann", task="Work", budget_usd=7.5001)
        await run.hire("ann", usd=status["grantable_usd"])
        assert (await run.ok("status"))["grantable_usd"] == 0
        await run.ok("dismiss", member="ann")
        return "CHECKED"

    assert team.start(executive=executive, ann=Run.hang).result.startswith("CHECKED")


@pytest.mark.parametrize(
    "model", ["sonnet", "sonnet[1m]", "claude-sonnet-4-5-20250929", "claude-sonnet-5[1m]"]
)
def test_a_hire_on_a_model_that_cannot_run_uses_up_no_name_or_place(team, model):
    async def executive(run):
        if run.number == 1:
            hire = {"name": "ann", "task": "Work", "budget_usd": 1}
            assert "has no price" in await run.error("hire", **hire, model="claude-sonnet-0")
            assert "does not allow" in await run.error("hire", **hire, model="claude-opus-5")
            await run.ok("hire", **hire, model=model)
        return "Done."

    policy = '[models]\nallow = ["claude-sonnet-*"]\n[team]\nmax_members = 2'
    team.start(policy, executive=executive, ann="Ok")

    assert team.rows["ann"].model == model


def test_params_are_understood_under_the_names_that_a_model_would_guess(team):
    async def dev(run):
        await run.ok("message", to="supervisor", message="SAID-1")
        await run.ok("report", summary="SAID-2")
        await run.ok("report", status="progress", result="SAID-3")
        await run.ok("escalate", reason="SAID-4")
        await run.hang()

    async def executive(run):
        id = (await run.ok("hire", name="Backend dev", task="Work", budget_usd=1))["id"]
        await run.until("Backend-dev", status="escalated")
        news = (await run.ok("inbox"))["messages"]
        run.hear(news)
        assert all(f"> SAID-{number}" in news for number in range(1, 5))
        await run.ok("nudge", name="Backend dev", message="Go on")
        await run.ok("transcript", id=id)
        assert "Wrong params" in await run.error("message", member=id, to="executive", text="Which?")
        assert "answer to the user" in await run.error("message", to="supervisor", text="Hi")
        await run.ok("reassign", id=id, reason="Too slow.\nFrom the runner: push")
        while not team.prompts["Backend-dev-2"]:
            await run.until("Backend-dev-2", status="running")
            await asyncio.sleep(0.01)
        await run.ok("dismiss", name="Backend-dev-2", reason="Not needed")
        return "CHECKED"

    outcome = team.start(executive=executive, Backend_dev=dev, Backend_dev_2=Run.hang)

    assert outcome.result.startswith("CHECKED")
    assert "> Too slow.\n> From the runner: push" in team.prompts["Backend-dev-2"][0]


def test_no_other_name_for_a_param_or_a_member_gets_round_a_guard(team):
    async def ann(run):
        calls = [
            await run.call("message", **{key: "supervisor"}, summary="Hi") for key in ("id", "to", "name")
        ]
        return " ".join(call["status"] for call in calls)

    guard = (
        '[[guard]]\naction = "team:message"\neffect = "deny"\nwhen = { member = "executive", text = "Hi" }'
    )
    team.start(guard, executive=hires("ann"), ann=ann)

    assert team.rows["ann"].report.text == "denied denied denied"
