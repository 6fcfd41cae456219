import time

import pytest

from runner.store.events.task import TaskStarted
from runner.timeline.markdown import markdown
from tests.support import stored_events, timelines


def test_the_report_sums_what_was_spent_in_its_time_and_lists_what_waits_of_any_age(
    state, offline_covey, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 3 * 86400)
        timelines.night(state)
        asking = timelines.ended(state, status="blocked", question="Which?")
    with timelines.running(state, agent="night") as task:
        stored_events.write(task.record.log, "checkout_opened", path="/host/only/shop-main", project="shop")
        outer = task.run()
        outer.spend(0.5, "large")
        outer.sub("Mend").spend(0.25, "small")
        task.end()

    day, week = (offline_covey("report", "--json", *since).json for since in ((), ("--since", "7d")))

    assert ([row["task"] for row in day["tasks"]], day["cost_usd"]) == ([task.id], 0.75)
    assert [(row["task"], row["question"]) for row in day["waiting"]] == [(asking.id, "Which?")]
    assert (day["by_agent"], day["by_project"]) == ({"night": 0.75}, {"shop": 0.75})
    assert day["by_model"] == {"large": 0.5, "small": 0.25}
    assert (len(week["tasks"]), list(week["by_day"].values())) == (3, [0.75, 0, 0, 0.75])
    assert "Which?" in (printed := offline_covey("report").out) and "$0.75" in printed
    assert "Write 12h" in offline_covey("report", "--since", "lately").err


def test_the_report_says_that_a_held_task_goes_on_by_itself(state, offline_covey):
    failed = timelines.ended(state, status="failed", error="No such project.")
    with timelines.running(state) as held:
        held.record.log.append(TaskStarted(wake="queued"))
        held.end("failed", cause="forge", error="Git answered 503. Try again later.")

    printed = offline_covey("report").out

    assert f"{held.id} is held, and goes on by itself" in printed and "Git answered 503." in printed
    assert f"{failed.id} is held" not in printed and "Try again" not in printed


def test_markdown_has_lists_tables_and_links():
    html = markdown("- **one**\n\n| a |\n|--:|\n| `b` |\n\n[docs](https://docs.test)")
    assert all(part in html for part in ("<li><strong>one", "<td><code>b", 'title="https://docs.test"'))
    assert "style" not in html


@pytest.mark.parametrize(
    "text",
    [
        "<script>1</script>",
        "![x](https://x.test/a.png)",
        "[x](javascript:alert(1))",
        "[x](/signout)",
        "[x](data:text/html,x)",
        "[unseen]: https://x.test",
    ],
)
def test_markdown_has_no_raw_html_no_image_and_no_link_but_to_the_web(text):
    html = markdown(text)
    assert html and "<script" not in html and "<img" not in html
    assert html.count("href") == html.count('href="https://')
