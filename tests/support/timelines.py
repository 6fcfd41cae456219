"""Writes tasks into a state directory as the runner would, for the tests of what reads them."""

import itertools
from contextlib import contextmanager

from runner.store import approvals
from runner.store.people import Person
from runner.store.recording import Recording
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from tests.support import stored_events

DIGEST = "sha256:" + "5d" * 32
DIFF = """\
diff --git a/cart.py b/cart.py
index 1111111..2222222 100644
--- a/cart.py
+++ b/cart.py
@@ -1,2 +1,2 @@
 def total(prices):
-    return sum(prices[1:])
+    return sum(prices)
"""
_numbers = itertools.count(1)


class Run:
    def __init__(
        self, task, kind, assignment, parent=None, member=None, checkout="/host/only/shop-main", **more
    ):
        self.id = f"r-{next(_numbers):010x}"
        self.task, self.kind, self.assignment = task, kind, assignment
        self.dir = "/home/agent/scratch/x" if kind == "outer" else "/home/agent/repos/shop-main"
        self.lines = self.calls = 0
        self.log(
            "run_started",
            kind=kind,
            assignment=assignment,
            dir=self.dir,
            checkout=None if kind == "outer" else checkout,
            parent=parent,
            member=member,
            policy="default",
            policy_digest=DIGEST,
            **more,
        )

    def log(self, type, **data):
        stored_events.write(self.task.record.log, type, run=self.id, **data)

    def sub(self, assignment):
        return Run(self.task, "sub", assignment, parent=self.id)

    def line(self, line):
        label = {"covey_run": self.id}
        if self.kind != "outer":
            first = {} if self.lines else {"task": self.assignment}
            label = {"covey_sub_agent": {"dir": self.dir, "run": self.id, **first}}
        self.lines += 1
        self.task.recording.append(line, label)

    def say(self, text):
        self._assistant({"type": "text", "text": text})

    def call(self, name, result=None, failed=False, **input):
        self.calls += 1
        call = f"toolu_{next(_numbers)}"
        self._assistant({"type": "tool_use", "id": call, "name": name, "input": input})
        if result is not None:
            self.answer(call, result, failed)
        return call

    def answer(self, call, result, failed=False):
        content = {"type": "tool_result", "tool_use_id": call, "content": result, "is_error": failed}
        self.line({"type": "user", "message": {"role": "user", "content": [content]}})

    def egress(self, host, allowed, **more):
        reason = f"{host} is {'on' if allowed else 'not on'} the allowlist."
        self.log(
            "egress",
            host=host,
            port=443,
            allowed=allowed,
            rule=host if allowed else None,
            reason=reason,
            **more,
        )

    def spend(self, usd, model=None):
        stored_events.write(
            self.task.record.log,
            "spend_settled",
            id=f"{next(_numbers):x}",
            account=self.id,
            usd=usd,
            model=model,
        )

    def end(self, status="done", result="", error=None, changed=(), diff=""):
        counts = {"turns": self.calls + 1, "tool_calls": self.calls}
        self.log("run_ended", status=status, result=result, error=error, **counts)
        if self.kind != "outer":
            self.task.record.save_diff(self.id, diff)
            self.log("changes_listed", changed_files=list(changed))

    def _assistant(self, content):
        self.line({"type": "assistant", "message": {"id": f"msg_{next(_numbers)}", "content": [content]}})


class Task:
    def __init__(self, record):
        self.record, self.id = record, record.id
        self.recording = Recording(record.recording_path, 1 << 30)
        stored_events.write(
            record.log, "policy_applied", policy="default", digest=DIGEST, budget_usd=10, daily_usd=None
        )

    def run(self, kind="outer", assignment="", member=None):
        return Run(self, kind, assignment, member=member)

    def ask_approval(self, action="git:commit", diff=DIFF, lifetime=3600, **details):
        details.setdefault("params", {"branch": "fix/total"})
        return approvals.request(self.record, str(next(_numbers)), diff, lifetime, action=action, **details)

    def end(self, status="done", result="", **more):
        stored_events.write(self.record.log, "task_ended", **vars(Outcome(status, result, **more)))


@contextmanager
def running(state, text="Fix the total", kind="run", **request):
    """A task that is live inside the block. Unless it was ended there, it is lost afterwards."""
    with TaskStore(state).begin(TaskRequest(kind, text, **request)) as record:
        yield Task(record)


def ended(state, text="Fix the total", status="done", agent="default", **outcome):
    with running(state, text, agent=agent) as task:
        task.end(status, **outcome)
    return task


def night(state):
    """An outer run that hands a fix to a sub-run and commits it."""
    with running(state) as task:
        outer = task.run()
        outer.say("I will hand this to a sub-run.")
        call = outer.call("mcp__covey__dev_agent", task="Mend the sum")
        outer.log(
            "guard", action="dev:agent", project="shop", effect="allow", rule="guard 1", reason="Allowed."
        )
        sub = outer.sub("Mend the sum")
        sub.call("Bash", "1 failed: test_total", failed=True, command="make test")
        sub.egress("docs.example.com", True)
        sub.egress("tracker.example.net", False)
        sub.egress("tracker.example.net", False, count=2)
        sub.say("The slice dropped the first price.")
        sub.spend(0.25)
        sub.end(result="The slice dropped the first price.", changed=["cart.py"], diff=DIFF)
        outer.answer(call, "ok")
        outer.say("Now the commit.")
        approval = task.ask_approval()
        approvals.decide(task.record, approval.id, approved=True, who=Person("reviewer-on-call"))
        outer.spend(0.5)
        outer.end(result="Committed.")
        task.end(result="The total is fixed.")
    return task


def team(state):
    """Three levels, of which the lowest member's name is HOSTILE."""
    with running(state, "Ship the release", "team") as task:
        chain = [("m1", "executive", None, 10), ("m2", "backend", "m1", 4), ("m3", HOSTILE, "m2", 1)]
        for member, name, supervisor, grant in chain:
            hire = {
                "name": name,
                "supervisor": supervisor,
                "task": "Work",
                "budget_usd": grant,
                "model": None,
            }
            stored_events.write(task.record.log, "member_hired", member=member, **hire)
            stored_events.write(task.record.log, "member_woken", member=member)
            task.run(member=member).spend(grant / 10)
    return task


MARKUP = '<img src=x onerror="document.title=1"></pre></details><script>document.title=1</script>'
HOSTILE = MARKUP + "\x1b[2J\x1b]0;title\x07\u202e\udcff\x9b"


def hostile(state):
    """A task with HOSTILE wherever a model, a repository or a tool can write."""
    with running(state, f"task {HOSTILE}") as task:
        outer = task.run(member=HOSTILE, assignment=HOSTILE)
        outer.say(HOSTILE)
        outer.log("guard", action=HOSTILE, project=HOSTILE, effect="deny", rule=HOSTILE, reason=HOSTILE)
        outer.log("action_ended", action=HOSTILE, status="error", detail=HOSTILE)
        sub = outer.sub(HOSTILE)
        sub.call(HOSTILE, f"output {HOSTILE}", **{HOSTILE: HOSTILE})
        sub.line({"type": "covey", "subtype": "stderr", "text": HOSTILE})
        sub.egress(HOSTILE, False)
        sub.log("model_refused", reason=HOSTILE)
        diff = DIFF.replace("cart.py", HOSTILE).replace("prices", HOSTILE)
        sub.end("failed", HOSTILE, HOSTILE, changed=[f"file {HOSTILE}"], diff=diff)
        harness = [{"kind": HOSTILE, "file": HOSTILE, "line": 1, "command": HOSTILE}]
        task.ask_approval(HOSTILE, diff, params={HOSTILE: [HOSTILE]}, harness=harness, reason=HOSTILE)
        stored_events.write(task.record.log, "notice", text=HOSTILE)
        outer.end(result=HOSTILE)
        task.end("escalated", HOSTILE, error=HOSTILE, question=HOSTILE)
    return task
