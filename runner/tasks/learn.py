"""The work of `covey env --learn`: a sub-run proposes an environment, and the host verifies it."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, replace

from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.base.text import paragraphs, printable
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import tree_of
from runner.checkout.publish.candidate import Candidate
from runner.checks.check import Checker, checker_for
from runner.claude.launch import Conversation
from runner.environments.baseline import BaselineFiles
from runner.environments.environment import FILE, Environment
from runner.environments.proposal import FRAME, attempt, first_prompt, next_prompt, proposal_in
from runner.permission.approval import Pending, require_permission
from runner.permission.call import Caller, Plan, never
from runner.policy.egress import winning_rule
from runner.policy.hosts import split_authority
from runner.runs.context import TaskContext
from runner.runs.inbox import Inbox
from runner.runs.policy import turn_limit
from runner.runs.spec import RunResult, new_run_id
from runner.runs.sub_run import locked, run_in_checkout
from runner.store.check import Check
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for

MOST_PROPOSALS = 4


@dataclass(frozen=True)
class Learn:
    """The task is done only with a verified file. Its result is the last file that the host has run."""

    repo: Repo | None = None
    """None for a resumed task, which begins again in its checkout."""

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        caller, state = Caller(task, None), task.record.fold()
        known = Repo(state.checkout) if state.checkout else self.repo
        checkout = await checkout_for(caller, known or Repo(state.request.repo, state.request.ref), stop)
        async with locked(task, checkout):
            tree = await in_thread(tree_of, checkout.git, checkout.baseline)
            values = {"cwd": checkout.sandbox_path, "task": state.request.text}
            try:
                plan = Plan(never, values, checkout.project, checkout, tree, runs_harness=True)
                await require_permission(caller, "dev:agent", plan)
            except Pending as pending:
                return Outcome("blocked", str(pending), correlation_key=pending.correlation_key)
            baseline = Candidate(checkout.baseline, tree, checkout.baseline, checkout.ref)
            checker = await in_thread(lambda: checker_for(caller, checkout, baseline, asked=True))
            return await _learn(checker, stop)


async def _learn(checker: Checker, stop: Stop) -> Outcome:
    checkout, session = checker.checkout, str(uuid.uuid4())
    environment, attempts = await _attempts(checker, stop)
    prompt, earlier = first_prompt(attempts), await in_thread(_committed, checkout)
    tried, why = "", ""
    for number in range(MOST_PROPOSALS):
        result = await _ask(checker, environment, prompt, session, stop, resume=number > 0)
        try:
            text = await in_thread(proposal_in, checkout.path, result.result, earlier)
            if stop.is_set() or not result.started or (number and text == earlier):
                break
            earlier, proposed = text, replace(checker, proposed=_legible(text))
            environment = await in_thread(proposed.environment)
            await in_thread(proposed.require_check)
        except UsageError as error:
            why, output, can_go_on = str(error), "", True
        else:
            check, tried = (await proposed.run(stop, reuse="never")).check, text
            if not (why := _objection(check)):
                return Outcome("done", text)
            why = " ".join(filter(None, (_only_for_setup(checker, check), why)))
            output, can_go_on = check.output, not check.cut_off
        if result.status != "done" or not can_go_on:
            break
        prompt = next_prompt(why, output)
    if stop.is_set():
        return Outcome("stopped", tried, "Stopped before an environment was verified.")
    message = " ".join(filter(None, ("No environment was verified.", result.error, why)))
    return Outcome("failed" if result.status == "done" else result.status, tried, message, cause=result.cause)


async def _attempts(checker: Checker, stop: Stop) -> tuple[Environment, list[str]]:
    """Runs what is declared or detected today. Gives that environment, and each step with its ending."""
    try:
        if not (environment := await in_thread(checker.environment)).check:
            return environment, [*environment.notes]
    except UsageError as error:
        return Environment(), [str(error)]
    check = (await checker.run(stop, reuse="any")).check
    steps = [
        attempt(run.kind, run.assignment, "succeeded" if run.status == "done" else "failed", run.result)
        for run in checker.task.record.fold().runs.values()
        if run.kind in ("tools", "setup", "check")
    ]
    environment = await in_thread(checker.environment)
    return environment, [*environment.notes, *steps, f"In the end: {check.summary}"]


async def _ask(
    checker: Checker, environment: Environment, prompt: str, session: str, stop: Stop, *, resume: bool
) -> RunResult:
    task, spec = checker.task, checker.spec
    inbox, request = Inbox(task.record), task.record.fold().request
    conversation = Conversation(
        prompt=paragraphs(prompt, inbox.opening),
        frame=FRAME,
        max_turns=turn_limit(task.notify, spec.policy.sub, request.max_turns),
        session=session,
        resume=resume,
        model=request.model or task.agent.model,
        recap=first_prompt([]) if resume else "",
    )
    spec = replace(spec, id=new_run_id(), program=conversation, assignment=prompt, inbox=inbox)
    if spec.policy.sub.harness != "full":
        environment = await in_thread(replace(checker, asked=False).environment)
    return await run_in_checkout(task, spec, stop, _workbench(environment))


def _workbench(environment: Environment) -> Environment:
    """Its tools and services, as detected ones, so that the sub-run starts even where they fail."""
    origins = {
        key: replace(origin, kind="detected") if key.startswith(("tools", "services")) else origin
        for key, origin in environment.origins.items()
    }
    return replace(environment, setup=None, notes=(), origins=origins)


def _committed(checkout: Checkout) -> str:
    with suppress(UsageError):
        return BaselineFiles(checkout).text(FILE)
    return ""


def _legible(text: str) -> str:
    """A person is to read the file, and has to see all that it says."""
    if not text.strip():
        raise UsageError(f"The sub-run wrote no {FILE}.")
    if printable(text) != text:
        raise UsageError(f"{FILE} has control characters or invisible ones. Remove them.")
    return text


def _only_for_setup(checker: Checker, check: Check) -> str:
    """Says so where the latest setup failed, and was refused a host that a committed file's may reach."""
    runs = [run for run in checker.task.record.fold().runs.values() if run.kind == "setup"]
    if check.run or not runs or runs[-1].status == "done":
        return ""
    rules = checker.spec.policy.setup.egress
    refused = []
    for name in runs[-1].refused_hosts:
        with suppress(ValueError):  # A sandbox can ask for what is no host's name.
            refused += [name] if winning_rule(rules, *split_authority(name)) else []
    if not refused:
        return ""
    return (
        f"Its setup was refused {', '.join(refused[:5])}, which the policy has under [setup]. A setup that a "
        "sub-run wrote gets only the [sub] egress. Read the file, commit it, and run `covey check`."
    )


def _objection(check: Check) -> str:
    """Empty where the check verifies its environment."""
    if not check.passed:
        return check.summary
    if not (check.tests and check.tests["ran"]):
        return (
            "Its check succeeded, but the host counted no test in it. Run the project's test runner, "
            "and name its JUnit files in `reports` if the host does not recognise it."
        )
    return ""
