"""What sealing adds to a usual task, and `verify --all` beside a tenth of the tasks."""

import sys
from collections.abc import Callable

from bench.growth import TARGET
from bench.startup import add_tasks, command, medians, scratch_state
from runner.audit.verify_all import verify_state
from runner.base.state import StateDir
from runner.store.events.decisions import Egress, GuardDecided
from runner.store.events.spending import SpendSettled
from runner.store.recording import Recording
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore

LIMIT = 0.050
TURNS = 60


def _usual_task(state: StateDir) -> Callable[[], object]:
    with TaskStore(state).begin(TaskRequest("run", "Fix the total.")) as record:
        recording = Recording(record.recording_path, 1 << 30)
        for turn in range(TURNS):
            record.log.append(SpendSettled(id=str(turn), account="task", usd=0.01, tokens={"input": 100}))
            record.log.append(Egress(run="outer", host=f"{turn % 5}.test", port=443, allowed=True))
            record.log.append(GuardDecided(action="dev:agent", effect="allow", params={"task": "Mend it."}))
            recording.append({"type": "user", "text": "a line of output\n" * 2000}, {"covey_run": "outer"})
        record.end(Outcome("done"))
    return lambda: record.seal("ending")


def _verifying(state: StateDir, count: int) -> Callable[[], object]:
    add_tasks(state, count)

    def verify() -> None:
        if (verdict := verify_state(state)).problems or verdict.facts["receipts"] != count:
            raise RuntimeError(verdict)

    return verify


def measure() -> list[tuple[str, float, float, float]]:
    """A process that seals for the first time also loads the code for it."""
    loading = "import runner.store.tasks"
    with scratch_state() as state:
        cold, warm = (
            command(sys.executable, "-c", loading + more) for more in (", runner.store.receipts.sealing", "")
        )
        sealing, with_code, without = medians([_usual_task(state), cold, warm], 25)
    with scratch_state() as large, scratch_state() as small:
        ours, tenth = medians([_verifying(large, 10_000), _verifying(small, 1000)], 3)
    return [
        (
            f"sealing a task of {TURNS} turns and 2 MB, with loading the code",
            sealing + with_code - without,
            LIMIT,
            1,
        ),
        ("`verify --all` of 10,000 tasks", ours, tenth, TARGET),
    ]
