"""Which policy a sub-run is under."""

from collections.abc import Callable

from runner.checkout.core.layout import Checkout
from runner.policy.resolve import sub_policy, tighter_harness
from runner.policy.tables import Policy, RunPolicy
from runner.runs.context import TaskContext


def checkout_policy(task: TaskContext, checkout: Checkout | None) -> Policy:
    """Its project's policy if it names one, else the task's. `--harness` can only tighten either."""
    policy = sub_policy(task.settings, task.policy, checkout.project if checkout else None)
    if checkout and is_a_forks(task, checkout):
        policy = with_sub(policy, home="private")
    asked = task.record.fold().request.harness
    if asked is None or asked == policy.sub.harness:
        return policy
    if tighter_harness(asked, policy.sub.harness) != asked:
        task.notify(
            f"--harness {asked} cannot loosen policy {policy.name}: the harness stays {policy.sub.harness}."
        )
        return policy
    return with_sub(policy, harness=asked)


def is_a_forks(task: TaskContext, checkout: Checkout) -> bool:
    """Whether its commit is on a forge, but on none of the project's branches and tags."""
    project = task.settings.projects.get(checkout.project or "")
    return bool(project and project.forge and not checkout.published)


def with_sub(policy: Policy, **values: str) -> Policy:
    return policy.model_copy(update={"sub": policy.sub.model_copy(update=values)})


def warn_without_egress(notify: Callable[[str], None], policy: Policy) -> None:
    """Warn before money is spent on a build that cannot fetch its dependencies."""
    if not policy.sub.egress:
        advice = "`covey init` writes a policy under which it can."
        if policy.chosen_by.startswith("projects."):
            advice = f"To allow that, name a policy that extends it in {policy.chosen_by}."
        notify(f"Policy {policy.name} allows no egress, so a sub-run cannot install packages. {advice}")


def turn_limit(notify: Callable[[str], None], rules: RunPolicy, asked: int | None) -> int:
    limit = rules.turns(asked)
    if asked and asked > limit:
        notify(f"A run was asked for more than the {limit} turns that its policy allows, and gets {limit}.")
    return limit
