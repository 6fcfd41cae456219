"""What CI runs beside the job that a check rests on: further jobs, and steps after the last known test."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from runner.base.text import one_line
from runner.environments.recipes import Recipe
from runner.environments.stated.differences import other_way, selections
from runner.environments.stated.job import Command, Job

_MOST_JOINED = 3
_TESTS_A_SHARE = re.compile(
    r"(?i)unit(?!test)|integration|\btests?/\w| (-k|--filter|--project) |pytest.* -m "
)
_CHOOSES_TESTS = re.compile(r"(?i)integ|functional|acceptance|regress|doctest|\bslow\b")


def runner_first(jobs: Sequence[Job]) -> list[Job]:
    """A job of scripts alone may test a detail, so it never stands in for one that runs on every change."""
    main = next((job for job in jobs if job.has_a_runner and job.on_every_change), None)
    return sorted(jobs, key=lambda job: job is not main and not (job is jobs[0] and job.has_a_runner))


def with_shares_joined(jobs: list[Job]) -> list[Job]:
    """Where CI shares a part's tests out among jobs, these together come first."""
    shares = [job for job in jobs if any(_TESTS_A_SHARE.search(test.text) for test in job.tests)]
    if len(shares) < 2 or shares[0] is not jobs[0]:
        return jobs
    whole = shares[0]
    for job in shares[1 : 1 + _MOST_JOINED]:
        whole = _joined(whole, job, job.tests)
    return [whole, *jobs]


def fullest(jobs: Sequence[Job]) -> Job | None:
    """The first job, with the project's own scripts and other jobs' further tests, if there are any."""
    whole = replace(jobs[0], tests=(*jobs[0].tests, *jobs[0].afterwards))
    # Without a known runner, another job's script may well run the same tests in another build.
    if jobs[0].has_a_runner:
        others = [
            job
            for job in jobs[1:]
            if job.on_every_change and _further(job, whole) and _needs_no_other_setup(job, jobs[0])
        ]
        for job in others[:_MOST_JOINED]:
            whole = _joined(whole, job, _further(job, whole))
    return whole if whole.tests != jobs[0].tests else None


def held_against(recipe: Recipe, jobs: Sequence[Job], missed: Sequence[str]) -> Recipe:
    """With the steps and jobs that it leaves out, where no report of a runner would show that."""
    usual = [job for job in jobs if job.on_every_change]
    scripts = {step.place: (step, job.file) for job in reversed(usual) for step in _scripts(job)}
    run = [step for place, (step, _) in scripts.items() if place in recipe.steps]
    not_run = dict.fromkeys(
        (
            *(
                _naming(step, file, run)
                for place, (step, file) in scripts.items()
                if place not in recipe.steps
            ),
            *(f"the job {label}" for job in usual for label in _other_ways(job, recipe, usual[0])),
            *missed,
        )
    )
    own = {step.place for job in usual[:1] for step in job.tests if step.is_script}
    return replace(
        recipe, not_run=(*not_run,), has_test_scripts=bool(own) and own == {one.place for one in run}
    )


def _naming(step: Command, file: str, run: Sequence[Command]) -> str:
    is_variant = any((one.folder, one.gist) == (step.folder, step.gist) for one in run)
    place = f" in {one_line(step.folder, 80)}" if step.folder else ""
    return f"{'other variants of ' * is_variant}the step `{one_line(step.gist, 80)}`{place} of {file}"


def _other_ways(job: Job, recipe: Recipe, first: Job) -> tuple[str, ...]:
    """A guess stands in for the first call of a runner in its job, or else in the first job."""
    own = recipe.job or first
    main = next((test for test in own.tests if test.calls_a_runner), None)
    tests = tuple(test for test in own.tests if test is main or test.place in recipe.steps)
    own = replace(own, services=recipe.services, tests=tests)
    return (*(other_way(job, [own]) if job.has_a_runner else ()), *job.twins)


def _needs_no_other_setup(job: Job, first: Job) -> bool:
    """Otherwise its scripts test another build, such as a native image, which every check would pay for."""
    return all(step.installs or step in first.before for step in job.before)


def _further(job: Job, whole: Job) -> list[Command]:
    """Its scripts, and its calls of runners for other tests. Rust's and C's would each build anew."""
    may_share = job.services in ({}, whole.services) and {"rust", "c"}.isdisjoint(job.languages)
    shares = (test for test in job.tests if may_share and _CHOOSES_TESTS.search(" ".join(_news(test, whole))))
    return [*shares, *_scripts(job)]


def _news(test: Command, whole: Job) -> set[str]:
    return selections(test) - {
        key for one in whole.tests if one.folder == test.folder for key in selections(one)
    }


def _scripts(job: Job) -> list[Command]:
    return [step for step in (*job.tests, *job.afterwards) if step.is_script]


def _joined(whole: Job, job: Job, steps: Sequence[Command]) -> Job:
    """Each job's commands keep to its own variables. Only PATH is shared."""
    known = {test.place for test in whole.tests}
    tests = [one for one in steps if one.place not in known and (not one.calls_a_runner or _news(one, whole))]
    if not tests or (whole.services and job.services and job.services != whole.services):
        return whole
    own = {name: value for name, value in job.env.items() if name != "PATH" and whole.env.get(name) != value}
    foreign = tuple(name for name in whole.env if name != "PATH" and name not in job.env)
    folders = dict.fromkeys(folder for one in (whole, job) for folder in one.env.get("PATH", "").split(":"))
    path = ":".join(filter(None, folders))

    def apart(commands: Iterable[Command], done: Sequence[Command] = ()) -> list[Command]:
        return [replace(one, env={**own, **one.env}, unset=foreign) for one in commands if one not in done]

    # What it starts or migrates is for its own tests, and must not disturb those before them.
    ahead = apart(job.with_services, (*whole.with_services, *whole.tests))
    return replace(
        whole,
        name=", ".join(dict.fromkeys([*whole.name.split(", "), job.name])),
        is_joined=True,
        tests=(*whole.tests, *ahead, *apart(tests)),
        before=(*whole.before, *apart(job.before, whole.before)),
        tools=(*whole.tools, *job.tools),
        env={**whole.env, **({"PATH": path} if path else {})},
        services=whole.services or job.services,
    )
