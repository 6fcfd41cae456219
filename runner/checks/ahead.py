"""What is settled before a run in a checkout. The code that runs a check loads only if one has to run."""

from contextlib import suppress
from dataclasses import replace

from runner.base.errors import CoveyError, UsageError
from runner.base.stop import GivenUp, Stop
from runner.base.threads import in_thread, load
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import followed
from runner.checkout.publish.candidate import draft_candidate
from runner.environments.environment import FILE, Environment
from runner.environments.mends import mended
from runner.environments.picks import Pick
from runner.environments.resolve import Sources, read_sources
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.runs.policy import checkout_policy
from runner.runs.spec import Command, RunSpec
from runner.runs.steps import Prepared


def checkout_spec(caller: Caller, checkout: Checkout) -> RunSpec:
    """What the runs in a checkout have in common. Each brings its own program. It blocks."""
    return RunSpec(
        "sub",
        Command(()),
        checkout_policy(caller.task, checkout),
        checkout.sandbox_path,
        checkout=checkout,
        parent=caller.run,
        member=caller.member,
        account=caller.account,
    )


def sources_for_check(
    task: TaskContext, spec: RunSpec, target: Checkout, *, asked: bool, proposed: str | None = None
) -> Sources:
    """Where a person has `asked` for the check, the repository counts under any harness. It blocks."""
    trust = asked or spec.policy.sub.harness == "full"
    return read_sources(task.settings, target, trust=trust, proposed=proposed)


def require_check(checkout: Checkout, environment: Environment) -> None:
    if not environment.check:
        advice = f"Set `check` in the project's settings, or in {FILE} of the target branch."
        raise UsageError(" ".join([f"{checkout.name} has no check.", advice, *environment.notes]))


def command_ahead(task: TaskContext, spec: RunSpec, checkout: Checkout) -> str:
    """Empty where there will be no check. Raises where one was asked for and there is none. It blocks."""
    if (asked := task.record.fold().request.check) is False:
        return ""
    try:
        base, branch = _target_of(checkout)
    except CoveyError:
        return ""  # The run may mend what keeps its changes from being listed, and a push is checked anyway.
    sources = sources_for_check(task, spec, replace(checkout, baseline=base), asked=bool(asked))
    environment = sources.best(branch)
    if asked:
        require_check(checkout, environment)
    return environment.check or ""


async def choose_ahead(task: TaskContext, spec: RunSpec, stop: Stop) -> None:
    """Before a run in a checkout: choose, where there is a choice. The caller holds the checkout's lock."""
    checkout, trust = spec.checkout, spec.policy.sub.harness == "full"
    assert checkout
    # The run meets the same error, and tells of it.
    with suppress(GivenUp, CoveyError, OSError):
        own = await in_thread(lambda: read_sources(task.settings, checkout, trust=trust))
        # What worked before a lock file changed will do for the run. The check tries again.
        if own.has_a_choice and not await in_thread(own.has_worked):
            await _choose_on_the_target(Prepared(task, spec, checkout, Environment(), stop))


async def mend_setup(failed: Prepared) -> Environment | None:
    """A single candidate is not tried ahead of the run, so what its failure names is mended only now."""
    settings, checkout = failed.task.settings, failed.checkout
    with suppress(GivenUp, CoveyError, OSError):
        own = await in_thread(read_sources, settings, checkout)
        if any(
            mended(one, Pick(), failed.left_out, own.detected.requirements) for one in own.suites if one.runs
        ):
            await _choose_on_the_target(
                Prepared(failed.task, failed.spec, checkout, Environment(), failed.stop)
            )
            if (better := await in_thread(own.best)).facts != failed.environment.facts:
                return better
    return None


async def _choose_on_the_target(bare: Prepared) -> None:
    await load("runner.checks.candidates")
    from runner.checks.candidates import choose
    from runner.checks.trial import CutOff

    base, branch = await in_thread(_target_of, bare.checkout)
    sources = await in_thread(read_sources, bare.task.settings, replace(bare.checkout, baseline=base))
    with suppress(CutOff):
        await choose(bare, sources, base, branch)


def _target_of(checkout: Checkout) -> tuple[str, str]:
    if not followed(checkout):
        return checkout.baseline, checkout.ref
    candidate = draft_candidate(checkout)
    return candidate.base, candidate.target or ""
