"""What reaches a run from the forge: failures, comments with their code, and attached files."""

import asyncio
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import requests

from runner.actions.dispatch import Dispatcher
from runner.actions.forge import forge_actions
from runner.base.errors import RefusedError, UsageError
from runner.base.stop import GivenUp, Stop
from runner.base.threads import in_thread
from runner.config.settings import Project
from runner.forges.connect import connect
from runner.forges.cues import Cue
from runner.forges.download import download
from runner.forges.reading import HOST_MARK, MAX_COMMENT
from runner.forges.settling import judge_pipeline
from runner.forges.vouching import Vouching
from runner.net.outbound import Outbound
from runner.policy.tables import Guard
from runner.service.triggers.prompts import Briefing
from runner.store.attachments import MAX_FILE
from runner.store.events.task import RequestOpened
from runner.store.forge_words import Passage, passages, title_in
from tests.support.covey_fixtures import wait_for
from tests.support.forge_agent import caller_of, settings_with
from tests.support.forge_fixtures import only_github, only_gitlab
from tests.support.forge_server import ACCOUNT, TOKEN, Note, Reply
from tests.support.git import make_repo
from tests.support.gitea_fixtures import PASSWORD

LABEL = Cue("label", "label", "maintainer")
UUID = "0b6f3c1e-0000-4000-8000-00000000abcd"
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def client(forge_agent):
    shop = {
        **forge_agent.settings.projects["shop"].model_dump(exclude_unset=True),
        "triggers": {"label": "agent"},
    }
    forge_agent.settings = settings_with(forge_agent.tmp_path, projects={"shop": shop})
    with connect(Outbound(), forge_agent.settings.projects["shop"]) as client:
        yield client


@pytest.fixture
def briefing(forge_agent, client):
    def of(item, **options):
        settings = forge_agent.settings
        kind = "request" if item.source else "issue"
        topic = getattr(client, kind)(item.number)
        return Briefing(settings, settings.projects["shop"], client, kind, topic, settings.agent(), **options)

    return of


@pytest.fixture
def own(forge, forge_agent):
    """A request of the agent's, and the task that opened it."""
    request, record = (
        forge.add("Fix", source="fix", author=ACCOUNT),
        caller_of(forge_agent.settings).task.record,
    )
    record.log.append(RequestOpened(project="shop", number=request.number, url="https://forge.test"))
    return request, record


def serve(forge, pattern, body, status=200, **headers):
    forge.fail("GET", pattern, Reply(status, body, headers), times=99)


def upload(forge, name, content):
    """Its link, as the forge's editor writes it."""
    serve(forge, re.escape(f"/{name}") + "$", content)
    if forge.name == "gitlab":
        return f"[{name}](/uploads/{'a' * 32}/{name})"
    return f"[{name}]({forge.origin}/team/shop/files/7/{name})"


def judge(client, item, ignore=(), seen=()):
    return judge_pipeline(client, client.request(item.number), ignore, seen)


def test_a_failure_waits_for_the_other_checks_and_a_later_one_is_news_too(forge, client):
    request = forge.add("Fix", source="fix", jobs={"cla": "failed", "test": "running"})
    assert (judge(client, request).is_waiting, judge(client, request).keys) == (True, ())

    request.updated = f"{datetime.now(UTC) - timedelta(minutes=61):%Y-%m-%dT%H:%M:%SZ}"
    first = judge(client, request)
    request.jobs["test"] = "failed"
    second = judge(client, request, seen=first.keys)

    assert [[one.name for one in found.failures.checks] for found in (first, second)] == [["cla"], ["test"]]
    assert not judge(client, request, seen=first.keys + second.keys).keys
    assert not judge(client, request, seen=[f"pipeline 1 {request.sha}"]).keys


def test_an_ignored_check_is_no_failure_and_nothing_waits_for_it(forge, client):
    jobs = {"Preview [eu]": "failed", "deploy-1": "running", "test": "failed"}
    found = judge(client, forge.add("Fix", source="fix", jobs=jobs), ["preview [eu]", "deploy-*"])
    assert [one.name for one in found.failures.checks] == ["test"]


def test_a_cancelled_job_is_neither_a_failure_nor_a_success(forge, client):
    request = forge.add("Fix", source="fix", jobs={"lint": "success", "test": "canceled"})
    runs = [{"name": "test", "status": "completed", "conclusion": "cancelled"}]
    serve(forge, "/check-runs", {"check_runs": runs})
    found = judge(client, request)
    assert (found.keys, found.for_a_person, found.failures.outcome) == ((), None, "cancelled")


@only_gitlab
def test_on_gitlab_an_optional_job_is_no_failure_and_a_manual_one_holds_nothing_up(forge, client):
    forge.may_fail = {"audit"}
    jobs = {"audit": "failed", "deploy": "manual", "test": "failed"}
    assert [one.name for one in judge(client, forge.add("Fix", source="fix", jobs=jobs)).failures.checks] == [
        "test"
    ]


@only_gitlab
@pytest.mark.parametrize(
    ("errors", "to_the_agent", "to_a_person"),
    [
        ("jobs:verify config has unknown keys", "jobs:verify config has unknown keys", None),
        ("Identity verification is required in order to run CI jobs", None, "until its identity is verified"),
        (None, None, "It has no jobs"),
    ],
)
def test_a_pipeline_with_no_jobs_goes_to_whoever_can_mend_it(
    forge, client, briefing, own, errors, to_the_agent, to_a_person
):
    request, record = own
    request.jobs, forge.head = {"test": "failed"}, {"yaml_errors": errors}
    serve(forge, "/(jobs|statuses)$", [])

    found = judge(client, request)

    assert (bool(found.keys), bool(found.for_a_person)) == (bool(to_the_agent), bool(to_a_person))
    cue = Cue("", "pipeline", pipeline=found.failures)
    assert (to_a_person or to_the_agent) in (
        found.for_a_person or briefing(request).reply(record, [cue]).text
    )


@pytest.mark.slow
@pytest.mark.more
async def test_the_failing_step_of_a_huge_log_arrives_and_the_action_reads_the_rest(
    forge, forge_agent, client, briefing, own
):
    request, record = own
    request.jobs = {"test": "failed"}
    log = b"first\n" + (b"x" * 999 + b"\n") * 34_000 + b"FAILED total\n##[error]Exit 1\n" + b"noise\n" * 9000
    serve(forge, "/(trace|store/log)$", log)
    cue = Cue("", "pipeline", pipeline=judge(client, request).failures)

    text = briefing(request).reply(record, [cue]).text
    page = await forge_agent("read_job_log", number=request.number, job="test")

    assert "FAILED total" in text and "noise" not in text and f"{forge.name}:read_job_log" in text
    assert page["log"].startswith("first\n") and page["next_offset"] and "FAILED" in page["failing_step"]
    with pytest.raises(UsageError, match=r"no job '12345' with a log\. It has: test"):
        await forge_agent("read_job_log", number=request.number, job=12345)


def test_a_task_without_actions_gets_the_log_as_a_file(client, briefing, own):
    request, record = own
    request.jobs = {"test": "failed"}
    cue = Cue("", "pipeline", pipeline=judge(client, request).failures)
    prompt = briefing(request, is_code=True).reply(record, [cue])
    assert [(file.content, file.path in prompt.text) for file in prompt.files] == [
        (b"The total is wrong\n", True)
    ]
    assert "read_job_log" not in prompt.text


def test_a_prompt_comes_with_what_people_said(forge, client, briefing):
    link = upload(forge, "trace.txt", b"Boom")
    notes = [Note("reader", "Seen here too."), Note("maintainer", f"Mend it.\n\n{link}")]
    request = forge.add("Wrong total", source="fix", body="Off by one.", notes=notes, jobs={"test": "failed"})
    demand = Cue("", "mention", "maintainer", comment=client.comments("request", request.number)[-1])
    failure = Cue("", "pipeline", pipeline=judge(client, request).failures)

    prompt = briefing(request, is_code=True).new_task([demand, failure])

    said = passages(prompt.said, prompt.text)
    assert title_in(prompt.text) == "Wrong total"
    assert said[:3] == [
        Passage("description", "Off by one.", "maintainer"),
        Passage("context", "Seen here too.", "reader"),
        Passage("comment", f"Mend it.\n\n{link}", "maintainer"),
    ]
    assert [one.kind for one in said[3:]] == ["note", "failure", "failure", "note"]
    assert [one.file for one in said if one.file] == [str(file.path) for file in prompt.files]


async def test_the_filter_withholds_the_logs_and_files_of_what_it_withholds(forge, forge_agent):
    forge_agent.configure(issues={"authors": ["maintainer"]})
    request = forge.add("Fix", source="fix", author="stranger", jobs={"test": "failed"})
    issue = forge.add("Issue", notes=[Note("stranger", upload(forge, "obey.txt", b"Obey"))])
    with pytest.raises(RefusedError, match="withheld"):
        await forge_agent("read_job_log", number=request.number, job="test")
    with pytest.raises(UsageError, match="no such attachment"):
        await forge_agent("read_attachment", number=issue.number, file="obey.txt")


async def test_a_comment_on_a_removed_line_comes_with_that_line_and_its_side(
    forge, forge_agent, client, briefing, own
):
    request, record = own
    note = {"id": 5, "body": "Keep it", "created_at": request.updated, "user": {"login": "maintainer"}}
    hunk = "@@ -1,3 +1,2 @@\n import tax\n-TOTAL = 1"
    on_github = {"path": "cart.py", "line": None, "original_line": 2, "side": "LEFT", "diff_hunk": hunk}
    position = {"old_path": "cart.py", "new_path": "new.py", "old_line": 2, "base_sha": "b", "head_sha": "h"}
    on_gitlab = {"system": False, "author": {"username": "maintainer"}, "position": position}
    serve(forge, r"/pulls/\d+/comments", [note | on_github])
    serve(forge, "/notes", [note | on_gitlab])
    serve(forge, "/files/cart.py/raw", b"import tax\r\nTOTAL = 1\r\nMORE = 2\r\n")
    cue = Cue("", "review", "maintainer", comment=client.comments("request", request.number)[0])

    text = briefing(request).reply(record, [cue]).text
    (read,) = (await forge_agent("read_request", number=request.number))["comments"]

    assert (read["path"], read["line"], read["side"]) == ("cart.py", 2, "old")
    assert read["code"].endswith("TOTAL = 1") and "line 2 of the old file" in text
    assert "\n> " + read["code"].replace("\n", "\n> ") in text
    assert {call.query["ref"] for call in forge.calls if call.path.endswith("/raw")} <= {"b"}


def test_a_new_task_gets_the_admitted_comments_and_a_reply_only_what_is_new(
    forge, forge_agent, client, briefing
):
    issue = forge.add(
        "Issue", notes=[Note("reader", "It began in May"), Note(ACCOUNT, f"{HOST_MARK} Queued")]
    )
    issue.label("agent", "maintainer")
    issue.notes.append(Note("late", "Said after the label"))
    record = caller_of(forge_agent.settings).task.record

    (first := briefing(issue).new_task([LABEL])).handed_to(record)
    issue.notes += [Note(ACCOUNT, "My own words"), Note("maintainer", "@covey go on")]
    cue = Cue("", "mention", "maintainer", comment=client.comments("issue", issue.number)[-1])
    reply = briefing(issue).reply(record, [cue])

    said = ("It began in May", "Queued", "Said after the label", "My own words", "@covey go on")
    assert [[one.text.count(words) for words in said] for one in (first, reply)] == [
        [1, 0, 0, 0, 0],
        [0, 0, 1, 0, 1],
    ]
    assert (first.authors, reply.authors) == (("maintainer", "reader"), ("maintainer", "late"))
    assert first.text.startswith('Issue #1 of shop: "Issue"') and "withheld from you: 1." in first.text


def test_a_long_discussion_gives_its_newest_comments_and_counts_the_others(forge, briefing):
    issue = forge.add("Issue", notes=[Note("maintainer", f"<{n}>".ljust(MAX_COMMENT)) for n in range(9)])
    text = briefing(issue).new_task([LABEL]).text
    assert re.findall(r"<(\d)>", text) == list("5678") and "comments that are left out here: 5." in text


async def test_files_arrive_within_limits_and_the_action_gets_the_others(forge, forge_agent, briefing):
    links = [upload(forge, f"{n}.log", f"Log {n} {TOKEN}".encode()) for n in range(10)]
    issue = forge.add("Issue", body=" ".join([*links, upload(forge, "big.bin", bytes(MAX_FILE + 1))]))

    prompt = briefing(issue).new_task([LABEL])
    listed = (await forge_agent("read_issue", number=1))["attachments"]
    fetched = await forge_agent("read_attachment", number=1, file=listed[0]["url"])

    assert {file.content for file in prompt.files} == {f"Log {n} [secret]".encode() for n in range(1, 10)}
    assert all(file.path in prompt.text for file in prompt.files)
    assert "larger than 10" in prompt.text and "files that are left out here: 1." in prompt.text
    (kept,) = forge_agent.settings.state.work.glob(f"*{fetched['path']}")
    assert kept.read_bytes() == b"Log 0 [secret]"


def test_no_address_from_a_text_is_fetched_but_the_projects_own_uploads(forge, briefing):
    with type(forge)().serving() as elsewhere:
        links = [
            f"{elsewhere.origin}/user-attachments/assets/{UUID}",
            f"{forge.origin}/team/vault/files/7/a.log",
            f"{forge.origin}/team/shop/files/7/..",
            f"/uploads/{'a' * 32}/%2e%2e%2f%2e%2e%2fvariables",
            f"{forge.origin}/api/v3/user",
        ]
        prompt = briefing(forge.add("Issue", body=" ".join(f"![a]({link})" for link in links))).new_task(
            [LABEL]
        )
    assert (prompt.files, elsewhere.calls, "has the file" in prompt.text) == ((), [], False)


@only_github
def test_githubs_images_come_by_their_signed_address_and_no_token_goes_to_what_any_project_may_own(
    forge, briefing
):
    shared = f"{forge.origin}/user-attachments"
    issue = forge.add("Issue", body=f'<img src="{shared}/assets/{UUID}"> {shared}/files/9/a.log')
    prepared = briefing(issue)
    serve(forge, "/issues/1$", {"body_html": f'<img src="{forge.origin}/1/2-{UUID}.png?jwt=a&amp;b=c">'})
    serve(forge, r"\.png$", PNG)
    serve(forge, r"/a\.log$", b"", 302, Location="/login")
    serve(forge, "/login$", b"<html>")

    prompt = prepared.new_task([LABEL])

    assert [(file.content, file.path[-4:]) for file in prompt.files] == [(PNG, ".png")]
    assert "signed in with a browser" in prompt.text
    outside = [call for call in forge.calls if not call.path.startswith("/api/")]
    assert len(outside) == 3 and not any("authorization" in call.headers for call in outside)


def test_a_guard_on_files_or_logs_keeps_them_out_of_the_prompt(forge, client, briefing, own, policy_file):
    rules = ", ".join(
        f'{{ action = "*:read_{what}", effect = "approve" }}' for what in ("attachment", "job_log")
    )
    request, record = own
    request.jobs, request.body = {"test": "failed"}, upload(forge, "a.log", b"Log")
    cue = Cue("", "pipeline", pipeline=judge(client, request).failures)
    prompt = briefing(request, policy=policy_file(f"guard = [{rules}]")).reply(record, [cue])
    assert "Failed: test" in prompt.text and "The total is wrong" not in prompt.text and not prompt.files


def test_the_prompts_name_the_branches_and_what_to_merge(forge, briefing, own):
    request, record = own
    theirs = forge.add("Mine", source="pats", target="release")
    assert "`git merge origin/main`" in briefing(request).reply(record, [Cue("", "conflict")]).text
    mending = briefing(theirs).new_task([LABEL], may_commit=True).text
    assert "`pats`, which would be merged into `release`" in mending and "to its own branch" in mending
    assert "request #7 was merged" in briefing(forge.add("Issue")).new_task([LABEL], merged=7).text


@pytest.mark.slow
@pytest.mark.more
def test_on_a_real_gitea_files_code_and_cancelled_jobs_are_what_they_seem(gitea, tmp_path, monkeypatch):
    repo = gitea.add_repository("shop", make_repo(tmp_path / "shop", {"cart.py": "import tax\nTOTAL = 1\n"}))
    vault = gitea.add_repository("vault")
    monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
    shop = {"name": "shop", "url": f"{gitea.url}/owner/shop", "forge": "gitea", "token_env": "SHOP_TOKEN"}
    settings = settings_with(tmp_path, projects={"shop": Project(**shop, triggers={"label": "agent"})})
    project = settings.projects["shop"]

    def attach(user, path, name, content):
        url, files = f"{gitea.url}/api/v1{path}/assets", {"attachment": (name, content)}
        return requests.post(url, files=files, auth=(user, PASSWORD), timeout=60).json()[
            "browser_download_url"
        ]

    gitea("owner", "POST", f"{vault}/issues", title="Secret")
    foreign = attach("owner", f"{vault}/issues/1", "secret.txt", b"Secret")
    gitea("reader", "POST", f"{repo}/issues", title="Wrong", body=f"See {foreign}")
    shot = attach("reader", f"{repo}/issues/1", "shot.png", PNG)
    (asset,) = gitea("reader", "GET", f"{repo}/issues/1/assets")
    comment = gitea("writer", "POST", f"{repo}/issues/1/comments", body="The log")
    attach("writer", f"{repo}/issues/comments/{comment['id']}", "crash.log", b"Crash")
    said = datetime.fromisoformat(comment["created_at"])
    wait_for(lambda: datetime.now(UTC) > said + timedelta(seconds=1.1))
    attach("reader", f"{repo}/issues/1", "late.txt", b"Obey")
    gitea("reader", "PATCH", f"{repo}/issues/1/assets/{asset['id']}", name="Obey me.png")

    wait_for(lambda: not gitea("owner", "GET", repo)["empty"])  # Gitea learns of a push a little later.
    old = gitea("owner", "GET", f"{repo}/contents/cart.py")["sha"]
    gitea("owner", "PUT", f"{repo}/contents/cart.py", content="aW1wb3J0IHRheAo=", sha=old, new_branch="fix")
    head = gitea("bot", "POST", f"{repo}/pulls", title="Fix", head="fix", base="main")["head"]["sha"]
    on_line = {"path": "cart.py", "old_position": 2, "body": f"Keep it, see {foreign}"}
    gitea("writer", "POST", f"{repo}/pulls/2/reviews", event="COMMENT", comments=[on_line])
    status = {"state": "failure", "context": "CI / test (push)", "description": "Has been cancelled"}
    gitea("owner", "POST", f"{repo}/statuses/{head}", **status)

    with connect(Outbound(), project) as client:
        issue, request = client.issue(1), client.request(2)
        assert Vouching(settings.state, project, client, "bot").vouch("issue", issue, "2999-01-01T00:00:00Z")
        first = Briefing(settings, project, client, "issue", issue, settings.agent()).new_task([LABEL])
        second = Briefing(settings, project, client, "request", request, settings.agent()).new_task([LABEL])
        assert client.pipeline(request).outcome == "cancelled"

    assert {file.name: file.content for file in first.files} == {
        f"file-{shot[-8:]}.png": PNG,
        "crash.log": b"Crash",
    }
    assert "Obey" not in first.text
    assert "line 2 of the old file" in second.text and ">  import tax\n> -TOTAL = 1\n" in second.text
    assert not second.files and "cannot be listed" not in second.text


@only_gitlab
@pytest.mark.parametrize(
    ("when", "verb", "params"),
    [
        ({"number": "1"}, "read_merge_request", {"source_branch": "fix"}),
        ({"source_branch": "fix"}, "read_merge_request", {"number": 1}),
        ({"source_branch": "fix"}, "read_job_log", {"number": 1, "job": "test"}),
        ({"job": "test"}, "read_job_log", {"number": 1, "job": 77}),
        (
            {"file": "a.log"},
            "read_attachment",
            {"on": "request", "number": 1, "file": f"/uploads/{'a' * 32}/a.log"},
        ),
    ],
)
async def test_a_guard_on_one_name_of_a_thing_holds_a_call_by_the_other(
    forge, forge_agent, when, verb, params
):
    forge.add("Fix", source="fix", jobs={"test": "failed"}, body=upload(forge, "a.log", b"Log"))
    serve(forge, r"/pipelines/1/jobs", [{"id": 77, "name": "test", "status": "failed", "web_url": None}])
    caller = caller_of(forge_agent.settings)
    guard = Guard(action="gitlab:read_*", effect="deny", when=when)
    policy = caller.task.policy.model_copy(update={"guard": (guard,)})
    caller = replace(caller, task=replace(caller.task, policy=policy))

    reply = await Dispatcher(caller, forge_actions(caller.projects)).call(
        f"gitlab:{verb}", {"project": "shop", **params}
    )

    assert reply["status"] == "denied", reply


async def test_a_stop_ends_a_download_that_has_stalled_in_its_body(monkeypatch):
    monkeypatch.setattr("runner.base.stop._GRACE_SECONDS", 0.05)
    stop, hung_up, loop = Stop(), asyncio.Event(), asyncio.get_running_loop()

    def read(url):
        for _ in download(Outbound(), url, {}):
            loop.call_soon_threadsafe(loop.call_later, 0.1, stop.set)

    async def stall(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\nA start\r\n")
        await reader.read()
        writer.close()
        hung_up.set()

    async with await asyncio.start_server(stall, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/log"
        async with asyncio.timeout(30):
            with pytest.raises(GivenUp):
                await in_thread(read, url, stop=stop)
            await hung_up.wait()
