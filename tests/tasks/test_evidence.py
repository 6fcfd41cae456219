"""What a reviewer can prove of real runs: guards on every way in, the gate on the check, and the receipt."""

import json
import re
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import pytest

from runner.demo import job
from runner.demo.script import action, bash, say
from tests.support.covey_fixtures import API_KEY, COMMAND
from tests.support.git import add_submodules, git, make_repo
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate, outcomes, post

GATE = '[[guard]]\naction = "git:commit"\neffect = "deny"\nwhen = { check = ["failed", "none"] }\n'
GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "review-an-install.md"
TICKETS = Path(__file__).parents[1] / "support" / "mcp_tickets.py"


def receipt_of(covey, task):
    return json.loads(b64decode(covey.json("receipt", task)["payload"]))["predicate"]


def test_a_ci_job_verifies_that_a_signed_commit_is_the_one_that_was_checked(covey, model, shop, tmp_path):
    key = tmp_path / "signing"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    project = f'[projects.shop]\nurl = "{shop}"\npush_receipts = true\n'
    covey.configure(f'policy = "{covey.policy(GATE)}"\nsigning_key = "{key}"\n{project}')
    model.on("BREAK", bash("echo 'raise SystemExit(1)' >> shop/__init__.py"), say("All tests pass."))
    job.script_fix(model)
    afresh = action("git:checkout", project="shop", fresh=True)
    broken = [CHECK_OUT, delegate("BREAK"), commit_lists("bad")]
    model.on("OUTER", *broken, afresh, delegate(job.ASSIGNMENT), commit_lists("good"), say("Done"))

    task = covey.json("run", "OUTER")["task"]

    assert [outcome["status"] for outcome in outcomes(model, "OUTER")[2::3]] == ["denied", "ok"]
    assert git(shop, "log", "-1", "--format=%(trailers:key=Covey-Task,valueonly)", "good") == task
    (tmp_path / "signers").write_text(f"covey-runner@localhost {key.with_suffix('.pub').read_text()}")
    git(shop, "-c", f"gpg.ssh.allowedSignersFile={tmp_path / 'signers'}", "verify-commit", "good")
    could = receipt_of(covey, task)["could"]
    assert GATE in "".join(one["text"] for one in could["texts"]) and next(iter(could["images"])).startswith(
        "sha256:"
    )
    exported = covey("audit", "--events").stdout
    assert '"branch": "bad"' in exported and API_KEY not in exported
    assert covey.json("verify", "--all")["valid"]

    git(tmp_path, "clone", "-q", "--branch", "good", shop, "ci")
    recipe = re.search(r"```bash\n(.*?)```", GUIDE.read_text(), re.S)[1]
    env = {
        "PATH": f"{Path(COMMAND).parent}:/usr/bin:/bin",
        "HOME": "/nonexistent",
        "COVEY_KEY": covey("key").stdout,
    }

    def ci_job(script=recipe):
        return subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path / "ci", env=env, capture_output=True, text=True
        )

    assert (done := ci_job()).returncode == 0, done.stdout + done.stderr
    git(tmp_path / "ci", "commit", "--amend", "-qm", "Slipped in")
    assert ci_job().returncode != 0
    assert "is not a commit that this task pushed" in ci_job(recipe.splitlines()[-1]).stdout


def test_a_project_without_a_check_is_none_to_the_gate(covey, model, tmp_path):
    remote = make_repo(tmp_path / "plain.git", {"a": "a"}, bare=True)
    model.on("WORK", bash("echo b > a"), say("Done"))
    task = covey.json("code", remote, "WORK", "--policy", covey.policy(GATE))["task"]

    assert "is denied" in covey("push", task, "--branch", "fix").stderr
    assert [guard["params"].get("check") for guard in covey.events(task, "guard")][-1] == "none"


@pytest.mark.parametrize(
    ("where", "effect"), [("policy", "deny"), ("policy", "approve"), ("own", "deny"), ("ceiling", "deny")]
)
def test_a_submodule_does_not_fetch_a_project_that_a_guard_holds_back(covey, tmp_path, where, effect):
    vault, lib = (make_repo(tmp_path / name, {name: name}) for name in ("vault", "lib"))
    add_submodules(lib, {"deep": (f"file://{vault}/.git", git(vault, "rev-parse", "HEAD"))})
    shop = make_repo(tmp_path / "shop", {"a": "a"})
    add_submodules(
        shop, {repo.name: (f"../{repo.name}", git(repo, "rev-parse", "HEAD")) for repo in (vault, lib)}
    )
    rule = covey.policy(f'[[guard]]\naction = "git:checkout"\neffect = "{effect}"\nwhen.project = "vault"')
    top, own = ("", f'policy = "{rule}"') if where == "own" else (f'{where} = "{rule}"', "")
    top += f'\npolicy = "{covey.policy("", "plain")}"' * (where == "ceiling")
    projects = "".join(f'[projects.{repo.name}]\nurl = "{repo}"\n' for repo in (shop, lib, vault))
    covey.configure(f"{top}\n{projects}{own}")

    done = covey("exec", "--repo", "shop", "--", "sh", "-c", "cat lib/lib; find vault lib/deep -type f")

    assert done.stdout == "lib" and "vault" in done.stderr, done.stderr
    assert not [path for path in covey.state.mirrors.iterdir() if "vault" in path.name]


def test_a_projects_guards_hold_for_calls_that_name_no_project_and_explain_agrees(covey, model, shop):
    denied = ("tickets:lookup", "covey:wiki_write", "covey:create_task")
    own = covey.policy("".join(f'[[guard]]\naction = "{name}"\neffect = "deny"\n' for name in denied), "own")
    agents = covey.policy('[[guard]]\naction = "tickets:*"\neffect = "allow"')
    server = f'[mcp.tickets]\ncommand = "{sys.executable}"\nargs = ["{TICKETS}"]\n'
    covey.configure(f'policy = "{agents}"\n{server}[projects.shop]\nurl = "{shop}"\npolicy = "{own}"\n')
    calls = [
        post("tickets:lookup", number=1),
        post("covey:wiki_write", page="a", content="b"),
        post("covey:create_task", task="c"),
    ]
    model.on("OUTER", *calls, post("tickets:dump", size=1), say("End"))

    covey.json("run", "OUTER")

    assert [outcome["status"] for outcome in outcomes(model, "OUTER")] == ["denied"] * 3 + ["ok"]
    explained = [
        covey("policy", "explain", name, "--agent", "default", "--as", "outer")
        for name in (*denied, "tickets:dump")
    ]
    assert [done.stdout.split()[0].rstrip(":") for done in explained] == ["deny"] * 3 + ["allow"]


def test_the_receipt_says_which_ceiling_held_and_that_the_policy_was_widened(covey, model):
    tight = covey.policy('extends = "default"\nbudget.usd = 1')
    covey.configure(f'policy = "{tight}"\nceiling = "{tight}"')
    model.on("OUTER", say("Done"))

    done = covey("run", "OUTER", "--policy", "default", env={"COVEY_CEILING": "trusted"})

    could = receipt_of(covey, covey.json("ls")[0]["task"])["could"]
    assert "COVEY_CEILING is set" in done.stderr
    assert could["ceiling"] == "trusted" and "budget.usd" in could["policy"]["widened"][0]
