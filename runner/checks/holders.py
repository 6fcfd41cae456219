"""Which files of one commit hold tests, by what is in them and what a runner reported, not by their names."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from runner.checkout.core.git import split_nul
from runner.checkout.core.layout import Checkout
from runner.checks import doc_tests
from runner.checks.imports import Modules
from runner.checks.test_parts import C_SUFFIXES, NODE_SUFFIXES, Graft, in_source_tests, is_data, is_test
from runner.environments.baseline import BaselineFiles, above
from runner.environments.stated.tasks import UNREADABLE

# git reads these too, so they keep to what POSIX and Python share.
_NODE_CALL = r"(describe|suite|it|test)(\.\w+)*\(\s*[\"'`]"
_NODE_FRAMEWORK = (
    r"(from |require\()[\"']((node|bun):test|tape?|ava|uvu|vitest|mocha|@jest/globals|@playwright/test)[\"']"
)
_DECLARES = {
    (".py",): r"^\s*(async )?def test",
    NODE_SUFFIXES: rf"^{_NODE_CALL}|{_NODE_FRAMEWORK}|import\.meta\.vitest",
    (".java", ".kt", ".groovy", ".scala"): r"^\s*@(Parameterized|Repeated)?Test\b",
    C_SUFFIXES: r"^\s*(START_TEST|TEST(_[FP])?|BOOST_AUTO_TEST_CASE)\s*\(|\bcmocka_unit_test\(",
    (".rb",): r"^RSpec\.describe\b|^\s*class .*<\s*(Minitest::Test|\S*TestCase)\b",
    (".php",): r"^(final )?class .* extends \S*TestCase\b",
    (".bats",): r"^@test ",
}
_MOST_READ = 50
_RUNNERS = ("pytest", "unittest", "globals")
_REACHES_OUT = re.compile(r"\b(subprocess|importlib|runpy|ctypes|pexpect|os\.(system|popen))\b")
_PYTESTS_OWN = re.compile(r"tmp|cap|monkeypatch|mocker|request$|recwarn")


@dataclass(frozen=True)
class Holders:
    """Its members block."""

    checkout: Checkout
    commit: str
    reported: Collection[str]
    """The names of the tests in a run of that commit."""
    _known: dict[str, bool | Graft] = field(default_factory=dict)
    _users_of: dict[str, list[str]] = field(default_factory=dict)

    def is_test_file(self, path: str) -> bool:
        return self._judged(path) is True

    def graft_for(self, path: str) -> Graft | None:
        """For a source file with tests beside its code. Taking all of it back would hide a regression."""
        return None if isinstance(found := self._judged(path), bool) else found

    def importers(self, path: str) -> list[str]:
        stem = re.escape(stem_of(path))
        line = rf"^\s*(from|import)\s.*\b{stem}\b|(from |require\()[\"'][^\"']*\b{stem}\b"
        found = self.matching(line, *(f":(glob)**/*{suffix}" for suffix in (".py", *NODE_SUFFIXES)))
        if not path.endswith(".py") or len(found) > _MOST_READ:
            return found
        # A test file is often named like the module that it tests, so the name alone says too little.
        return [one for one in found if one.endswith(".py") and path in self._imported_by(one, path)]

    def users(self, part: str) -> list[str]:
        """The files that name this file or folder in any way."""
        if part not in self._users_of:
            name, stem = re.escape(posixpath.basename(part)), re.escape(stem_of(part))
            line = rf"[\"'/]{stem}[\"'/]|^\s*(from|import)\s.*\b{stem}\b" + rf"|\b{name}\b" * (name != stem)
            elsewhere = (f":(exclude,literal){part}", ":(exclude)*.md", ":(exclude)*.rst")
            self._users_of[part] = self.matching(line, *elsewhere)
        return self._users_of[part]

    def imports_own_code(self, path: str) -> bool:
        if path.endswith(".py"):
            return bool(self._imported_by(path, path))
        return bool(self.matching(r"(from |require\(|import\()[\"'][.#~]", f":(literal){path}"))

    def _imported_by(self, path: str, if_unreadable: str) -> set[str]:
        tree = self._tree(path)
        return set().union(*self._modules.imported(path, tree).values()) if tree else {if_unreadable}

    def matching(self, line: str, *specs: str) -> list[str]:
        found = self.checkout.git.run("grep", "-lzIE", "-e", line, self.commit, "--", *specs, ok=(0, 1))
        return [name.removeprefix(f"{self.commit}:") for name in split_nul(found)]

    @cached_property
    def files(self) -> BaselineFiles:
        return BaselineFiles(replace(self.checkout, baseline=self.commit))

    @cached_property
    def _reported(self) -> dict[str, set[str]]:
        """By file, the outermost functions and classes that its tests are named after."""
        found = defaultdict(set)
        for path, _, rest in (name.partition("::") for name in self.reported):
            found[path].add(re.split(r"::|\[", rest)[0])
        return dict(found)

    @cached_property
    def _declaring(self) -> set[str]:
        """One search saves reading each file. It may find more than `_judge` accepts."""
        specs = (f"*{suffix}" for suffixes in _DECLARES for suffix in suffixes)
        return set(self.matching("|".join(_DECLARES.values()), *specs))

    def _judged(self, path: str) -> bool | Graft:
        if path not in self._known:
            self._known[path] = False
            if (path in self._reported or path in self._declaring) and path in self.files:
                try:
                    self._known[path] = self._judge(path)
                except (*UNREADABLE, SyntaxError):
                    # It is too large, or in newer syntax than the host's.
                    self._known[path] = path in self._reported and path in self._declaring
        return self._known[path]

    def _judge(self, path: str) -> bool | Graft:
        if path.endswith(".rs"):
            return self._is_cargo_test(path)
        if is_data(path):
            return not path.endswith(doc_tests.DOCTEST_SUFFIXES)
        text = self.files.text(path)
        if path.endswith(".py"):
            return self._of_python(path, text)
        if not path.endswith(NODE_SUFFIXES):
            line = next((line for suffixes, line in _DECLARES.items() if path.endswith(suffixes)), None)
            return bool(line and re.search(f"(?m){line}", text)) and "/src/main/" not in f"/{path}"
        if re.search(r"if \(import\.meta\.vitest\)", text):
            return in_source_tests
        if re.search(f"(?m)^{_NODE_CALL}", text):
            return True
        if any(self._reported.get(path, ())) and not self._is_imported_by_code(path):
            return True
        # `node --test lib/*.js` reports modules too, and a plugin for a framework imports that framework.
        has_tests = path in self._reported or re.search(rf"(?<![\w.]){_NODE_CALL}", text)
        return bool(has_tests) and not re.search(r"(?m)^export\s|\bexports(\.\w+)? *=[^=]", text)

    def _is_cargo_test(self, path: str) -> bool:
        """Any other file of Rust is source, with its tests inside."""
        return any(
            view.from_top(target.get("path", "")) == path
            for view in map(self.files.seen_from, above(path))
            for target in view.toml("Cargo.toml").data.get("test", ())
        )

    def _of_python(self, path: str, text: str) -> bool | Graft:
        tree = ast.parse(text)
        if not (tests := self._tests_in(path, text, tree)):
            return False
        defined = {node.name: node for node in tree.body if isinstance(node, doc_tests.DEFINITIONS)}
        code = {name for name, node in defined.items() if name[0] != "_" and not _is_fixture(node)} - tests
        if "main" in code and tests.union(_RUNNERS) & _names_in(defined["main"]):
            code.remove("main")
        own = self._modules.imported(path, tree).keys()
        bodies = [defined[name] for name in tests if name in defined]
        tests_others = any(own & _names_in(node) or _takes_a_fixture(node, defined) for node in bodies)
        is_named = re.compile(rf"(^|[/_]){re.escape(stem_of(path))}[_.]")
        importers = self.importers(path)
        may_be_tested = (
            "main" in code
            or any(map(is_named.search, importers))
            or not (tests_others or ((own or _REACHES_OUT.search(text)) and not importers))
        )
        if (code and may_be_tested) or self._is_imported_by_code(path):
            return partial(doc_tests.with_definitions, tests)
        return True

    def _tests_in(self, path: str, text: str, tree: ast.Module) -> set[str]:
        """Doctests and linters are reported from source files, but under names that those do not define."""
        module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        reported = self._reported.get(path, set()) - ({module} if ">>>" in text else set())
        has_framework = bool(re.search(r"(?m)^(import|from) (pytest|unittest)\b", text))
        defined = [node for node in tree.body if isinstance(node, doc_tests.DEFINITIONS)]
        made_or_imported = {name for name in reported if re.fullmatch(r"(?i)test\w*|\w+tests?", name)}
        return made_or_imported.union(
            one.name for one in defined if one.name in reported or _declares_a_test(one, has_framework)
        )

    def _is_imported_by_code(self, path: str) -> bool:
        return not all(is_test(one) or self._holds_tests(one) for one in self.importers(path))

    def _holds_tests(self, path: str) -> bool:
        if path in self._declaring:
            return True
        tree = self._tree(path) if path in self._reported else None
        return bool(tree and self._tests_in(path, self.files.text(path), tree))

    def _tree(self, path: str) -> ast.Module | None:
        with suppress(*UNREADABLE, SyntaxError):
            return ast.parse(self.files.text(path)) if path.endswith(".py") else None
        return None

    @cached_property
    def _modules(self) -> Modules:
        return Modules(path for path in self.files.below() if path.endswith(".py"))


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _names_in(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def _takes_a_fixture(node: ast.stmt, defined: Collection[str]) -> bool:
    """One of the project's, from a conftest.py. Such a test gets its subject from elsewhere."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or node.decorator_list:
        return False
    return any(not (one.arg in defined or _PYTESTS_OWN.match(one.arg)) for one in node.args.args)


def _is_fixture(node: ast.stmt) -> bool:
    return any("fixture" in ast.unparse(one) for one in getattr(node, "decorator_list", ()))


def _declares_a_test(node: ast.stmt, has_framework: bool) -> bool:
    if not isinstance(node, ast.ClassDef):
        return has_framework and getattr(node, "name", "").startswith("test_")
    is_case = any(ast.unparse(base).endswith("TestCase") for base in node.bases)
    has_tests = any(getattr(one, "name", "").startswith("test") for one in node.body)
    return has_tests and (is_case or (has_framework and node.name.startswith("Test")))
