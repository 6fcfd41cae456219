"""`env` and `check`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NoReturn

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.cli.common import (
    BudgetUsd,
    Json,
    PolicyName,
    Ref,
    RepoName,
    Uncommitted,
    commands,
    examples,
    note,
    print_json,
    say,
)
from runner.cli.driving import drive
from runner.cli.shell import named_task, under_its_task
from runner.cli.summary import print_check
from runner.environments.environment import FILE
from runner.environments.picks import Pick
from runner.environments.recipes import all_of
from runner.environments.resolve import Sources, read_sources
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.views.results import last_check, task_fields

app = commands()


@app.command(
    epilog=examples("covey env .", "covey env shop --ref v2.1 --json", "covey env . --learn --budget 2")
)
def env(
    repo: RepoName,
    ref: Ref = None,
    include_uncommitted: Uncommitted = False,
    learn: Annotated[
        bool, typer.Option("--learn", help="Have an agent propose a file, which the host verifies.")
    ] = False,
    budget: BudgetUsd = None,
    policy: PolicyName = None,
    as_json: Json = False,
) -> None:
    """Show a project's tools, setup, services and check, and where each came from. Only --learn runs them."""

    if learn:
        _learn(
            NewTask("learn", policy=policy, budget_usd=budget, repo=Repo(repo, ref, include_uncommitted)),
            as_json,
        )
    if budget is not None or policy:
        raise UsageError("--budget and --policy are for --learn. Add that, or leave them out.")
    covey = App()
    with covey.repos.peek(Repo(repo, ref, include_uncommitted), note) as checkout:
        sources = read_sources(covey.settings, checkout)
        picks = sources.remembered()
    environment, parts = sources.environment(picks or sources.first), _parts(sources, picks)
    environment = replace(environment, notes=(*environment.notes, *sources.detected.jobs_left_out))
    if as_json:
        return print_json({**environment.as_json(), "parts": parts})
    for key, origin in environment.origins.items():
        say(f"{key}  ({origin})".replace("\n", "\\n"), bold=True)
        say("\n".join(f"    {line}" for line in environment.text_of(key).split("\n")))
    if environment.path:
        say("PATH  (detected)", bold=True)
        say(f"    {':'.join(environment.path)}:$PATH")
    for part in parts if sources.has_a_choice else ():
        _print_candidates(part)
    for text in environment.notes:
        note(text)
    if not environment.origins:
        say(f"Nothing is declared or detected. The project's settings or {FILE} can declare an environment.")
    return None


def _learn(new: NewTask, as_json: bool) -> NoReturn:
    """Only a verified file goes to stdout, so that it can be redirected."""
    state = drive(partial(App().start, new))
    text, is_verified = state.outcome.result, state.status == "done"
    check = state.checks[-1] if text and state.status != "blocked" else None
    if as_json:
        found = {"check": check and last_check(state), "environment": text if check else None}
        print_json({**task_fields(state), "verified": is_verified, **found})
    elif check and is_verified:
        say(text.rstrip("\n"))
        note(f"Verified for ${state.cost_usd:.4f}. {check.summary} Read the file, and commit it as {FILE}.")
    else:
        note(f"The last proposal, which is not verified:\n{text}" if check else text)
        note(f"{state.outcome.error or state.status} `covey show {state.id}` has the rest.")
    raise typer.Exit(0 if is_verified else 1)


def _parts(sources: Sources, picks: Sequence[Pick] | None) -> list[dict[str, Any]]:
    return [
        {
            "name": suite.name,
            "folder": suite.folder,
            "chosen": pick.index if picks and not pick.failure else None,
            "added": [*pick.tools, *pick.packages],
            "failure": pick.failure or None,
            "candidates": [
                {
                    "from": recipe.label,
                    "tools": recipe.tools,
                    "setup": " && ".join(recipe.setup) or None,
                    "check": all_of(recipe.checks),
                    "services": [*recipe.services],
                    "dropped": recipe.job.dropped if recipe.job else (),
                }
                for recipe in suite.recipes
            ],
        }
        for suite, pick in zip(sources.suites, picks or sources.first, strict=True)
        if suite.runs
    ]


def _print_candidates(part: dict[str, Any]) -> None:
    state = "none works" if part["failure"] else "not tried yet" if part["chosen"] is None else "tried"
    say(one_line(f"candidates for {part['name']}  ({state})"), bold=True)
    for index, candidate in enumerate(part["candidates"]):
        mark = ", with ".join(["  <- chosen", *filter(None, [" ".join(part["added"])])])
        source = ", with the service ".join([candidate["from"], *candidate["services"]])
        say(f"    {index + 1}. {one_line(source)}{mark * (index == part['chosen'])}")
        for key in ("setup", "check"):
            if candidate[key]:
                say(f"       {key}: {one_line(candidate[key], 100)}")
        if index == (part["chosen"] or 0) and candidate["dropped"]:
            say(f"       without: {one_line('; '.join(candidate['dropped']), 500)}")


@app.command(epilog=examples("covey check .", "covey check 4f1a2c --json"))
def check(
    repo: RepoName,
    ref: Ref = None,
    include_uncommitted: Uncommitted = False,
    policy: PolicyName = None,
    as_json: Json = False,
) -> None:
    """Run a project's check in a sandbox, on a clean clone with a checkout's changes. Needs no model.

    The check is the project's test command, which `covey env` shows. The exit status is 0 only if it passed.
    For a task, it runs under that task's policy, and the verdict becomes the task's.
    """

    covey, new = App(), NewTask("check", policy=policy, repo=Repo(repo, ref, include_uncommitted))
    state = drive(partial(covey.start, under_its_task(covey, new, named_task(covey, repo))))
    result = last_check(state)
    if as_json:
        print_json(result)
    else:
        print_check(state.checks[-1], most_lines=60)
        if refused := ", ".join(host for host, _ in state.refused_hosts.most_common(5)):
            say(f"  Refused {refused}. `covey policy learn {state.id}` prints the lines to add.")
        say(f"  All output: covey logs {state.id}")
    raise typer.Exit(0 if result["passed"] else 1)
