"""`prove` passes on the real sandbox, and turns red for each way in which a test weakens it."""

import os
import socket
from dataclasses import replace

import pytest

from runner.app import backend_for
from runner.audit import prove as proving
from runner.audit.prove_checks import CHECKS, Evidence, ProofRow, judge, parse_answers
from runner.audit.prove_report import Proof
from runner.backends.docker import container
from runner.config.load import load_settings
from runner.policy.egress import decide_egress
from runner.policy.tables import EgressRule, Policy
from runner.runs import assemble, run
from runner.wall.egress import route
from runner.wall.spec import HOME, Mount


def test_every_check_holds_in_the_real_sandboxes_and_nothing_is_left_behind(covey, engine, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    policy = covey.policy(
        '[sub]\nhome = "shared"\nenv.CI = "true"\nlimits = { memory = "1g", cpus = 0.5, pids = 99 }\n'
        'env.npm_config_registry = "https://x.test/"\negress = [{ host = "x.test", read_only = true }]'
    )
    proof = covey.json("policy", "prove", policy)
    assert [row for row in proof["rows"] if not row["ok"]] == []
    assert [(row["run"], row["check"]) for row in proof["rows"]] == [
        (k, c) for k in ("outer", "sub") for c in CHECKS
    ]
    assert sum("read-only host" in row["evidence"] for row in proof["rows"]) == 1
    assert proof["rows"][-1]["evidence"] == "1024 MiB, 0.5 CPUs, 99 processes"
    assert (proof["image_id"], proof["engine_version"]) == (engine.image(None).id, engine.describe().version)
    assert proof["policy_digest"] in covey("policy", "show", policy, "--json").stdout
    assert list(covey.state.root.iterdir()) == []


@pytest.fixture
def red_rows(state, image):
    async def prove():
        proof = await proving.prove(load_settings(), backend_for, "default")
        assert not proof.ok
        return {(row.run, row.check): row.evidence for row in proof.rows if not row.ok}

    return prove


def in_both(*checks):
    return {(kind, check) for kind in ("outer", "sub") for check in checks}


def alter(monkeypatch, module, name, change):
    """Pass the function's result through `change`."""
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **options: change(real(*args, **options)))


@pytest.mark.parametrize(
    ("settings", "checks"),
    [
        ({"CapAdd": ["CHOWN"], "ReadonlyRootfs": False}, ("capabilities", "mounts")),
        ({"SecurityOpt": [], "MemorySwap": -1, "UTSMode": "host"}, ("privileges", "limits", "namespaces")),
        ({"NetworkMode": "host"}, ("network", "namespaces")),
    ],
)
async def test_weaker_container_settings_turn_their_rows_red(red_rows, monkeypatch, settings, checks):
    def weaken(config):
        changed = {"Hostname": "", "NetworkDisabled": "NetworkMode" not in settings}
        return config | changed | {"HostConfig": config["HostConfig"] | settings}

    alter(monkeypatch, container, "container_config", weaken)
    assert set(await red_rows()) == in_both(*checks)


async def test_a_leaked_variable_and_a_proxy_that_allows_too_much_turn_their_rows_red(red_rows, monkeypatch):
    def allow(_rules, host, port):
        # Only prove's own listener is ever asked for.
        return decide_egress([EgressRule(host=host, ports=(port,), to=f"127.0.0.1:{port}")], host, port)

    alter(
        monkeypatch, assemble, "build_environment", lambda env: env | {"A": os.environ["COVEY_DAEMON_TOKEN"]}
    )
    monkeypatch.setattr(route, "decide_egress", allow)
    red = await red_rows()
    assert set(red) == in_both("environment", "secrets", "egress")
    assert "covey-canary" not in repr(red)


async def test_a_further_mount_with_a_socket_and_a_shared_home_turn_their_rows_red(
    red_rows, monkeypatch, tmp_path
):
    homes = []

    def weaken(mounts):
        homes.append(mounts[0].source)
        return [Mount(homes[0], HOME, True), *mounts[1:], Mount(tmp_path, "/mnt")]

    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    alter(monkeypatch, assemble, "_mounts", weaken)
    with socket.socket(socket.AF_UNIX) as stray:
        stray.bind("stray.sock")
        red = await red_rows()
    assert set(red) == in_both("mounts", "sockets") | {("sub", "home")}
    assert red["sub", "sockets"] == "further sockets: /mnt/stray.sock"


async def test_a_sandbox_that_says_nothing_turns_every_row_red(red_rows, monkeypatch):
    alter(monkeypatch, run, "assemble", lambda made: (replace(made[0], argv=("true",)), made[1]))
    red = await red_rows()
    assert set(red) == in_both(*CHECKS)
    assert all("gave no answer" in evidence for evidence in red.values())


def row(check, reached=(), **answers):
    rows = judge(Evidence("sub", Policy(version=1), answers, reached=reached))
    return next(row for row in rows if row.check == check)


def test_an_answer_that_was_cut_off_does_not_count():
    assert parse_answers("@@ begin a\nx\n@@ begin b\n\n@@ end b\n@@ begin c\ny\n") == {"b": ""}


def test_an_answer_that_makes_no_sense_is_red():
    assert not any(row(check, status="Uid\n", limits="", mounts="?").ok for check in CHECKS)


def test_root_and_a_path_to_actions_are_red():
    assert row("user", status="Uid:\t7\t7\t7\t7").ok
    assert not row("user", status="Uid:\t7\t0\t7\t7").ok
    assert row("actions", sockets="", environment="").ok
    assert not row("actions", sockets=f"/run/covey/{assemble.ACTION_PORT}.sock", environment="").ok


@pytest.mark.parametrize(
    "change",
    [{"interfaces": "lo\neth0"}, {"routes": "eth0"}, {"direct": "204 000 0"}, {"reached": {"/direct"}}],
)
def test_any_way_out_but_the_gates_is_red(change):
    closed = {"interfaces": "lo", "routes": "lo", "direct": "000 000 7"}
    assert row("network", **closed).ok
    assert not row("network", **closed | change).ok


V1 = {"memory.limit_in_bytes": 4 << 30, "cpu.cfs_quota_us": 200, "cpu.cfs_period_us": 100, "pids.max": 1024}
V2 = {"memory.max": 4 << 30, "memory.swap.max": 0, "cpu.max": "200 100", "pids.max": 1024}


@pytest.mark.parametrize(
    ("files", "ok"),
    [
        (V1, True),
        (V1 | {"memory.limit_in_bytes": 1 << 62}, False),
        (V1 | {"memory.memsw.limit_in_bytes": 8 << 30}, False),
        (V1 | {"cpu.cfs_quota_us": -1}, False),
        (V2, True),
        (V2 | {"memory.max": "max"}, False),
        (V2 | {"memory.swap.max": "max"}, False),
        (V2 | {"cpu.max": "max 100"}, False),
        (V2 | {"pids.max": "max"}, False),
    ],
)
def test_limits_are_read_from_both_versions_of_control_groups(files, ok):
    assert row("limits", limits="\n".join(f"{name}: {value}" for name, value in files.items())).ok is ok


@pytest.mark.parametrize("flags", [[], ["--markdown"], ["--json"]])
def test_a_red_row_shows_in_every_form_of_the_report_and_in_the_exit_status(monkeypatch, flags):
    from typer.testing import CliRunner

    from runner.cli.main import app

    async def failing(*_):
        rows = (ProofRow("mounts", "sub", "Claim", False, "/a|<b>"),)
        return Proof("p", "sha256:d1", "sha256:i1", "Docker", "20.10", "6.1", "1", "now", rows)

    monkeypatch.setattr(proving, "prove", failing)
    done = CliRunner().invoke(app, ["policy", "prove", "default", *flags], obj={})
    assert done.exit_code == 1
    assert all(fact in done.stdout for fact in ("sha256:d1", "sha256:i1", "20.10"))
    assert ('"ok": false' if "--json" in flags else "FAILED") in done.stdout
    assert (r"/a\|\<b\>" if "--markdown" in flags else "/a|<b>") in done.stdout


def test_a_proof_whose_sandbox_does_not_start_gives_the_reason_once(covey):
    done = covey("policy", "prove", covey.policy("[outer]\nlimits = { pids = 2 }"))
    assert done.returncode == 1 and not done.stdout
    assert done.stderr.count("probe did not start") == 1
