"""What a repository states about running its tests."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.config.environment import Service
from runner.environments.stated.kinds import language_of, program_of

# A single file of the project's own may test anything, in any way.
_ONE_FILE = re.compile(
    r"(node|tsx|ts-node) (?!(.* )?--test\b)|(?!(\S*/)?(manage|setup|run_?tests)\.py)\S+\.py\b"
)


@dataclass(frozen=True)
class Command:
    text: str
    """For bash, with no expression of the CI system left in it. It may have several lines."""
    folder: str = ""
    """Where it runs, from the top of the checkout. Empty for the top."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Its own variables, over the job's."""
    installs: bool = False
    """Whether it installs dependencies, as `npm ci` does, so that a lock file's command can replace it."""
    makes_environments: bool = False
    """Whether it comes to call tox or nox, which install packages as they start."""
    test_calls: tuple[str, ...] = field(default=(), compare=False)
    """The calls of test runners that it comes to, also through tasks and scripts."""
    only_adds_programs: bool = field(default=False, compare=False)
    """Whether it installs other people's programs and no more, as `go install` does."""
    may_test: bool = field(default=False, compare=False)
    """Whether it runs tests, or does something unknown."""
    unset: tuple[str, ...] = field(default=(), kw_only=True)
    """The variables of another job, beside which it runs."""
    gist: str = field(default="", compare=False)
    """Its text without the statements that only set the shell up."""

    @property
    def place(self) -> tuple[str, str]:
        """What makes it the same step as another job's."""
        return self.folder, self.text

    @property
    def calls_a_runner(self) -> bool:
        calls = (call for call in self.test_calls if not _ONE_FILE.match(call))
        return any(language_of(program_of(call.partition(" ")[0])) for call in calls)

    @property
    def is_script(self) -> bool:
        """Whether it may test something, though no language's runner will report on that."""
        return self.may_test and not self.calls_a_runner


@dataclass(frozen=True)
class Job:
    """One job of a CI file, or one task of a task runner, that runs tests."""

    file: str
    name: str
    tests: tuple[Command, ...]
    """Never empty."""
    before: tuple[Command, ...] = ()
    """For the setup: what the job runs first, without what needs root, Docker, secrets or the internet."""
    with_services: tuple[Command, ...] = ()
    """For the start of the check: what works on a service, as a migration does. Setup has no services."""
    languages: tuple[str, ...] = ()
    """Whose tests it runs, where that is known: python, node, go, jvm, rust, c, ruby, php and so on."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """By conda-forge's name (python, nodejs, go, openjdk, rust, uv, poetry, pnpm, bun), as the file has it.

    The value may be `3.10`, `20.x`, `lts/*` or `stable`, and is empty where the job names no version.
    """
    tools: tuple[str, ...] = ()
    """Further packages of conda-forge: the job's system packages, and programs that its commands call."""
    env: Mapping[str, str] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    """One phrase for each step, package or service that was left and that the tests might miss."""
    from_ci: bool = True
    afterwards: tuple[Command, ...] = field(default=(), compare=False)
    """What follows the last known test, up to the last step that may be one."""
    on_every_change: bool = False
    is_joined: bool = False
    """Whether it has the tests of further jobs."""
    twins: tuple[str, ...] = ()
    """The labels of the jobs, and of the entries of its matrix, that run its tests in another way."""

    @property
    def folder(self) -> str:
        return self.tests[0].folder

    @property
    def has_a_runner(self) -> bool:
        return any(test.calls_a_runner for test in self.tests)

    @property
    def label(self) -> str:
        return f"{self.file} ({self.name})"


@dataclass(frozen=True)
class Stated:
    jobs: tuple[Job, ...] = ()
    """Best first: CI's jobs, and then the task runners'."""
    left_out: tuple[str, ...] = ()
    """One sentence for each job with tests that cannot run in a sandbox."""
    services: Mapping[str, Service] = field(default_factory=dict)
    """Those of the compose files, for a candidate that comes from no job."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The variables that go with these services, from compose files and `.env` samples."""
    notes: tuple[str, ...] = ()
    """One sentence for each file that was passed over."""
    missed: tuple[str, ...] = ()
    """Phrases for what every change has to pass on Linux, and no job of `jobs` runs."""
