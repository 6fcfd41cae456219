"""Detects the tests of a Makefile or of a build system for C. The check builds, so there is no setup."""

import re
from dataclasses import replace

from runner.base.stored import digest
from runner.base.task_files import Rule, read_makefile, rules_in
from runner.environments.baseline import BaselineFiles
from runner.environments.guess import Guess, Part
from runner.environments.versions import package_name

SOURCES = ("*.c", "*.cc", "*.cpp", "*.cxx")
# By the start of a language's detected check, the recipes that run the same tests.
_PLAIN_RECIPES = {
    "python -m pytest": r"((uv|poetry|pdm|pipenv) run )?((python3? -m )?pytest( tests?/?)?|tox|nox)",
    "go test": r"go test \./\.\.\.",
    "cargo test": r"cargo test( --workspace| --all)?",
    "npm test": r"npm (run )?test",
}
_TESTS_SWITCH = re.compile(
    r"(?i)(?!.*(NO|DISABLE|SKIP|WITHOUT)_)(\w+_)?(BUILD|ENABLE|WITH)_(UNIT_?)?TEST(S|ING)?|[^_]+_TESTS?"
)
_CMAKE_PACKAGES = {
    **{
        name: name
        for name in ("gtest", "catch2", "cmocka", "doctest", "fmt", "spdlog", "nlohmann_json", "yaml-cpp")
    },
    "boost": "libboost-devel",
    "curl": "libcurl",
    "eigen3": "eigen",
    "png": "libpng",
    "sqlite3": "libsqlite",
}
_IN_CPP = re.compile(
    r"gtest|gmock|catch2|benchmark|fmt|spdlog|yaml-cpp|jsoncpp|cppunit|boost-cpp|libboost(-devel)?|libabseil"
)
_COMPILER = re.compile(r"(cxx-compiler|compilers|gxx|clangxx)")


def guess_c(part: Part) -> list[Guess]:
    """A folder of a larger build cannot be built alone, and one of another language has no C to test."""
    if part.files.folder and not part.files.anywhere(*SOURCES):
        return []
    folder = part.files.folder
    build = f"/tmp/build-{digest(folder)}" if folder else "/tmp/build"
    return [
        replace(guess, checks=tuple(one.replace("/tmp/build", build) for one in guess.checks), members=("*",))
        for guess in _guesses(part.files)
    ]


def _guesses(files: BaselineFiles) -> list[Guess]:
    makefile = files.first("GNUmakefile", "Makefile", "makefile")
    if makefile and (target := _test_target(rules := _rules(files, makefile))):
        # Make would take a file or folder of that name for the target's finished result.
        is_phony = any(".PHONY" in rule.targets and target in rule.needs for rule in rules)
        # In a project without C, `check` is usually a linter's target.
        is_lint = target == "check" and not files.anywhere(*SOURCES)
        return [
            Guess(
                makefile,
                checks=(f"make {target}" if is_phony else f"make -B {target}",),
                minor=True,
                gives_way_to="" if is_lint else _repeated(rules, target),
            )
        ]
    # A handwritten script may choose among Makefile.linux and its like.
    templates = files.matching("Makefile.*")[:10] if "configure" in files else []
    if target := _test_target([rule for name in templates for rule in _rules(files, name)]):
        # A checkout's files all have the same age, which would make automake try to write them anew.
        fresh = "touch -c aclocal.m4 configure && find . -name '*.in' -exec touch {} +"
        return [Guess("configure", checks=(f"{fresh} && ./configure && make && make {target}",), minor=True)]
    guesses = [_by_cmake(files)] if "CMakeLists.txt" in files else []
    if "meson.build" in files:
        check = "meson setup /tmp/build && meson test -C /tmp/build --print-errorlogs"
        has_tests = files.mention("^[[:space:]]*test *[(]", "meson.build")
        gives_way_to = None if has_tests else ""
        guesses.append(
            Guess("meson.build", ("meson",), None, (check,), minor=True, gives_way_to=gives_way_to)
        )
    if "configure.ac" in files:
        # A project's own script may add files that autoreconf misses.
        start = "NOCONFIGURE=1 bash autogen.sh" if "autogen.sh" in files else "autoreconf -i"
        guesses.append(Guess("configure.ac", checks=(f"{start} && ./configure && make check",), minor=True))
    # A project with several build systems may have its tests in only one.
    return sorted(guesses, key=lambda guess: guess.gives_way_to is not None)[:1]


def with_compilers(tools: tuple[str, ...]) -> tuple[str, ...]:
    """conda-forge's C++ libraries need a newer runtime than the image's compiler links."""
    names = [*map(package_name, tools)]
    is_needed = any(map(_IN_CPP.fullmatch, names)) and not any(map(_COMPILER.match, names))
    return (*tools, "c-compiler", "cxx-compiler") if is_needed else tools


def _by_cmake(files: BaselineFiles) -> Guess:
    lists = files.matching("CMakeLists.txt", "test*/CMakeLists.txt", "src/CMakeLists.txt")
    text = re.sub(r"#.*", "", "\n".join(map(files.text, lists)))
    switches = [
        name for name in re.findall(r"(?i)\boption *\(\s*(\w+)", text) if _TESTS_SWITCH.fullmatch(name)
    ]
    configure = " ".join(["cmake -B /tmp/build", *(f"-D{name}=ON" for name in switches)])
    build = f"{configure} && cmake --build /tmp/build --parallel 4"
    found = (
        _CMAKE_PACKAGES.get(name.lower()) for name in re.findall(r"(?i)\bfind_package *\(\s*([\w-]+)", text)
    )
    has_tests = files.mention("enable_testing|include *[(] *ctest", "CMakeLists.txt", "*.cmake")
    return Guess(
        "CMakeLists.txt",
        ("cmake", *dict.fromkeys(filter(None, found))),
        None,
        (f"{build} && ctest --test-dir /tmp/build --output-on-failure --no-tests=error",),
        # Without it, CMake 4 refuses every project that was written for one before 3.5.
        {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"},
        minor=True,
        gives_way_to=None if has_tests else "",
    )


def _rules(files: BaselineFiles, makefile: str) -> list[Rule]:
    return rules_in(read_makefile(files.text(makefile)))


def _test_target(rules: list[Rule]) -> str | None:
    return max({"test", "check"} & {name for rule in rules for name in rule.targets}, default=None)


def _repeated(rules: list[Rule], target: str) -> str | None:
    """The detected check that this target only repeats, if it has one rule of one plain command."""
    own = [rule for rule in rules if target in rule.targets]
    if len(own) != 1 or own[0].needs:
        return None
    recipe = re.sub(r" -(v+|q)\b", "", "\n".join(own[0].recipe).strip())
    return next((check for check, plain in _PLAIN_RECIPES.items() if re.fullmatch(plain, recipe)), None)
