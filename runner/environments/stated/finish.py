"""Makes a job of a draft: what belongs to the setup, what to the check, and which tools they call."""

import posixpath
import re
from dataclasses import replace

from runner.base.text import one_line
from runner.checkout.core.layout import SANDBOX_HOME
from runner.environments.packages import FOR_PROGRAM
from runner.environments.stated.draft import Draft, Kept
from runner.environments.stated.expressions import SECRET
from runner.environments.stated.job import Command, Job
from runner.environments.stated.kinds import kind_of_name, language_of
from runner.environments.stated.tasks import joined
from runner.environments.stated.variables import usable

_RUNTIMES = {"python": "python", "node": "nodejs", "go": "go", "jvm": "openjdk", "rust": "rust"}
_VERSIONED = (*_RUNTIMES.values(), "uv", "poetry", "pdm", "pipenv", "pnpm", "yarn", "bun")
_CLIENTS = ("postgresql", "mysql-client", "redis-server")
_PACKS = re.compile(
    r"(-m |\b(uv|poetry|pdm|hatch|flit) )build(?!\S)|\bsetup\.py .*\b[sb]dist|\bcargo package\b"
)
_USES_THE_PACKAGE = re.compile(r"\bdist\b|\.(whl|tar\.gz|crate)\b")
_PROGRAM = re.compile(r"(?:^|\b(?:python3?|node|tsx|bash|sh|go run) +)([\w.-]*[/.][\w./-]+)")
_INLINE = re.compile(r"\b(python3? -c|node -e) (?s:.*)\bassert|^for \w+ in \S*\*\.(py|[cm]?js|sh)\b")


def finished(draft: Draft, *, from_ci: bool = True) -> Job | None:
    """None where it runs no test that a sandbox can run."""
    testing = [index for index, one in enumerate(draft.kept) if "test" in one.traits.kinds]
    if not testing:
        return None
    kept = draft.kept[: testing[-1] + 1]
    before, with_services, tests = _phases(kept, testing[0], has_services=bool(draft.services))
    # What every test command is given, an agent that runs one test needs too. NODE_ENV changes an install.
    shared = {
        name: value
        for name, value in tests[0].env.items()
        if name != "NODE_ENV" and all(one.env.get(name) == value for one in tests)
    }
    env = usable(draft.env_of_tests or {}) | shared

    def own(commands: list[Command]) -> tuple[Command, ...]:
        return tuple(
            replace(one, env={k: v for k, v in one.env.items() if env.get(k) != v}) for one in commands
        )

    programs = sorted({program for one in kept for program in one.traits.programs})
    installed = " ".join(one.text for one in before if re.search(r"\b(install|add|i)\b", one.text))
    wanted = [
        *draft.tools,
        *(FOR_PROGRAM[name] for name in programs if name in FOR_PROGRAM and name not in installed.split()),
        *(_RUNTIMES[language] for language in map(language_of, programs) if language in _RUNTIMES),
    ]
    versions = {tool: "" for tool in wanted if tool in _VERSIONED} | draft.versions
    # A service brings its own client, of its own version.
    left = (*_VERSIONED, *(_CLIENTS if draft.services else ()))
    # CI's machines have these on PATH, where `go install` and `cargo install` put programs.
    homes = {"go": "go/bin", "cargo": ".cargo/bin"}
    path = [*draft.path, *(f"{SANDBOX_HOME}/{homes[name]}" for name in homes if name in programs)]
    secrets = usable({name: "" for name, value in draft.env.items() if SECRET in value})
    dropped = [*draft.dropped, *(f"the variable {name}, which is a secret" for name in secrets)]
    end = max((at + 1 for at, one in enumerate(draft.kept) if one.command.may_test), default=0)
    return Job(
        draft.file,
        one_line(draft.name, 80),
        own(tests),
        own(before),
        own(with_services),
        _languages(kept, versions),
        versions,
        tuple(dict.fromkeys(tool for tool in wanted if tool not in left)),
        env | ({"PATH": ":".join(["$PATH", *dict.fromkeys(path[-20:])])} if path else {}),
        draft.services,
        tuple(dict.fromkeys(dropped)),
        from_ci,
        own([one.command for one in draft.kept[len(kept) : end]]),
    )


def own_programs(draft: Draft) -> list[str]:
    """Of a job with no known test, the commands that run the project's own code, and so may test it."""
    if kind_of_name(f"{posixpath.basename(draft.file)} {draft.name}") in ("lint", "deploy"):
        return []

    def is_own(command: Command) -> bool:
        paths = (joined(command.folder, word) for word in _PROGRAM.findall(command.gist[:2000]))
        return any(path in draft.reader.tasks.files for path in paths) or bool(_INLINE.search(command.gist))

    commands = (one.command for one in draft.kept)
    return [one_line(one.gist, 80) for one in commands if one.may_test and is_own(one)]


def _phases(kept: list[Kept], first_test: int, *, has_services: bool) -> tuple[list[Command], ...]:
    """Once a command has used a service, those after it may depend on that, so they stay behind it."""
    before: list[Command] = []
    with_services: list[Command] = []
    tests: list[Command] = []
    for_tmp: list[Command] = []
    for index, one in enumerate(kept):
        kinds = one.traits.kinds
        # A script that is not known to build or install may wait for a service, and would never end in setup.
        uses_service = one.in_background or (has_services and ("service" in kinds or one.traits.is_unknown))
        only_packs = index > first_test and "test" not in kinds and _PACKS.search(one.command.text)
        if only_packs and not any(_USES_THE_PACKAGE.search(it.command.text) for it in kept[index + 1 :]):
            continue
        if "test" in kinds or (
            index > first_test and "install" not in kinds and not one.command.only_adds_programs
        ):
            tests.append(one.command)
        elif uses_service or (with_services and "install" not in kinds):
            with_services.append(one.command)
        else:
            before.append(one.command)
            # Each sandbox has a new /tmp.
            for_tmp += [one.command] if re.match(r"(mkdir|touch|cp) .*/tmp/", one.command.text) else []
    return before, [*for_tmp, *with_services], tests


def _languages(kept: list[Kept], versions: dict[str, str]) -> tuple[str, ...]:
    """By the runners that are called, or else by how the project is built, or by its only language."""
    tested = {language for one in kept for language in one.traits.tested}
    built = {language_of(program) for one in kept for program in one.traits.programs} & {"c"}
    stated = {language for language, tool in _RUNTIMES.items() if tool in versions}
    return tuple(sorted(tested or built or (stated if len(stated) == 1 else ())))
