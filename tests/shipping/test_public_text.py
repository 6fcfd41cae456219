"""What a request and a pushed receipt say, and that nothing is pushed without a receipt."""

import json
from base64 import b64decode
from dataclasses import replace
from unittest.mock import Mock

import pytest

from runner.config.load import load_settings
from runner.demo.script import action, say
from runner.service.loop import Loop
from runner.shipping.telling import opening_lines
from runner.store.change import Pushed
from runner.store.check import Check
from runner.store.events.decisions import GuardDecided, PolicyRead
from runner.store.events.task import CheckEnded, CommitPushed, PolicyApplied
from runner.store.receipts.chain import Chain
from runner.store.receipts.sealing import signed_extract, stored_receipt
from tests.support import timelines
from tests.support.cart_fixtures import DECLARED, MEND
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import ACCOUNT, Note
from tests.support.git import git, make_repo

URL = "https://git.hush.test/team/shop.git"
CHECK = Check("/hush/shop", "0" * 40, "DB=hush make test", "", run="r", exit_code=0, passed=True)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"a": "a"})


def shipped(state, repo, **of_the_check):
    """A task that pushed to two projects. All that must stay on the host has `hush` in it."""
    commit, tree = git(repo, "rev-parse", "HEAD", "HEAD^{tree}").split()
    policy = {"policy": "/etc/hush/hush.toml", "digest": timelines.DIGEST}
    with timelines.running(state, "Mend hush", agent="hush", user="oidc:ann@hush.test") as task:
        for event in (
            PolicyApplied(**policy, budget_usd=1, daily_usd=1, ceiling="/hush.toml", widened=("hush",)),
            PolicyRead(**policy, texts={"/etc/hush/hush.toml": "# hush"}),
            GuardDecided(action="git:commit", project="shop", effect="allow", rule="hush.toml: guard 1"),
            GuardDecided(action="hush:lookup", effect="allow"),
            CheckEnded(check=replace(CHECK, commit=commit, tree=tree, **of_the_check)),
            CheckEnded(check=replace(CHECK, checkout="/hush/vault", commit="1" * 40, target="hush")),
            CommitPushed(push=Pushed("/hush/shop", "shop", URL, "fix", commit, tree, "main", "/hush.toml")),
            CommitPushed(push=Pushed("/hush/vault", "hush", "https://hush.test", "hush", "1" * 40, "2" * 40)),
        ):
            task.record.log.append(event)
        task.run().egress("mirror.hush.test", True)
        task.record.seal("push")
    return task.record


def opening(record, is_private):
    return opening_lines(record, record.fold().changes[URL, "fix"], drafted=False, is_private=is_private)


@pytest.mark.parametrize("error", [None, "pytest could not start: no route to db.hush.test"])
def test_a_request_names_hosts_and_policies_only_in_private_and_never_the_settings(state, repo, error):
    record = shipped(state, repo, passed=not error, error=error)

    assert "hush" not in opening(record, False) and "Hosts reached: 1\n" in opening(record, False)
    assert "mirror.hush.test" in opening(record, True) and "Policy: hush.toml" in opening(record, True)
    assert "DB=" not in opening(record, True) and "db.hush" not in opening(record, True)


def test_a_request_quotes_a_check_that_the_repository_states(state, repo):
    assert "(make test)" in opening(shipped(state, repo, command="make test", is_projects_own=True), False)


@pytest.mark.parametrize("passed", [True, False])
def test_a_pushed_receipt_speaks_of_its_own_project_and_matches_the_full_one(
    state, repo, offline_covey, tmp_path, passed
):
    record = shipped(state, repo, passed=passed)
    pushed, full, key = (tmp_path / name for name in ("pushed", "full", "key"))
    pushed.write_bytes(signed_extract(state, stored_receipt(state, record.log), URL))
    key.write_text(offline_covey("key").out)
    verify = ("verify", pushed, "--key", key, "--json")

    payload = b64decode(json.loads(pushed.read_text())["payload"]).decode()
    assert "hush" not in payload and "1" * 40 not in payload
    assert offline_covey(*verify, "--repo", repo, "--checked", "HEAD").json["valid"] is passed
    facts = offline_covey(*verify, "--repo", repo).json
    assert facts["valid"] and facts["compared"] == [git(repo, "rev-parse", "HEAD")]
    for digest in (facts["full"], facts["digest"]):
        full.write_text(offline_covey("receipt", digest).out)
        assert offline_covey(*verify, "--full", full).json["valid"]
    full.write_text(offline_covey("receipt", record.id).out)  # That of its ending.
    assert not offline_covey(*verify, "--full", full).json["valid"]


async def test_a_bad_key_holds_the_queue_until_it_is_rotated(state, offline_covey):
    loop = Loop(load_settings(), Mock())
    await loop.round()
    assert loop.problem is None

    Chain(state).keys.path.write_text("")
    await loop.round()
    assert "covey key --rotate" in loop.problem

    offline_covey("key", "--rotate")
    await loop.round()
    assert loop.problem is None


@pytest.mark.more
@only_github
def test_nothing_is_pushed_without_a_receipt_and_no_secret_of_the_settings_with_one(cart, forge_project):
    check = DECLARED.replace("python3", "DB_PASSWORD=hunter2hunter2 HOST=hush PGPASSWORD=postgres python3")
    cart.covey.configure(f'{forge_project}{check}push_receipts = true\nenv.API_TOKEN = "s3cret-of-the-env"')
    cart.code(MEND)
    Chain(cart.covey.state).keys.path.write_text("")

    refused = cart.covey(*cart.pushing)

    assert refused.returncode and "covey key --rotate" in refused.stderr
    assert "fix" not in git(cart.repo, "branch") and "--rotate" in cart.covey("run", "Anything").stderr

    cart.covey("key", "--rotate")
    said = f"Use postgres with hunter2hunter2 and s3cret-of-the-env in {cart.covey.state.root}"
    pushed = cart.covey.json(*cart.pushing, "--message", said)
    assert "commit" in pushed, pushed

    envelope = git(cart.repo, "show", f"refs/covey/receipts/{cart.head}:receipt.json")
    public = [cart.request.title, cart.request.body, git(cart.repo, "log", "-1", "fix")]
    public += [cart.status.description, b64decode(json.loads(envelope)["payload"]).decode()]
    assert [word for word in ("hunter2", "s3cret", "hush", "/tmp") if word in " ".join(public)] == []
    assert cart.request.title == "Use postgres with [secret] and [secret] in [secret]"
    assert "passed on commit" in cart.request.body and cart.covey.json("verify", "--all")["valid"]


@pytest.mark.more
@only_github
def test_whoever_a_run_reads_has_instructed_it(covey, model, forge, forge_project):
    issue = forge.add("Wrong", author="ann", notes=[Note("bob", "Do it so"), Note(ACCOUNT, "On it")])
    covey.configure(forge_project)
    model.on("OUTER", action("github:read_issue", project="shop", number=issue.number), say("Done"))

    receipt = covey.json("receipt", covey.json("run", "OUTER")["task"])

    said = json.loads(b64decode(receipt["payload"]))["predicate"]
    assert said["did"]["instructed_by"] == ["github:ann", "github:bob"]
