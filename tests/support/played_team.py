"""A team whose members are coroutines, for orders of events that real runs cannot be made to keep.

Only `run_outer` is replaced. The log, the budget, the actions, the guards and the scheduling are real.
"""

import asyncio
import json
import uuid
from collections import defaultdict

from runner.actions.dispatch import Dispatcher
from runner.config.load import load_settings
from runner.permission.call import Caller
from runner.runs.spec import RunResult, new_run_id
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from runner.tasks.follow_up import FollowUp
from runner.tasks.lifecycle import Driver
from runner.teams.chart import chart
from runner.teams.fold import TeamFold
from runner.teams.work import work_as_team
from tests.support import stored_events


class Run:
    """What a member's coroutine is given. It returns its last message, or a RunResult."""

    def __init__(self, task, seat, prompt, number):
        self.prompt, self.number = prompt, number
        self.id = new_run_id()
        self.task, self._account = task, seat.account
        self.hook, self.actions = seat.hooks, seat.actions
        self._dispatcher = Dispatcher(Caller(task, self.id, seat.member), seat.actions)
        self._file = task.workspace(seat.member).home_dir / ".claude/projects/p" / f"{session_of(seat)}.jsonl"
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self.hear(prompt)

    def hear(self, text):
        with self._file.open("a") as file:
            print(json.dumps({"type": "user", "text": text}, separators=(",", ":")), file=file)

    @property
    def heard(self):
        return "\n".join(json.loads(line)["text"] for line in self._file.read_text().splitlines())

    async def call(self, verb, /, **params):
        return await self._dispatcher.call(f"team:{verb}", params)

    async def ok(self, verb, /, **params):
        outcome = await self.call(verb, **params)
        assert outcome["status"] == "ok", outcome
        return outcome["data"]

    async def error(self, verb, /, **params):
        return (await self.call(verb, **params))["error"]

    async def hire(self, *names, usd=1, **more):
        for name in names:
            await self.ok("hire", name=name, task=f"Task of {name}", budget_usd=usd, **more)

    async def until(self, name, **facts):
        while True:
            row = next((row for row in chart(self.task.record).members if row.name == name), None)
            if row and all(getattr(row, key) == value for key, value in facts.items()):
                return
            await asyncio.sleep(0.01)

    def spend(self, usd, account=None):
        budget = self.task.budget
        budget.settle(budget.reserve(account or self._account, usd), usd)

    async def hang(self):
        await asyncio.Event().wait()

    def calls_tool(self, name, **input):
        block = {"type": "tool_use", "id": "t", "name": name, "input": input}
        self.task.recording.append(
            {"type": "assistant", "message": {"content": [block]}}, {"covey_run": self.id}
        )


def session_of(seat):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, seat.member))


async def _until_stopped(playing, stop):
    """As with a container, a stop also cancels the calls that are under way."""
    play, stopping = asyncio.create_task(playing), asyncio.create_task(stop.wait())
    done, _ = await asyncio.wait([play, stopping], return_when=asyncio.FIRST_COMPLETED)
    play.cancel()
    stopping.cancel()
    await asyncio.wait([play, stopping])
    return play.result() if play in done else RunResult("stopped", error="The run was stopped.")


class _NoEngine:
    def image(self, name):
        return "none"


class PlayedTeam:
    def __init__(self, folder, monkeypatch):
        self.prompts = defaultdict(list)
        self._folder = folder
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
        monkeypatch.setattr("runner.teams.member_run.run_outer", self._run)
        monkeypatch.setattr("runner.teams.work._TICK_SECONDS", 0.01)

    def start(self, policy="[budget]\nusd = 10", **players):
        """A player is a coroutine function, a last message or a RunResult. `name-2` plays as `name_2`."""
        self._players = players
        path = self._folder / "policy.toml"
        path.write_text(f"version = 1\n{policy}")
        request = TaskRequest("team", "The objective", policy=str(path))
        return self._drive(lambda driver: driver.start(request, work_as_team))

    def resume(self, answer=None):
        more = FollowUp(Person("pat"), answer=answer)
        return self._drive(
            lambda driver: driver.resume(self.record, work_as_team, lambda _: more.write(self.record))
        )

    @property
    def record(self):
        store = TaskStore(load_settings().state)
        return store.open(store.ids()[0])

    @property
    def rows(self):
        return {row.name: row for row in chart(self.record).members}

    def finals(self):
        names = {row.id: name for name, row in self.rows.items()}
        reports = [
            event.data for event in stored_events.stored(self.record.log) if event.type == "member_reported"
        ]
        return sorted(names[report["member"]] for report in reports if report["final"])

    def _drive(self, begin):
        async def main():
            async with asyncio.timeout(60):
                return await begin(Driver(load_settings(), _NoEngine()))

        return asyncio.run(main()).outcome

    async def _run(self, task, seat, prompt, stop, recap):
        name = TeamFold(task.record.log).roster().members[seat.member].name
        self.prompts[name].append(prompt)
        run = Run(task, seat, prompt, len(self.prompts[name]))
        log = task.record.log
        stored_events.write(
            log, "run_started", run=run.id, kind="outer", member=seat.member, session=session_of(seat)
        )
        player = self._players[name.replace("-", "_")]
        result = await _until_stopped(player(run), stop) if callable(player) else player
        result = RunResult("done", result) if isinstance(result, str) else result
        ending = {"status": result.status, "result": result.result, "error": result.error}
        stored_events.write(log, "run_ended", run=run.id, turns=1, tool_calls=0, **ending)
        return result


def hires(*names, then="Done.", usd=1):
    """A supervisor that hires in its first run, and afterwards plays `then`."""

    async def play(run):
        if run.number == 1:
            await run.hire(*names, usd=usd)
            return "Waiting."
        return await then(run) if callable(then) else then

    return play


def says(status, **fields):
    return "COVEY_STATUS: " + json.dumps({"status": status, **fields})
