"""A task keeps to its scope, and asks before it shows one project in a more visible one."""

import pytest

from runner.actions.create_task import CREATE_TASK
from runner.actions.dispatch import Dispatcher
from runner.actions.forge import forge_actions
from runner.actions.git import git_actions
from runner.app import App
from runner.audit.question import Question
from runner.audit.report import audit
from runner.base.errors import UsageError
from runner.config.load import load_settings
from runner.forges.visibility import exposure, visibility_of
from runner.permission.call import Caller
from runner.policy.guards import ActionCall
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from runner.tasks.lifecycle import Driver
from tests.support.forge_agent import settings_with
from tests.support.forge_server import TOKEN, Reply


class Install:
    """The public project `site` and the private project `vault`."""

    def __init__(self, site, vault, tmp_path):
        self.site, self.vault, self.tmp_path = site, vault, tmp_path
        site.visibility = "public"
        for server in site, vault:
            server.add("An issue")
        self.configure()

    def configure(self, more=None, **site):
        def project(server):
            return {"url": server.clone_url, "forge": server.name, "token_env": "SHOP_TOKEN"}

        projects = {"site": project(self.site) | site, "vault": project(self.vault)}
        self.settings = settings_with(self.tmp_path, projects=projects, **more or {})

    def task(self, id=None, **request):
        store = TaskStore(self.settings.state)
        record = store.open(id) if id else store.enqueue(TaskRequest("run", "Work", **request))
        caller = Caller(Driver(self.settings, App(self.settings).backend).context_of(record), None)
        dispatcher = Dispatcher(caller, [*forge_actions(caller.projects), *git_actions(), CREATE_TASK])

        async def call(name, **params):
            return await dispatcher.call(name if ":" in name else f"{self.site.name}:{name}", params)

        call.context = caller.task
        return call


@pytest.fixture
def install(forge, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setattr("runner.forges.session.FIRST_PAUSE", 0)
    with type(forge)("team/vault").serving() as vault:
        yield Install(forge, vault, tmp_path)


async def test_a_task_from_a_trigger_and_what_it_queues_have_its_projects_and_servers_alone(install):
    install.configure({"mcp": {"tickets": {"command": "true"}, "wiki": {"command": "true"}}})
    first = install.task(projects=("site",), servers=("wiki",))
    queued = install.task((await first("covey:create_task", task="Read the vault"))["data"]["task"])
    of_an_earlier_release = install.task(topic="site#1", servers=("wiki",))

    for task in first, queued, of_an_earlier_release:
        assert task.context.servers == ["wiki"]
        assert (await task("read_issue", project="site", number=1))["status"] == "ok"
        for name, params in (("read_issue", {"number": 1}), ("list_issues", {}), ("git:checkout", {})):
            assert "not one of your projects" in (await task(name, project="vault", **params))["error"]
    assert not install.vault.calls and install.task().context.servers == ["tickets", "wiki"]


async def test_a_write_after_a_read_of_a_less_visible_project_needs_approval_also_in_a_queued_task(install):
    task, comment = install.task(), {"project": "site", "number": 1}
    assert (await task("comment", **comment, body="Before"))["status"] == "ok"
    await task("read_issue", project="site", number=1)
    assert (await task("comment", project="vault", number=1, body="Inwards"))["status"] == "ok"

    await task("read_issue", project="vault", number=1)
    queued = install.task((await task("covey:create_task", task="Post this"))["data"]["task"])
    request = {"project": "site", "source_branch": "fix", "title": "Secret"}
    assert (await task(f"create_{install.site.noun}", **request))["status"] == "pending_approval"
    assert (await queued("comment", **comment, body="Secret"))["status"] == "pending_approval"
    held = await task("comment", **comment, body="Secret")
    assert len(install.site.posts) == 1

    _, approval = App(install.settings).decide(held["approval_id"], Person("ann"), approved=True)
    assert "has read vault (visibility private), and writes to site (visibility public)" in approval.reason
    assert (await task("comment", **comment, body="Secret"))["status"] == "ok"


async def test_an_unknown_visibility_fails_closed_and_never_holds_work_on_one_project(install):
    install.site.fail("GET", "(shop|%2Fshop)$", Reply(403), times=99)
    assert visibility_of(install.settings, install.settings.project("site")) == "unknown"

    assert exposure(install.settings, ["site"], "site") is None
    assert "visibility unknown" in exposure(install.settings, ["vault"], "site")
    install.vault.visibility = "internal"
    assert "visibility unknown" in exposure(install.settings, ["site"], "vault")
    install.configure(visibility="internal")
    assert exposure(install.settings, ["site", "vault"], "vault") is None


def test_public_on_a_companys_own_server_is_not_public_elsewhere(install):
    install.vault.visibility = "public"
    assert exposure(install.settings, ["vault"], "site") is None
    install.configure(url="https://forge.example/team/site.git", visibility="public")
    assert "visibility internal" in exposure(install.settings, ["vault"], "site")


def test_the_audit_and_explain_say_what_triggers_and_heartbeats_reach_and_spend(install):
    beats = {"agents": {"default": {"heartbeats": [{"cron": "0 2 * * *", "task": "Work", "budget_usd": 3}]}}}

    def report(**triggers):
        install.configure(beats, triggers={"label": "agent", **triggers})
        return audit(install.settings, App(install.settings).backend)

    def explained(action, project):
        return Question(install.settings, None, None, project).explain("outer", ActionCall(action, {})).reason

    (wide,), (alone,) = report(projects=["vault"], budget_usd=2)["triggers"], report()["triggers"]
    (beat,) = report()["heartbeats"]
    facts = [(one["projects"], one["budget_usd"], one["daily_usd"]) for one in (alone, wide, beat)]
    assert facts == [(["site"], 10, 100), (["site", "vault"], 2, 100), (["site", "vault"], 3, 100)]
    assert (
        not alone["findings"] and "has project vault" in wide["findings"][0]["message"] and beat["findings"]
    )
    assert "triggers of site cannot" in explained("git:checkout", "vault")
    assert "less visible" in explained("git:commit", "site")


@pytest.mark.parametrize("key", ['projects = ["valt"]', 'mcp = ["tickets"]', "budget_usd = 0"])
def test_a_trigger_that_names_what_its_agent_lacks_is_refused(settings_file, key):
    settings_file(f'[projects.a]\nurl = "https://a.test/a/a"\nforge = "gitea"\ntriggers = {{ {key} }}\n')
    with pytest.raises(UsageError, match=f"triggers.{key.split()[0]}"):
        load_settings()
