"""Sets the demo up (image, sample remote, scripted model, settings of its own) and reports on it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import typer

from runner.app import App
from runner.cli.chart import team_fields
from runner.cli.common import note, print_json, say
from runner.cli.driving import drive
from runner.cli.summary import print_summary
from runner.config.settings import Agent, Project
from runner.demo import job, sample
from runner.demo.scripted_api import ScriptedModel
from runner.demo.team import OBJECTIVE, script_team
from runner.providers.choice import provider_of
from runner.store.task_state import TaskState
from runner.tasks.new import NewTask
from runner.timeline.export import write_timeline
from runner.views.results import task_fields

AGENT = "demo"
_LIVE_MODEL = "haiku"
_LIVE_BUDGET_USD = 0.25


@dataclass(frozen=True)
class Stage:
    app: App
    remote: Path
    scripted: bool


@contextmanager
def staged(script: Callable[[ScriptedModel], None] | None) -> Iterator[Stage]:
    """Without a script the model is the real one. The user's projects and MCP servers stay out of it."""
    covey = App()
    own = covey.settings
    if script is None:
        provider_of(own)
    if own.backend == "docker" and not own.image:
        covey.build_image(None, note)
    own.state.demos.mkdir(exist_ok=True)
    remote = sample.make_remote(Path(tempfile.mkdtemp(prefix="", dir=own.state.demos)) / "shop.git")
    changes: dict[str, Any] = {
        "projects": {"shop": Project(name="shop", url=str(remote), check="make test")},
        "agents": {AGENT: Agent(name=AGENT, policy="default")},
        "mcp": {},
    }
    with ExitStack() as stack:
        if script:
            model = stack.enter_context(ScriptedModel())
            script(model)
            changes |= model.settings()
            note(
                "Only the model is scripted, so its cost is notional. "
                "The containers, Claude Code, git and the tests are real."
            )
        yield Stage(App(own.model_copy(update=changes), covey.backend), remote, script is not None)


def play_job(*, live: bool, as_json: bool) -> NoReturn:
    request = NewTask("run", job.TASK, AGENT)
    if live:
        request = NewTask("run", job.TASK, AGENT, budget_usd=_LIVE_BUDGET_USD, model=_LIVE_MODEL)
    with staged(None if live else job.script_job) as stage:
        state = drive(partial(stage.app.start, request))
    report(stage, state, as_json)


def play_team(as_json: bool) -> NoReturn:
    request = NewTask("team", OBJECTIVE, AGENT)
    with staged(script_team) as stage:
        state = drive(partial(stage.app.start, request))
    report(stage, state, as_json)


def report(stage: Stage, state: TaskState, as_json: bool) -> NoReturn:
    """The branches are read back from the remote. The demo succeeds only if one is there."""
    timeline = stage.remote.with_name("timeline.html")
    write_timeline(stage.app.tasks.open(state.id), timeline)
    heads = sample.git(stage.remote, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads")
    branches = {name: commit for name, commit in map(str.split, heads.splitlines()) if name != "main"}
    if as_json:
        places = {"remote": str(stage.remote), "branches": branches, "timeline": str(timeline)}
        print_json({**task_fields(state), **team_fields(state), "scripted": stage.scripted, **places})
    else:
        print_summary(state)
        say(f"\nOn the sample's remote, {stage.remote}", bold=True)
        for name in branches:
            say(sample.git(stage.remote, "log", "--stat", f"--format=%h %s ({name})", f"main..{name}"))
        if not branches:
            say("  no new branch", color="red")
        say(f"\nTimeline: {timeline.as_uri()}")
        if stage.scripted:
            say('The model was scripted. With your own key: covey code . "Fix the failing test"')
    raise typer.Exit(0 if state.status == "done" and branches else 1)
