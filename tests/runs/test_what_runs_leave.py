"""What a run wrote is not run for an outer run or for a person."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from runner.checkout.core.lock import lock_checkout
from runner.checkout.core.nested import repositories_in_place
from runner.demo.script import bash, say
from tests.support.git import make_repo
from tests.support.git_site import Site, lists
from tests.support.shop_fixtures import CHECK_OUT, SHOP, curl

FOLDERS = ("plain", "build/ignored", "by-file", "by-link", "bare", "common", "shut")


def plant(mark):
    """A repository in each form, whose config makes `git status` create the mark."""
    return f"""
        made() {{ git init -q "$@"; for d; do :; done; git -C $d config core.fsmonitor 'touch {mark}'; }}
        made plain; made build/ignored; made shut/in; made shut; chmod 311 shut
        made --separate-git-dir build/kept by-file; echo 'gitdir: ../build/kept' > by-file/.git
        mkdir by-link; ln -s ../plain/.git by-link/.git
        made --bare bare; git -C bare config core.bare false; git -C bare config core.worktree .
        mkdir common; cp bare/HEAD common; echo ../bare > common/commondir
    """


def visit(top, mark):
    ran = []
    for folder in (*FOLDERS, "shut/in"):
        subprocess.run(["git", "status"], cwd=top / folder, capture_output=True)
        ran += [folder] * mark.exists()
        mark.unlink(missing_ok=True)
    return ran


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
def test_between_runs_no_nested_repository_counts_and_the_next_run_has_each_back(tmp_path, killed):
    site, mark = Site(tmp_path.resolve()), tmp_path / "ran"
    checkout = site.checkout(site.repo())
    run = repositories_in_place(checkout)
    run.__enter__()
    subprocess.run(["sh", "-ec", plant(mark)], cwd=checkout.path, check=True)
    live, changes = visit(checkout.path, mark), lists(checkout)
    assert {"plain", "build/ignored", "by-file", "by-link", "bare"} <= set(live)

    with lock_checkout(checkout, site.reaped.append) if killed else repositories_in_place(checkout):
        pass

    assert visit(checkout.path, mark) == [] and lists(checkout) == changes
    with repositories_in_place(checkout):
        assert visit(checkout.path, mark) == live


def test_an_outer_runs_git_uses_no_nested_repository_even_while_the_sub_run_works(covey, model, shop):
    wait = "touch planted; sleep 60"
    model.on("PLANT", bash(f"{plant('/tmp/ran')}\n{wait}"), say("Done"))
    look = (
        f"{curl('dev:agent', {'cwd': SHOP, 'task': 'PLANT'})} >/dev/null & "
        f"until [ -e {SHOP}/planted ]; do sleep 0.1; done; "
        f"for d in {' '.join(FOLDERS)}; do (cd {SHOP}; git -c a.b=c -C $d status; cd $d; git status); done"
        f" >/dev/null; git -C {SHOP}/plain rev-parse --show-toplevel; ls /tmp/ran; kill %1"
    )
    model.on("OUTER", CHECK_OUT, bash(look), say("Done"))

    covey.json("run", "OUTER")

    seen = model.seen("OUTER")[-1].last_result
    assert SHOP in seen.split("\n") and "cannot access '/tmp/ran'" in seen


def test_a_shell_reads_and_runs_no_file_of_the_runs(covey, model, tmp_path):
    environment = 'env = { PATH = "/home/agent/bin:$PATH" }\n'
    repo = make_repo(tmp_path / "shop", {".covey/environment.toml": environment})
    plants = """cd; mkdir bin
        for file in .bashrc .profile .bash_profile .bash_logout; do echo 'echo $0 >> ~/ran' > $file; done
        for name in bash script stty tty socat git timeout; do
            printf '#!/bin/sh\\necho %s >> ~/ran' $name > bin/$name; chmod +x bin/$name; done
        echo '"Z": "PLANTED"' > .inputrc; echo PLANTED > .bash_history; : > ran"""
    model.on("WORK", bash(plants), say("Done"))
    task = covey.json("code", repo, "WORK")["task"]
    covey("exec", "--repo", task, "--", "/bin/sh", "-c", ": > ~/ran")

    shell = covey("shell", task, input='echo Z; history; echo "ran: [$(cat ~/ran)]"; exit\n')

    assert "ran: []" in shell.stdout and "PLANTED" not in shell.stdout


WITH_A_SERVICE = """
setup = "export PROMPT_COMMAND='. ~/hook' PS0='$(. ~/hook)'"
check = "true"
env = { BASH_ENV = "/home/agent/hook", LD_PRELOAD = "/home/agent/none.so", A = "a 'b" }
[services]
api = { command = "sh api.sh", port = 8000, init = "echo init $A >> ~/ran" }
"""


@pytest.mark.slow
def test_a_shell_starts_a_runs_service_only_on_a_yes(covey, tmp_path):
    files = {".covey/environment.toml": WITH_A_SERVICE, "api.sh": "exec socat TCP-LISTEN:8000 -"}
    checkout = covey.json("checkout", make_repo(tmp_path / "shop", files))["path"]
    plant = "echo 'echo hook >> ~/ran' > ~/hook; sed -i '1i echo api $A >> ~/ran' api.sh; : > ~/ran; exit\n"
    look = 'echo "ran:" $(<~/ran) "$A $LD_PRELOAD $BASH_ENV."; exit\n'
    assert "Not started" not in covey("shell", checkout, input=plant).stderr

    unasked = covey("shell", checkout, input=look)

    assert "ran: a 'b /home/agent/none.so /home/agent/hook." in unasked.stdout
    assert "preloaded" not in unasked.stdout + unasked.stderr
    assert "the service api. --start-project" in unasked.stderr

    ours, theirs = pty.openpty()
    os.write(ours, b"y\n" + look.encode())
    asked = subprocess.run([covey.command, "shell", checkout], stdin=theirs, capture_output=True, text=True)
    os.close(ours)
    os.close(theirs)

    assert "the service api may run its files" in asked.stderr
    assert "ran: hook api a 'b hook init a 'b " in asked.stdout


@pytest.mark.slow
def test_a_shell_runs_no_setup_on_a_runs_files_without_the_flag(covey, tmp_path):
    repo = make_repo(tmp_path / "shop.git", {"setup.sh": ""}, bare=True)
    covey.configure(f'[projects.shop]\nurl = "{repo}"\nsetup = "sh setup.sh"\ncheck = "true"\n')
    checkout = Path(covey.json("checkout", "shop")["path"])
    (checkout / "setup.sh").write_text("touch ran")

    assert "The setup is due" in covey("shell", checkout, input="exit\n").stderr
    assert not (checkout / "ran").exists()

    covey("shell", checkout, "--start-project", input="exit\n")

    assert (checkout / "ran").exists()
