"""Which branches a push must wait for, without a run."""

import pytest

from runner.base.errors import OutageError, RefusedError, UsageError
from runner.base.stop import Stop
from runner.checkout.publish.branches import look_at
from runner.checkout.publish.plan import plan_commit
from runner.checkout.sources.revision import find_revision
from runner.config.load import load_settings
from runner.forges.visibility import exposure
from runner.shipping.scrutiny import scrutinise
from tests.support.forge_agent import caller_of
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import Reply
from tests.support.git import git, push_files, write_files
from tests.support.git_site import Site, candidate_of


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve())


def found(site, branch, ref=None, halts=None, **request):
    task = caller_of(site.settings, **request).task
    task.halt.stop = halts
    checkout, source = site.checkout("shop", task.record.id, ref=ref), site.source("shop")
    write_files(checkout.path, {task.record.id: "new"})
    candidate = candidate_of(checkout, source, plan_commit(checkout), branch)
    return scrutinise(task, checkout, source, look_at(checkout, source, branch), candidate)


def reasons(*args, **request):
    return " ".join(concern.why for concern in found(*args, **request).concerns)


@pytest.fixture
def on_forge(site, forge, forge_project, settings_file):
    settings_file(forge_project)
    site.settings = load_settings()
    site.state = site.settings.state
    return site


@pytest.mark.slow
def test_a_name_that_the_forge_protects_waits_and_a_rule_for_all_branches_does_not(on_forge, forge):
    forge.fail("GET", "protected_branches", Reply(200, [{"name": "ship/*"}, {"name": "*"}]), times=9)
    forge.fail("GET", "rules/branches/ship", Reply(200, [{"ruleset_id": 1}, {"ruleset_id": 2}]))
    forge.fail("GET", "rules/branches/", Reply(200, [{"ruleset_id": 1}]), times=9)

    assert reasons(on_forge, "ship/it") == "the forge protects the branch ship/it"
    assert reasons(on_forge, "fix") == ""


@pytest.mark.slow
@only_github
@pytest.mark.parametrize(
    ("status", "reason"), [(503, "the forge does not answer whether fix is protected"), (403, "")]
)
def test_a_forge_that_is_down_holds_a_push_and_one_that_hides_its_rules_does_not(
    on_forge, forge, status, reason
):
    forge.fail("GET", "rules/branches/", Reply(status, {}), times=99)

    assert reasons(on_forge, "fix") == reason


@pytest.mark.slow
@only_github
def test_under_the_service_a_push_waits_for_the_forge_and_asks_nobody(on_forge, forge):
    forge.down.add("api")

    with pytest.raises(OutageError):
        found(on_forge, "fix", halts=Stop())


@pytest.mark.slow
@only_github
def test_another_tasks_branch_is_free_for_a_task_about_its_request(on_forge, forge):
    write_files((first := on_forge.checkout("shop")).path, {"first": "x"})
    on_forge.commit(first, "fix")
    number = forge.add("Fix", source="fix", target="main").number

    assert reasons(on_forge, "fix", topic=f"shop!{number}") == ""
    assert reasons(on_forge, "fix", topic=f"shop!{number + 1}") == "the branch fix is another task's"


def test_a_living_branch_is_outdated_only_where_the_default_branch_has_moved_on(site):
    remote = site.repo({".gitlab-ci.yml": "a: 1", ".envrc": ""}, "shop.git", bare=True)
    site.configure({"shop": {"url": str(remote)}})
    git(remote, "branch", "develop", "main")
    push_files(remote, {".envrc": "its own"}, "develop")
    assert not found(site, "fix", "develop").links

    push_files(remote, {".gitlab-ci.yml": "a: 2"})

    assert list(found(site, "fix", "develop").links) == [".gitlab-ci.yml"]


def test_no_branch_is_made_or_checked_out_in_the_place_of_a_tag_or_a_commit(site):
    remote = site.repo(bare=True)
    checkout, source = site.checkout(remote), site.source(remote)
    git(remote, "tag", "-am", "One", "one", "main")
    for name in ("one", checkout.baseline[:8], "a" * 40):
        with pytest.raises(RefusedError, match="names a tag or a commit"):
            look_at(checkout, source, name)

    git(remote, "branch", "one", "main")
    assert find_revision(source, "one").is_branch
    push_files(remote, {"a.txt": "theirs"})
    git(remote, "update-ref", "refs/heads/one", "main")

    with pytest.raises(UsageError, match="both a branch and a tag"):
        find_revision(source, "one")
    assert not find_revision(source, "refs/tags/one").is_branch


@pytest.mark.parametrize(
    ("words", "decision"),
    [
        ("--path ./ci/deploy.yml", "approve"),
        ("--param changed_files=ci/deploy.yml", "approve"),
        ("--param branch=demo", "approve"),
        ("--param branch=production", "approve"),
        ("--param branch=main", "deny"),
        ("--path src/a.py --param branch=fix", "allow"),
    ],
)
def test_explain_knows_what_the_projects_files_lead_to(site, settings_file, offline_covey, words, decision):
    remote = site.repo({".gitlab-ci.yml": "include: ci/deploy.yml\na: {only: [demo]}"}, bare=True)
    settings_file(f'[projects.shop]\nurl = "{remote}"')

    asked = f"policy explain git:commit --as outer --project shop --json {words}"

    assert offline_covey(*asked.split()).json["decision"] == decision


@pytest.mark.more
def test_a_real_gitea_tells_an_administrator_which_names_it_protects(gitea, site, monkeypatch):
    repo = gitea.add_repository("shop", site.repo())
    gitea("owner", "POST", f"{repo}/branch_protections", rule_name="ship/*")
    site.configure({"shop": {"url": f"{gitea.url}/owner/shop.git", "forge": "gitea", "token_env": "T"}})
    monkeypatch.setenv("T", gitea.tokens["bot"])
    assert reasons(site, "fix") == ""

    gitea("owner", "PUT", f"{repo}/collaborators/bot", permission="admin")

    assert (reasons(site, "ship/it"), reasons(site, "fix")) == ("the forge protects the branch ship/it", "")


@only_github
def test_an_outage_makes_a_visibility_unknown_unless_the_task_waits_it_out(on_forge, forge):
    forge.down.add("api")

    assert "visibility unknown" in exposure(on_forge.settings, ["other"], "shop")
    with pytest.raises(OutageError):
        exposure(on_forge.settings, ["other"], "shop", waits=True)
