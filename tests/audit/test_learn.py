import tomllib
from pathlib import Path

from runner.audit.learn import learn
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from runner.wall.egress.egress_log import OTHERS
from tests.support import stored_events


def test_the_lines_learnt_from_a_run_let_its_requests_pass(covey):
    policy = covey.policy("")
    script = "for i in $(seq 15); do echo url=http://A.test/; done | curl -sK -; curl -s https://b.test:8443/"
    covey("exec", "--policy", policy, "--", "sh", "-c", script)
    task = covey.json("ls")[0]["task"]

    printed = covey("policy", "learn", task).stdout
    assert "under [sub]" in printed
    assert '{ host = "a.test", read_only = true },  # refused 15 times' in printed
    assert Path(policy).read_text() == "version = 1\n"

    entries = f"sub.egress = [\n{printed}]"
    assert tomllib.loads(entries)["sub"]["egress"] == [
        {"host": "a.test", "read_only": True},
        {"host": "b.test", "ports": [8443]},
    ]
    assert covey.json("policy", "explain", covey.policy(entries), "b.test:8443")["decision"] == "allow"
    assert [row["count"] for row in covey.json("policy", "learn", task)["refused"]] == [15, 1]


def test_refusals_are_told_apart_by_section_and_by_what_would_cure_them(state):
    with TaskStore(state).begin(TaskRequest("run", "A task")) as record:
        for run, kind in (("o", "outer"), ("s", "setup")):
            stored_events.write(record.log, "run_started", run=run, kind=kind, policy="p")
        for run, host, port, cause, rule in [
            ("o", "a.test", 443, "unlisted", None),
            ("s", "a.test", 443, "unlisted", None),
            ("s", "a.test", 22, "unlisted", None),
            ("s", "allowed.test", 443, None, "p.toml:3"),
            ("s", "corp.test", 443, "private", "p.toml:4"),
            ("s", "front.test", 443, "server_name", "p.toml:5"),
            ("s", "169.254.1.1", 80, "unlisted", None),
            ("s", OTHERS, 0, "unlisted", None),
        ]:
            fields = {"host": host, "port": port, "cause": cause, "rule": rule, "allowed": cause is None}
            stored_events.write(record.log, "egress", run=run, reason="Why.", **fields)
    assert [(row.section, row.host, row.count, row.line, row.before) for row in learn(record)] == [
        ("outer", "a.test", 1, '{ host = "a.test", read_only = true }', None),
        ("sub", "a.test", 2, '{ host = "a.test", ports = [22, 443] }', None),
        ("sub", OTHERS, 1, None, None),
        ("sub", "169.254.1.1", 1, None, None),
        ("sub", "corp.test", 1, '{ host = "corp.test", private = true, read_only = true }', "p.toml:4"),
        ("sub", "front.test", 1, None, None),
    ]
