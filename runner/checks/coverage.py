"""The changed files that no test run can have covered."""

import posixpath
from collections.abc import Collection, Iterable
from typing import NamedTuple

from runner.reports.report import Report


class _Language(NamedTuple):
    suffixes: tuple[str, ...]
    runners: tuple[str, ...]
    built_by: tuple[str, ...] = ()
    """With one of these at the top, it may be compiled into what the tests of another language load."""


_EXTENSIONS = ("setup.py", "meson.build", "build.rs", "binding.gyp", "go.mod")
_LANGUAGES = (
    _Language((".py", ".pyx"), ("pytest", "unittest", "django")),
    _Language((".rs",), ("cargo", "nextest"), ("pyproject.toml", "setup.py", "package.json")),
    _Language((".go",), ("go",)),
    _Language(
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte"),
        ("jest", "vitest", "mocha", "node", "bun"),
    ),
    _Language((".java", ".kt", ".scala", ".groovy"), ("maven", "gradle")),
    _Language((".c", ".h", ".cc", ".cpp", ".cxx", ".hpp"), ("ctest",), _EXTENSIONS),
    _Language((".rb", ".php", ".cs", ".swift", ".ex", ".exs", ".dart"), ()),
)


def unchecked(
    changed: Iterable[str], report: Report, top: Collection[str], has_other_steps: bool
) -> list[str]:
    """`top` has the names at the repository's top. What an unknown runner covers cannot be told."""
    runners = {name.lower().partition(":")[0].partition(" ")[0] for name in report.runners}
    if not runners or "junit" in runners or has_other_steps:
        return sorted(report.left_out)
    uncovered = {
        suffix
        for language in _LANGUAGES
        if runners.isdisjoint(language.runners) and not any(name in top for name in language.built_by)
        for suffix in language.suffixes
    }
    return sorted({*(path for path in changed if posixpath.splitext(path)[1] in uncovered), *report.left_out})
