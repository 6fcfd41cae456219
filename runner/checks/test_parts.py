"""Which files, and which parts of a file, are tests or say how tests are run."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tomli_w

from runner.checks import doc_tests
from runner.environments.baseline import dig

Graft = Callable[[str, str], str]
"""Gives the first text, with the tests of the second in place of its own."""

C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
NODE_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
IMPORTED_SUFFIXES = (".py", *NODE_SUFFIXES)

CODE_SUFFIXES = (*C_SUFFIXES, *IMPORTED_SUFFIXES, ".h", ".go", ".rs", ".java", ".kt")
_SUPPORT = "test|fixture|mock"
_SUPPORT_OR_DATA = f"{_SUPPORT}|case|expect|golden|baseline|snapshot|vector"
_TEST_FOLDER = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|__mocks__|testdata|test[-_]\w+|\w+[-_]tests?|testFixtures"
    r"|goldens?)/|^(testing|e2e|t)/"
)
_TEST_NAME = re.compile(
    r"(^|/)(test[-_][^/]*|tests?\.\w+|(run[-_]?tests?|check|verify|ci)\.(ba)?sh|run[-_]?tests?\.py)$"
    r"|([-_.](tests?|spec)|[a-z]Tests?)\.\w+$|\.(snap|golden|approved\.\w+)$"
)
_CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|(site|user)customize\.py|\.coveragerc"
    r"|(jest|vitest)\.(config|setup|workspace)\.\w+|setupTests\.\w+|\.mocharc\.\w+|\.(c8|nyc)rc(\.\w+)?"
    r"|ava\.config\.\w+|\.taprc|jasmine\.(json|m?js)"
    r"|\.config/nextest\.toml|CTest(Custom|Config)\.cmake|junit-platform\.properties|\.mvn/maven\.config)$"
)
_BUILD_FILE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile(\.am|\.in)?|[^/]+\.(mk|cmake)|\.?[Jj]ustfile|Taskfile\.ya?ml|CMakeLists\.txt"
    r"|meson\.build)$"
)
_HELPS_TO_TEST = re.compile(r"(?i)test|check|verif|valid|lint|smoke|(^|/)(ci|scripts?|hack)[/.]")
_PYPROJECT_KEYS = (
    "tool.pytest",
    "tool.tox",
    "tool.coverage",
    "tool.hatch.envs",
    "tool.poe",
    "tool.pdm.scripts",
)
_CARGO_KEYS = (
    *("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness"),
    *("profile.test", "profile.dev.debug-assertions", "profile.dev.overflow-checks"),
)
_NODE_KEYS = ("jest", "mocha", "vitest", "ava", "tap", "c8", "nyc")
_MAVEN_TESTING = re.compile(
    r"(?s)<plugin>(?:(?!</?plugin>).)*?maven-(?:surefire|failsafe)-plugin(?:(?!</?plugin>).)*?</plugin>"
    r"|<(enableAssertions|argLine)>[^<]*</\1>"
)
# On one line, or up to the brace that is indented as its first line is.
_GRADLE_TESTING = re.compile(
    r"(?m)^([ \t]*)(?:(?:tasks\.)?test|tasks\.(?:withType|named)\W+[Tt]est\b[^{\n]*) *"
    r"\{(?:.*\}[ \t]*(?=\r?$)|(?s:.*?)^\1\})"
)
_VITEST_IN_SOURCE = re.compile(r"(?ms)^if \(import\.meta\.vitest\) \{.*?^\}")
_RUST_TEST = re.compile(r"#\[(cfg\((all\()?test\b[^\]]*|(\w+::)?test)\]")
_RUST_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\br(\#*)".*?"\1|"(?:\\.|[^"\\])*+"|'(?:\\.[^']*|[^'\\])'|\#\[[^\]"]*+\]|[{};]""",
    re.DOTALL,
)


def is_test(path: str) -> bool:
    is_built_in = "/src/main/" in f"/{path}"
    return bool(
        _TEST_FOLDER.search(path)
        or _CONFIGURATION.search(path)
        or (_TEST_NAME.search(path) and not is_built_in)
    )


def named_like_a_test(path: str) -> str | None:
    """The folder, or else the file, whose name alone makes it a test. Code can have such a name too."""
    if _CONFIGURATION.search(path):
        return None
    return path[: folder.end() - 1] if (folder := _TEST_FOLDER.search(path)) else path


def is_build_file(path: str) -> bool:
    """One that says both how the project is built and how it is tested."""
    return bool(_BUILD_FILE.search(path))


def named_like_support(path: str) -> str | None:
    """The folder or file on the path that is named like the tests' helpers or data."""
    hint = _SUPPORT if path.endswith(CODE_SUFFIXES) else _SUPPORT_OR_DATA
    return found[0].rstrip("/") if (found := re.match(rf"(?i).*?(^|[/_.-])({hint})[^/]*/?", path)) else None


def is_data(path: str) -> bool:
    name = posixpath.basename(path)
    is_read_by_a_tool = re.search(r"(?i)^(package|tsconfig|requirements|constraints|pnpm|\.)|lock", name)
    return not is_read_by_a_tool and bool(
        re.search(r"(?i)\.(jsonl?|ya?ml|txt|[ct]sv|xml|out|dat|bin)$", name)
    )


def may_be_a_test_program(path: str) -> bool:
    """C has no custom for their names. It is one if it also has a `main` or a framework's macros."""
    return path.endswith(C_SUFFIXES) and bool(re.search("(?i)test|check", posixpath.basename(path)))


def is_manifest(path: str) -> bool:
    """A build's own file, in which the settings for tests cannot be told from the rest."""
    return path.endswith(("pom.xml", ".gradle", ".gradle.kts", "gradle.properties", "Cargo.toml"))


def may_run_tests(path: str) -> bool:
    """Whether it could be a script of the check. A check may as well name a file that it tests."""
    return bool(_HELPS_TO_TEST.search(path))


def named_in(commands: str) -> list[str]:
    """The words that could be paths, or patterns, of further scripts or build files."""
    words = (word.lstrip("/").removeprefix("./") for word in re.findall(r"[\w./*-]+", commands))
    return [word for word in words if may_run_tests(word) or is_build_file(word)]


def graft_for(path: str) -> Graft | None:
    """For a file that holds tests or their settings beside other things. It may raise ValueError."""
    by_name: dict[str, Graft] = {
        "pyproject.toml": partial(_toml, _PYPROJECT_KEYS),
        "Cargo.toml": partial(_toml, _CARGO_KEYS),
        "setup.cfg": _setup_cfg,
        "package.json": _package_json,
        "pom.xml": partial(_blocks, _MAVEN_TESTING),
        "build.gradle": partial(_blocks, _GRADLE_TESTING),
        "build.gradle.kts": partial(_blocks, _GRADLE_TESTING),
    }
    by_suffix: dict[str, Graft] = dict.fromkeys(doc_tests.DOCTEST_SUFFIXES, doc_tests.in_text)
    by_suffix |= {".rs": _rust, ".py": doc_tests.in_python}
    return by_name.get(posixpath.basename(path)) or by_suffix.get(posixpath.splitext(path)[1])


def in_source_tests(code: str, tests: str) -> str:
    return _blocks(_VITEST_IN_SOURCE, code, tests)


def _toml(keys: tuple[str, ...], code: str, tests: str) -> str:
    own, other = tomllib.loads(code), tomllib.loads(tests)
    changed = [_take(own, other, *key.split(".")) for key in keys]
    return tomli_w.dumps(own) if any(changed) else code


def _package_json(code: str, tests: str) -> str:
    own, other = (json.loads(text.removeprefix("\ufeff") or "{}") for text in (code, tests))
    scripts = {name for data in (own, other) for name in dig(data, "scripts") or ()}
    keys = [("scripts", name) for name in scripts if re.search("test|check|lint|spec|unit", str(name))]
    changed = [_take(own, other, *key) for key in (*keys, *((name,) for name in _NODE_KEYS))]
    return json.dumps(own, indent=2, ensure_ascii=False) + "\n" if any(changed) else code


def _take(own: Any, other: Any, *keys: str) -> bool:
    """Give `own` the value that `other` has there. False where it has it already."""
    if (value := dig(other, *keys)) == dig(own, *keys):
        return False
    for key in keys[:-1]:
        own = own.setdefault(key, {}) if isinstance(own, dict) else None
    if not isinstance(own, dict):
        raise ValueError(f"{keys[-1]} is in no table")
    own.pop(keys[-1], None)
    own.update({} if value is None else {keys[-1]: value})
    return True


def _setup_cfg(code: str, tests: str) -> str:
    own, other = configparser.RawConfigParser(), configparser.RawConfigParser()
    try:
        own.read_string(code)
        other.read_string(tests)
    except configparser.Error as error:
        raise ValueError(error) from None
    mine, wanted = (
        {
            name: dict(file[name])
            for name in file.sections()
            if re.match("tool:pytest|tox:|testenv|coverage:", name)
        }
        for file in (own, other)
    )
    if mine == wanted:
        return code
    for name in mine:
        own.remove_section(name)
    own.read_dict(wanted)
    own.write(text := io.StringIO())
    return text.getvalue()


def _blocks(pattern: re.Pattern[str], code: str, tests: str) -> str:
    """Each block gives way to the other text's of the same number, or to nothing."""
    wanted = (found[0] for found in pattern.finditer(tests))
    return pattern.sub(lambda _: next(wanted, ""), code)


def _rust(code: str, tests: str) -> str:
    code = doc_tests.in_rust(code, tests)
    mine, wanted = ([text[start:end] for start, end in _rust_tests(text)] for text in (code, tests))
    if mine == wanted:
        return code
    for start, end in reversed(list(_rust_tests(code))):
        code = code[:start] + code[end:]
    return "\n".join([code, *wanted, ""])


def _rust_tests(text: str) -> Iterator[tuple[int, int]]:
    """Where the outermost items lie that are compiled only for tests."""
    depth, attributes, start = 0, None, None
    for token in _RUST_TOKEN.finditer(text):
        if depth == 0 and token[0].startswith("#["):
            attributes = token.start() if attributes is None else attributes
            start = attributes if _RUST_TEST.match(token[0]) else start
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0 and token[0] in ("}", ";"):
            if start is not None:
                # `use a::{b, c};` goes on after its brace.
                yield start, token.end() + (token[0] == "}" and text.startswith(";", token.end()))
            attributes = start = None
