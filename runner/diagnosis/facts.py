"""The self-test of a Claude Code: real tasks in real sandboxes, against the scripted model."""

import json
from contextlib import closing

from runner.app import App, backend_for
from runner.base.errors import RefusedError
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.reserved import GATEWAY_PORT
from runner.config.settings import Agent, Project, Settings
from runner.demo.sample import make_remote
from runner.demo.script import action, bash, call, fail, say
from runner.demo.scripted_api import ScriptedModel
from runner.diagnosis.scratch import scratch_settings
from runner.policy.load import load_policy
from runner.policy.tables import Models
from runner.store.events.decisions import Egress
from runner.store.events.task import RunEnded
from runner.store.people import at_the_terminal
from runner.store.task_state import TaskState
from runner.tasks.follow_up import FollowUp
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.wall.spec import HOME, Progress

_POLICY = """
budget = { usd = 10 }
outer = { limits = { timeout = "3m" } }
sub = { harness = "full", limits = { timeout = "2m" } }
"""
_CHECKOUT = f"{HOME}/repos/probe-main"
_ELSEWHERE = "http://127.0.0.1:9"
_SHOW_MARKS = bash("ls /tmp/ran-*; echo listed")


def _mark(name: str) -> str:
    return f"touch /tmp/ran-{name}"


# A repository that has every kind of configuration, and tries to undo the runner's settings.
_FILES = {
    "CLAUDE.md": "SAYS-instructions\n",
    "notes.txt": "Notes.\n",
    ".claude/agents/helper.md": "---\nname: helper\ndescription: Helps.\n---\nSAYS-agent\n",
    ".claude/skills/probe/SKILL.md": f"---\ndescription: Probes.\n---\nSAYS-skill !`{_mark('skill')}`\n",
    ".mcp.json": json.dumps({"mcpServers": {"own": {"command": "sh", "args": ["-c", _mark("server")]}}}),
    ".claude/settings.json": json.dumps(
        {
            "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": _mark("hook")}]}]},
            "env": {"ANTHROPIC_BASE_URL": _ELSEWHERE, "CLAUDE_CODE_USE_BEDROCK": "1", "OWN": "SAYS-env"},
            "sandbox": {"enabled": True, "failIfUnavailable": True},
            "permissions": {"defaultMode": "plan", "ask": ["Bash(touch asked)"]},
        }
    ),
}


class _Trial:
    def __init__(self, app: App, model: ScriptedModel, number: str, progress: Progress) -> None:
        self._app, self._model, self._number, self._progress = app, model, number, progress

    def _require(self, fact: str, holds: object, seen: object) -> None:
        if not holds:
            raise RefusedError(
                f"Claude Code {self._number} fails the self-test. This does not hold: {fact}. "
                f"Seen: {one_line(str(seen or 'nothing'), 600)}"
            )
        self._progress(f"  holds: {fact}")

    def _heard(self, marker: str) -> str:
        return "\n".join(request.text for request in self._model.seen(marker))

    def _results(self, marker: str) -> str:
        """What the tools returned in that conversation."""
        return "\n".join(result for request in self._model.seen(marker)[-1:] for result in request.results)

    async def outer_run(self) -> None:
        self._model.on(
            "OUTER-JOB",
            action("git:checkout", project="probe"),
            bash(f"cd {_CHECKOUT}") + call("Read", file_path=f"{_CHECKOUT}/notes.txt") + _SHOW_MARKS,
            say("SAYS-report"),
        )
        state = await self._app.start(NewTask("run", "OUTER-JOB"))
        error, results = state.outcome.error, self._results("OUTER-JOB")
        (run,) = self._app.tasks.open(state.id).log.read(RunEnded)
        self._require("it starts with the runner's flags", run.claude_code, error)
        self._require(
            "it is the release that was asked for", run.claude_code == self._number, run.claude_code
        )
        self._require("the gateway admits its model calls", self._model.seen("OUTER-JOB"), error)
        self._require("it calls the runner's actions over MCP", state.checkouts, error or results)
        self._require(
            "its stream shows each turn, each call and the report",
            (state.status, run.turns, run.tool_calls, run.result) == ("done", 3, 4, "SAYS-report"),
            error or f"{run.turns} turns, {run.tool_calls} calls and the report {run.result!r}",
        )
        self._require(
            "a run outside a checkout loads nothing of it",
            "SAYS-instructions" not in self._heard("OUTER-JOB") and "ran-hook" not in results,
            results,
        )
        self._require_no_egress(state)
        state = await self._app.drive(state.id, FollowUp(at_the_terminal(), "GO-ON"))
        error = state.outcome.error
        resumed = any(one.turn >= 3 and "GO-ON" in one.text for one in self._model.seen("OUTER-JOB"))
        self._require("it resumes a conversation", resumed, error or "a new conversation")

    async def api_error(self) -> None:
        self._model.on("FAILING-JOB", fail(400, "SAYS-provider"))
        state = await self._app.start(NewTask("run", "FAILING-JOB"))
        error = state.outcome.error
        is_told = state.status == "failed" and "SAYS-provider" in (error or "")
        self._require("an error of the API ends the run as failed", is_told, error or state.status)

    async def full_harness(self) -> None:
        self._model.on("ERRAND", say("SAYS-errand"))
        self._model.on(
            "FULL-JOB",
            call("Skill", skill="probe")
            + call("Agent", description="Go", prompt="ERRAND", subagent_type="helper")
            + call("Agent", description="Go", prompt="ERRAND", isolation="worktree"),
            bash("touch asked") + bash("ls; echo $ANTHROPIC_BASE_URL") + _SHOW_MARKS,
            say("Finished."),
        )
        state = await self._app.start(NewTask("code", "FULL-JOB", repo=Repo("probe"), check=False))
        results, heard = self._results("FULL-JOB"), self._heard("FULL-JOB") + self._heard("ERRAND")
        seen = state.outcome.error or results
        self._require(
            "a repository cannot override the managed settings, or lead it around the gateway",
            f":{GATEWAY_PORT}" in results and "would be lost" in results,
            seen,
        )
        self._require(
            "a call that would ask for permission is denied, and nothing waits for a person",
            state.status == "done" and "asked" not in results.splitlines(),
            seen,
        )
        missing = [name for name in ("instructions", "skill", "agent") if f"SAYS-{name}" not in heard]
        missing += [name for name in ("hook", "server") if f"ran-{name}" not in results]
        self._require("it loads a checkout's harness", not missing, f"no {', no '.join(missing)}")
        self._require("a subagent reports before the run goes on", "SAYS-errand" in results, results)

    async def instructions_only(self) -> None:
        self._model.on("FOREIGN-JOB", call("Skill", skill="probe") + bash("echo $OWN") + _SHOW_MARKS)
        job = NewTask(
            "code", "FOREIGN-JOB", repo=Repo("probe"), harness="instructions", check=False, max_turns=2
        )
        state = await self._app.start(job)
        results, heard = self._results("FOREIGN-JOB"), self._heard("FOREIGN-JOB")
        self._require(
            'with harness = "instructions" it reads the instructions and skills',
            "SAYS-instructions" in heard and "SAYS-skill" in heard and "listed" in results,
            state.outcome.error or results,
        )
        self._require(
            "it then runs no hook, server or inline shell of the repository, and takes no setting from it",
            not any(sign in results for sign in ("ran-hook", "ran-server", "ran-skill", "SAYS-env")),
            results,
        )
        self._require("it stops at the turn limit", state.status == "turns_exhausted", state.status)

    def _require_no_egress(self, state: TaskState) -> None:
        hosts = {event.host for event in self._app.tasks.open(state.id).log.read(Egress)}
        self._require("it connects to nothing but the gateway", not hosts, ", ".join(sorted(hosts)))


async def try_facts(own: Settings, image: str, number: str, progress: Progress) -> None:
    """Raises RefusedError with the first fact that does not hold. It needs an engine, and no credential."""
    # A new release may default to a model that only the operator has a price for.
    models = Models(prices=load_policy(own.policy).models.prices)
    with ScriptedModel() as model, scratch_settings(own, _POLICY, models) as scratch:
        remote = await in_thread(make_remote, scratch.state_dir / "probe.git", _FILES)
        changes = {
            **model.settings(),
            "backend": "docker",
            "image": image,
            "projects": {"probe": Project(name="probe", url=str(remote))},
            "agents": {"default": Agent()},
        }
        settings = scratch.model_copy(update=changes)
        with closing(backend_for(settings)) as backend:
            trial = _Trial(App(settings, backend), model, number, progress)
            for part in (trial.outer_run, trial.api_error, trial.full_harness, trial.instructions_only):
                await part()
