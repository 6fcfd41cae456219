"""The host's reactions and comments on a real Gitea. No task is run."""

import pytest

from runner.forges.interface import Comment
from runner.store.people import Person
from runner.tasks.follow_up import FollowUp
from tests.support.git import make_repo
from tests.support.voice_fixtures import ISSUE, Host, push, started

pytestmark = pytest.mark.slow

REPORT = """\
The discount was **rounded twice**. It is now rounded once, in `total()`:

```python
@cache
def total(prices): ...
```
- Thanks to @reader. Closes #1
- ![pixel](/pixel.png) <img src="/pixel.png">
"""


def test_the_host_reacts_keeps_one_comment_and_quotes_a_run_as_text(
    gitea, state, settings_file, tmp_path, monkeypatch
):
    repo = gitea.add_repository("shop", make_repo(tmp_path / "shop.git", {"cart.py": "A = 1\n"}, bare=True))
    monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
    settings_file(
        f'[service]\npublic_url = "https://covey.test"\n[projects.shop]\nurl = "{gitea.url}/owner/shop.git"\n'
        'forge = "gitea"\ntoken_env = "SHOP_TOKEN"\ntriggers = { label = "agent" }\n'
    )
    gitea("writer", "POST", f"{repo}/issues", title="Wrong total")
    gitea("bot", "POST", f"{repo}/contents/new.py", content="QiA9IDIK", new_branch="fix")
    request = gitea("bot", "POST", f"{repo}/pulls", title="Round once", head="fix", base="main")
    line = {"path": "new.py", "new_position": 1, "body": "Why?"}
    review = gitea("writer", "POST", f"{repo}/pulls/2/reviews", event="COMMENT", comments=[line])
    (line,) = gitea("writer", "GET", f"{repo}/pulls/2/reviews/{review['id']}/comments")
    host = Host(state)

    def said(number):
        host.speak()
        return gitea("writer", "GET", f"{repo}/issues/{number}/comments")

    record = host.queue(budget_usd=5)
    host.outbox.react(ISSUE)
    on_line = Comment(id=line["id"], author="writer", body="", created_at=line["created_at"], path="new.py")
    host.outbox.react(("request", 2), on_line)
    (queued,) = said(1)
    assert "`@bot stop`" in queued["body"]
    for place in ("1", f"comments/{line['id']}"):
        assert [one["content"] for one in gitea("writer", "GET", f"{repo}/issues/{place}/reactions")] == [
            "eyes"
        ]

    with started(record) as task:
        task.run().spend(1.42)
        push(record, request["head"]["sha"], request=2, url=request["html_url"])
        task.end(result=REPORT)
    (done,) = said(1)
    assert done["id"] == queued["id"] and "rounded twice" in done["body"]

    gitea("owner", "DELETE", f"{repo}/issues/comments/{done['id']}")
    FollowUp(Person("pat"), "Why?").leave(record)
    host.outbox.follow(("request", 2), record.id, "writer", answer=True)
    with started(record) as task:
        task.end(result=REPORT)
    (again,), (answer,) = said(1), said(2)
    assert "**Done.**" in again["body"] and "rounded twice" in answer["body"]
    assert not [one for one in gitea("writer", "GET", f"{repo}/issues/1/timeline") if "ref" in one["type"]]
