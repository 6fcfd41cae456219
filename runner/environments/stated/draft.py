"""Gathers a job step by step, and keeps of each step what a sandbox can run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import dropwhile

from runner.base.text import one_line
from runner.checkout.core.layout import SANDBOX_HOME
from runner.config.environment import MAX_SERVICES, Service
from runner.environments.packages import FOR_SYSTEM_PACKAGE, is_in_image
from runner.environments.stated.commands import Reader, Traits
from runner.environments.stated.containers import Started, started_by
from runner.environments.stated.expressions import SECRET, UNKNOWN
from runner.environments.stated.failures import (
    asserts_an_output,
    judges,
    unforgiving,
    with_its_verdict,
)
from runner.environments.stated.images import Container, as_service
from runner.environments.stated.job import Command
from runner.environments.stated.kinds import kind_of_name, language_of, layers
from runner.environments.stated.rewrite import for_sandbox
from runner.environments.stated.shell import ASSIGNMENT, Statement, expanded, statements
from runner.environments.stated.step import Step
from runner.environments.stated.tasks import joined
from runner.environments.stated.variables import usable

_MANAGER = re.compile(r"(uv|poetry|pdm|pipenv|npm|pnpm|yarn|bun)(?:(?:==|@)([\w.]+)|[<>~=].*)?")
_INSTALLER = re.compile(
    r"(?:pip[x3]?|uv tool) install|npm (?:i|install)(?=(?: \S+){0,5} (?:-g|--global)\b)|corepack prepare"
)
_SYSTEM_INSTALL = re.compile(r"\b(?:apt-get|apt|apk|dnf|yum)(?: -\S+)* (?:install|add) (.*)")
_EXPORT = re.compile(r"""(?:echo|printf) .*>> *"?\$\{?GITHUB_(ENV|OUTPUT|PATH)\}?"?""", re.DOTALL)
_FUNCTION = re.compile(r"(?:function +)?([\w-]+) *\(\)\s*\{")
_WRITES_AS_ROOT = re.compile(r"(?:>|^(?:rm|mkdir|chmod|ln|mv|cp|tee) .*) */(?:etc|usr|opt|var)/\S*( *<<.*)?$")
_CAPTURES = re.compile(r"(export +)?\w+=\$\(.*\)")
_MAX_INLINED = 4


@dataclass(frozen=True)
class Kept:
    command: Command
    traits: Traits
    in_background: bool = False


class Draft:
    def __init__(self, reader: Reader, file: str, name: str, checkout: str) -> None:
        self.reader, self.file, self.name, self.checkout = reader, file, name, checkout
        self.env: dict[str, str] = {}
        self.env_of_tests: dict[str, str] | None = None
        """`env` as the first test had it. What is exported later belongs to the later commands alone."""
        self.outputs: dict[str, str] = {}
        """What the latest step wrote to $GITHUB_OUTPUT."""
        self.versions: dict[str, str] = {}
        self.tools: list[str] = []
        self.services: dict[str, Service] = {}
        self.dropped: list[str] = []
        self.lost_tests: list[str] = []
        """Each command with tests that cannot run, and why."""
        self.lacks = ""
        """Why none of it can run."""
        self.missing_services = 0
        self.kept: list[Kept] = []
        self._misses_download = False
        self._ahead: list[str] = []
        self.path: list[str] = []

    def add_service(self, container: Container) -> None:
        name = re.sub(r"[^\w.-]", "-", container.name, flags=re.ASCII).strip(".-")[:63] or "service"
        if not (service := as_service(container)):
            self.missing_services += 1
            self.dropped.append(f"the service {one_line(container.image or name, 80)}, which is not shipped")
        elif (
            all(service.port != one.port for one in self.services.values())
            and len(self.services) < MAX_SERVICES
        ):
            self.services[name] = service

    def add_packages(self, names: list[str]) -> None:
        for name in (name.partition("=")[0] for name in names[:100] if re.match(r"[a-z]", name)):
            if tool := FOR_SYSTEM_PACKAGE.get(name):
                self.tools.append(tool)
            elif not is_in_image(name):
                self.dropped.append(f"the system package {one_line(name, 80)}")

    def run(self, script: str, folder: str = "", env: Mapping[str, str] = {}) -> None:
        self._script(script, Step(self._inside("", folder), dict(env)))

    def forgive(self, since: int) -> None:
        """CI ignores how the commands from that one on end. Unless they are tests, they decide nothing."""
        if any("test" in one.traits.kinds for one in self.kept[:since]):
            self.kept[since:] = [
                one for one in self.kept[since:] if not one.traits.is_unknown or "test" in one.traits.kinds
            ]

    def _inside(self, folder: str, path: str) -> str:
        is_whole = f"{path}/".startswith(f"{self.checkout}/")
        return joined("", f".{path.removeprefix(self.checkout)}") if is_whole else joined(folder, path)

    def _script(self, script: str, shell: Step) -> None:
        self.reader.spend(1 + len(script) // 200)
        found = statements(script)[:200]
        for at, statement in enumerate(found):
            # Searching a command can take the square of its length. A here-document is read line by line.
            pieces = statement.text.split("\n") if "<<" in statement.marks else [statement.text]
            self.reader.spend(1 + (max(map(len, pieces)) // 200) ** 2)
            if not (statement.is_simple and self._changes_state(statement, shell)):
                for one in self._unforgiving(statement, found[at + 1 :], shell):
                    self._statement(one, shell)

    def _unforgiving(self, statement: Statement, later: Sequence[Statement], shell: Step) -> list[Statement]:
        def is_test(text: str) -> bool:
            return any("test" in self._traits(one, shell).kinds for one in statements(for_sandbox(text))[:20])

        if statement.is_simple or not is_test(statement.text):
            return [statement]
        found = [one for text in unforgiving(statement, later, is_test) for one in statements(text)]
        return [
            replace(one, text=with_its_verdict(one, later, is_test)) if is_test(one.text) else one
            for one in found
        ]

    def _traits(self, statement: Statement, shell: Step) -> Traits:
        found = self.reader.traits(statement, shell.folder)
        for words in statement.calls:
            found |= shell.functions.get(words[0], Traits())
        return found

    def _value(self, text: str, shell: Step) -> str:
        here = f"{self.checkout}/{shell.folder}".rstrip("/")
        known = {"HOME": SANDBOX_HOME, "PWD": here, "GITHUB_WORKSPACE": self.checkout, "RUNNER_TEMP": "/tmp"}
        return expanded(text.replace("$(pwd)", here), known | self.env | shell.env)

    def _changes_state(self, statement: Statement, shell: Step) -> bool:
        """Takes in a statement that only moves, sets a variable or names a tool."""
        words = statement.calls[0]
        line = " ".join(words)
        assigned = [ASSIGNMENT.match(word) for word in words[words[0] == "export" :]]
        if words[0] in ("cd", "pushd", "popd"):
            shell.folder = self._inside(shell.folder, self._value(words[-1], shell)) if words[1:] else ""
        elif all(assigned):
            values = {found[1]: self._value(found[2], shell) for found in assigned if found}
            if re.search(r"[$`]", "".join(values.values())) or "PATH" in values:
                shell.ahead.append(statement.text)
            else:
                shell.env |= values
        elif found := _EXPORT.fullmatch(statement.text):
            self._export(found[1], self._value(words[-1], shell), shell)
        elif words[0] in ("source", "."):
            if self._inside(shell.folder, words[-1]) in self.reader.tasks.files or words[-1].endswith(".env"):
                shell.ahead.append(statement.text)
        elif words[0] == "set":
            shell.ahead += [statement.text] if re.search(r" [-+]a|allexport", line) else []
        elif found := _SYSTEM_INSTALL.search(self._value(line, shell)):
            self.add_packages(found[1].split())
        elif found := _INSTALLER.search(line):
            wanted = [word for word in line[found.end() :].split() if word[0] != "-" and word != "pip"]
            managers = [one for word in wanted if (one := _MANAGER.fullmatch(self._value(word, shell)))]
            self.versions |= {
                one[1]: one[2] or self.versions.get(one[1], "") for one in managers if one[1] != "npm"
            }
            return 0 < len(managers) == len(wanted) and "-r" not in words
        else:
            return False
        return True

    def _export(self, target: str, text: str, shell: Step) -> None:
        name, _, value = text.partition("=")
        if target == "PATH":
            self.path += [] if re.search(rf"[$`:\0{UNKNOWN}{SECRET}]|^[^/]", text) else [text]
        elif target == "OUTPUT":
            self.outputs[name] = UNKNOWN if re.search("[$`]", value) else value
        elif re.search("[$`]", value) and usable({name: value}):
            earlier = [one for one in shell.assigning(value) if one not in self._ahead]
            self._ahead += [*earlier, f'export {name}="{value}"']
        else:
            self.env[name] = value

    def _statement(self, statement: Statement, shell: Step) -> None:
        if statement.marks == {"(", ")", "&&"} and statement.text[0] + statement.text[-1] == "()":
            return self._script(statement.text[1:-1], deepcopy(shell))
        if started := started_by(statement, self.reader.tasks.files, shell.folder, self.env | shell.env):
            return self._start(started, shell)
        text = for_sandbox(statement.text)
        if not (rewritten := statements(text)):
            return None
        if "if" in statement.marks and _only_assigns(rewritten[0]):
            return shell.ahead.append(text)
        traits = self._traits(rewritten[0], shell)
        if "test" in traits.kinds and not traits.needs and (defined := _FUNCTION.match(text)):
            shell.functions[defined[1]] = traits
            return shell.ahead.append(rewritten[0].text)
        if text.endswith("&") and "test" in traits.kinds:
            # Nothing waits for it, so it cannot fail.
            traits = replace(traits, kinds=traits.kinds - {"test"} | {"work"}, tested=frozenset())
        elif not traits.needs and self._judges(rewritten[0], shell) and not re.search("GITHUB_", text):
            traits |= Traits(frozenset({"test"}))
        is_test, shown = bool(traits.kinds & {"test", "browser"}), f"`{one_line(text, 80)}`"
        needs = traits.needs
        if needs and self._inlined(rewritten[0], shell):
            return None
        if is_test and not traits.kinds & {"docker", "browser"} and not text.startswith("sudo "):
            needs = []  # A script's tests may well run though one of its downloads fails.
        if re.search(r"^(/|\.\.)|[$" + UNKNOWN + "]", shell.folder):
            needs = ["a folder outside the checkout"]
        elif self._misses_download and shell.folder not in self.reader.tasks.files:
            needs = ["a folder that is downloaded"]
        elif _WRITES_AS_ROOT.search(text.partition("\n")[0] if "<<" in statement.marks else text):
            needs = ["root"]
        elif not is_test and re.search(f"[{UNKNOWN}{SECRET}]", statement.text):
            needs = needs or ["a secret" if SECRET in statement.text else "a value that only CI has"]
        if is_test and needs:
            self.lost_tests.append(f"{shown} needs {needs[0]}")
        elif not is_test and self._is_beside_the_point(rewritten[0], traits):
            pass
        elif needs:
            self.dropped.append(f"{shown}, which needs {needs[0]}")
            if re.search("playwright|cypress", text) and re.search("(?i)e2e|end.to.end|browser", self.name):
                self.lacks = "it needs a browser"
            self._misses_download |= "internet" in traits.kinds
        else:
            self._keep(rewritten[0], text, traits, shell)
        if (capture := _CAPTURES.fullmatch(text)) and not (needs or is_test):
            shell.ahead.append(text)
            shell.captures.update([] if capture[1] else [text])
        return None

    def _judges(self, statement: Statement, shell: Step) -> bool:
        since = [*dropwhile(lambda one: "test" not in one.traits.kinds, self.kept)]
        if (since or kind_of_name(self.name) == "test") and asserts_an_output(
            statement, shell.assigning(statement.text)
        ):
            return True
        return bool(since) and judges(statement, [one.command.text for one in since[-10:]])

    def _is_beside_the_point(self, statement: Statement, traits: Traits) -> bool:
        if re.search(r"GITHUB_(ENV|OUTPUT|PATH|STEP_SUMMARY)|^corepack ", statement.text):
            return True
        if statement.text.partition("\n")[0].rstrip(" {").endswith("()"):
            return True
        return "deploy" in traits.kinds or traits.kinds <= (
            set() if traits.writes and traits.kinds == {"noise"} else {"noise", "lint", "outside linter"}
        )

    def _inlined(self, statement: Statement, shell: Step) -> bool:
        """Takes a task's own commands in its place, since some of them cannot run."""
        called = self.reader.called(statement.calls[0], shell.folder) if statement.is_simple else []
        if (
            not called
            or shell.depth >= _MAX_INLINED
            or not all(one.scripts and one.stands_alone for one in called)
        ):
            return False
        chain = layers(statement.calls[0])
        is_script = language_of(chain[0][0]) == "node"
        if len(chain) > 1 or (
            is_script and not self.reader.traits(statement, shell.folder).kinds & {"test", "docker"}
        ):
            return False
        env = shell.env | {
            found[1]: found[2] for word in statement.calls[0] if (found := ASSIGNMENT.match(word))
        }
        ahead = [
            *shell.preamble(statement.text),
            *(['PATH="$PWD/node_modules/.bin:$PATH"'] if is_script else []),
        ]
        for one in called:
            for script in one.scripts[:100]:
                inner = Step(one.folder, {**env}, [*dict.fromkeys(ahead)], shell.depth + 1)
                self._script("\n".join([*one.exports, script]), inner)
        return True

    def _start(self, started: Started, shell: Step) -> None:
        for container in started.containers:
            self.add_service(container)
        if started.script and shell.depth < _MAX_INLINED:
            self.versions = {**started.versions, **self.versions}
            self.env |= started.env
            self._script(started.script, Step(started.folder, {**shell.env}, depth=shell.depth + 1))

    def _keep(self, statement: Statement, text: str, traits: Traits, shell: Step) -> None:
        if text.endswith("&"):
            text += (
                " sleep 3"  # So that a server listens before the tests, and the text can be joined to more.
            )
        if "tox" in traits.programs and statement.is_simple and "test" in traits.kinds:
            text = self._with_tox_environment(text, shell)
        whole = "\n".join([*self._ahead, *shell.preamble(text), text])
        self.reader.spend(len(whole) // 2000)
        places = {"GITHUB_WORKSPACE": self.checkout, "RUNNER_TEMP": "/tmp", "RUNNER_OS": "Linux"}
        places |= {name: shell.env[name] for name in shell.env.keys() & {"GITHUB_ACTION_PATH"}}
        if self.env_of_tests is None and "test" in traits.kinds:
            self.env_of_tests = {**self.env}
        first = self.env if self.env_of_tests is None else self.env_of_tests
        later = {name: value for name, value in self.env.items() if first.get(name) != value}
        env = {name: value for name, value in places.items() if name in whole} | usable(later | shell.env)
        installs = "install" in traits.kinds and traits.kinds <= {"install", "noise"}
        in_background = "&" in statement.marks
        command = Command(
            for_sandbox(whole) if whole != text else text,
            shell.folder,
            env,
            installs,
            not traits.programs.isdisjoint(("tox", "nox")),
            tuple(sorted(traits.test_calls)),
            traits.kinds - {"noise", "outside linter"} == {"program"},
            ("test" in traits.kinds or traits.is_unknown) and not in_background,
            text,
        )
        self.kept.append(Kept(command, traits, in_background))

    def _with_tox_environment(self, text: str, shell: Step) -> str:
        """CI has a plugin choose by its Python. Without it, tox would run every environment."""
        is_chosen = re.search(r" -[efm]", text.partition("tox")[2]) or "TOXENV" in self.env | shell.env
        return (
            text
            if is_chosen
            else re.sub(r"\btox( run(-parallel)?| [rp]\b)?(?!\S)", r"\g<0> -e py", text, count=1)
        )


def _only_assigns(statement: Statement) -> bool:
    calls = (words for words in statement.calls if words[0] not in ("[", "[[", "test"))
    return all(words[0] == "export" or all(map(ASSIGNMENT.match, words)) for words in calls)


@dataclass(frozen=True)
class Variants:
    """One job of a file, with a draft for each entry of its matrix, the most ordinary first."""

    drafts: Iterator[Draft]
    on_every_change: bool
