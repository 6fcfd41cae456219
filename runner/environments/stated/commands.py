"""Tells what a statement does, through the tasks and scripts that it calls, and what it needs."""

import re
from dataclasses import dataclass, replace

from runner.base.errors import UsageError
from runner.environments.stated.kinds import (
    NEEDS,
    kind_of_call,
    kind_of_name,
    language_of,
    layers,
    program_of,
)
from runner.environments.stated.shell import Statement, operands, statements
from runner.environments.stated.tasks import NODE_MANAGERS, NODE_OPTIONS, Called, Tasks, joined

_IN_CONTAINER = re.compile(r"(docker|podman)([ -]compose( \S+)*?)? (run|exec) ")
_LOOPS_OVER_TESTS = re.compile(
    r"""for (\w+) in [^;\n]*\btests?[/_][^;\n]*[;\n](?s:.*?)"""
    r"""(?:\bdo|\bif|[;\n!])\s*(?:(?:bash|sh|python3?|node) +)?"?(?:\./)?\$\{?\1\b"""
)
_INTO_A_FILE = re.compile(r"""(?<![\d&>])>>? *(?!/dev/|[&>]|"?\$\{?GITHUB_)\S""")
_PLACEHOLDER = re.compile(r"(echo [^;&|\n]*|true|exit \d)( *(&&|;) *exit \d)?")
_MAX_DEPTH = 6
_MAX_STEPS = 10_000


@dataclass(frozen=True)
class Traits:
    kinds: frozenset[str] = frozenset()
    programs: frozenset[str] = frozenset()
    tested: frozenset[str] = frozenset()
    """The languages whose tests it runs."""
    test_calls: frozenset[str] = frozenset()
    """The commands that run them."""
    writes: bool = False
    """Whether it sends output into a file. So `echo` and `cat` write the files that tests read."""

    def __or__(self, other: "Traits") -> "Traits":
        return Traits(
            self.kinds | other.kinds,
            self.programs | other.programs,
            self.tested | other.tested,
            self.test_calls | other.test_calls,
            self.writes or other.writes,
        )

    @property
    def is_unknown(self) -> bool:
        """Whether it does work, and is not known to build or install."""
        return "work" in self.kinds and not self.kinds & {"build", "install", "program"}

    @property
    def needs(self) -> list[str]:
        return [need for kind, need in NEEDS.items() if kind in self.kinds]


class Reader:
    """Follows a command into the tasks and scripts that it calls."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self._known: dict[Called, Traits] = {}
        self._left = _MAX_STEPS

    def begin_file(self) -> None:
        self._left = _MAX_STEPS

    def spend(self, steps: int = 1) -> None:
        """Matrices, aliases and calls multiply a file's steps, so the work on one file is bounded."""
        self._left -= steps
        if self._left < 0:
            raise UsageError(f"With all that it calls, it has more than the limit of {_MAX_STEPS:,} steps.")

    def traits(self, statement: Statement, folder: str, depth: int = 0) -> Traits:
        found = Traits(frozenset({"test"} if _LOOPS_OVER_TESTS.match(statement.text[:2000]) else ()))
        found |= Traits(writes=">" in statement.marks and bool(_INTO_A_FILE.search(statement.text)))
        for words in statement.calls[:100]:
            self.spend()
            if words[0] == "cd" and len(words) == 2:
                folder = joined(folder, words[1])
            found |= self._of_call(words, folder, depth)
        return found

    def called(self, words: tuple[str, ...], folder: str) -> list[Called]:
        return next(filter(None, (self.tasks.called(layer, folder) for layer in layers(words))), [])

    def _of_call(self, words: tuple[str, ...], folder: str, depth: int) -> Traits:
        if not (chain := layers(words)):
            return Traits(frozenset({"noise"}))
        programs = [program_of(layer[0]) for layer in chain]
        last = chain[-1]
        if called := self.called(words, folder):
            found = Traits()
            for one in called:
                found |= self._of_task(one, depth)
        else:
            is_plain = programs[-1] not in NODE_MANAGERS or last[-1] in ("--version", "-v")
            rest = last[1:] if is_plain else operands(last[1:], NODE_OPTIONS)
            if not is_plain and rest and depth < _MAX_DEPTH and kind_of_call((programs[-1], *rest)) == "work":
                return Traits(programs=frozenset(programs)) | self._of_call(
                    rest, folder, depth + 1
                )  # `yarn jest`
            kind = kind_of_call((programs[-1], *rest))
            # Nobody measures the coverage of a script that is no test.
            found = Traits(frozenset({"test" if kind == "work" and "coverage" in programs else kind}))
            found |= Traits(test_calls=frozenset([" ".join(last)] if "test" in found.kinds else ()))
            found |= Traits(frozenset({"test"} if _hands_on_tests(last) else ()))
        is_untold = "test" in found.kinds and not found.tested
        tested = [name for name in map(language_of, reversed(programs)) if name][:1] if is_untold else []
        return found | Traits(frozenset(), frozenset(programs), frozenset(tested))

    def _of_task(self, called: Called, depth: int) -> Traits:
        if called not in self._known:
            self._known[called] = Traits()  # A task may call itself.
            self._known[called] = _with_name(called, self._of_scripts(called, depth + 1))
        return self._known[called]

    def _of_scripts(self, called: Called, depth: int) -> Traits:
        found = Traits()
        for script in called.scripts[:100] if depth < _MAX_DEPTH else ():
            folder = called.folder
            self.spend(len(script) // 200)
            for statement in statements(script)[:200]:
                if statement.is_simple and statement.calls[0][0] == "cd":
                    folder = joined(folder, statement.calls[0][-1])
                one = self.traits(statement, folder, depth)
                # A script that asks before it uses Docker or root may well do without.
                found |= (
                    replace(one, kinds=one.kinds - {*NEEDS}, programs=frozenset())
                    if statement.is_conditional
                    else one
                )
        return found


def _hands_on_tests(words: tuple[str, ...]) -> bool:
    """Whether it has root or a container run tests, which are then named as left out."""
    if "--exit-code-from" in words:
        return True
    if words[0] == "sudo":
        rests = [operands(words[1:], "-u")]
    else:
        rests = (
            [words[at:] for at in range(3, min(len(words), 40))]
            if _IN_CONTAINER.match(" ".join(words[:12]))
            else []
        )
    inner = [layers(rest)[-1] for rest in rests if layers(rest) and rest[0][:1].isalpha()]
    return any(language_of(one[0]) and kind_of_call(one) == "test" for one in inner)


def _with_name(called: Called, found: Traits) -> Traits:
    """A task's name decides where its commands leave it open."""
    named = kind_of_name(called.name) or ("test" if called.name == "check" and not called.scripts else "")
    if found.kinds & {"test", "browser"}:
        return found
    if named in ("lint", "deploy"):
        return Traits(frozenset({named}) | found.kinds & {"outside linter"})
    # A shell's own commands can make a test, and a change can fill a script that is still empty.
    is_placeholder = "." not in called.name and all(_PLACEHOLDER.fullmatch(one) for one in called.scripts)
    is_shell_test = found.kinds <= {"noise"} and not is_placeholder
    if named == "test" and called.scripts and not (is_shell_test or found.kinds & {"work", "docker"}):
        return found
    if named == "build" and ("install" in found.kinds or found.kinds - {"noise"} == {"program"}):
        return found
    return found | Traits(frozenset({named} if named else () if called.scripts else {"work"}))
