"""Which code the project's own build leaves out of its product. Where a project does not say, none is."""

import json
import posixpath
import re
from contextlib import suppress

from runner.environments.baseline import BaselineFiles, above, dig
from runner.environments.stated.tasks import UNREADABLE

_PYTHON_KEYS = (
    *("project.scripts", "project.gui-scripts", "project.entry-points", "tool.setuptools", "tool.maturin"),
    *("tool.hatch.build.packages", "tool.hatch.build.include", "tool.hatch.build.targets.wheel"),
    *("tool.poetry.packages", "tool.poetry.include", "tool.flit.module", "tool.pdm.build"),
    "tool.uv.build-backend",
)
_NODE_KEYS = ("files", "exports", "main", "module", "bin", "browser")
_SOURCE_ROOTS = {"src", "lib", "source"}


def unshipped_part(files: BaselineFiles, path: str) -> str | None:
    """The file, or the folder around it, that is no part of what the project ships."""
    folder = posixpath.dirname(path)
    if path.endswith(".go"):
        # No other module can import it. With tests of its own, it is code under test.
        is_private = "/internal/" in f"/{path}" and not files.seen_from(folder).matching("*_test.go")
        return folder if is_private else None
    is_python = path.endswith(".py")
    manifests = ("pyproject.toml", "setup.py") if is_python else ("package.json",)
    views = map(files.seen_from, above(path))
    if not (project := next((view for view in views if view.first(*manifests)), None)):
        return None
    top, is_folder, _ = posixpath.relpath(path, project.folder or ".").partition("/")
    with suppress(*UNREADABLE):
        shipped = _of_python(project, bool(is_folder)) if is_python else _of_node(project)
        if shipped and top.partition(".")[0] not in {*shipped, *_SOURCE_ROOTS}:
            return project.from_top(top)
    return None


def is_compiled_only_for_tests(files: BaselineFiles, path: str) -> bool:
    """Whether Rust declares its module, or one around it, under `#[cfg(test)]`."""
    module = path.removesuffix(".rs").removesuffix("/mod")
    with suppress(*UNREADABLE):
        for folder, name in map(posixpath.split, (module, *above(module))):
            parents = (
                f"{folder}.rs",
                *(posixpath.join(folder, f"{one}.rs") for one in ("mod", "lib", "main")),
            )
            declared = rf"(?m)^#\[cfg\(test\)\]\s*(#\[.*\]\s*)?(pub\S* )?mod {re.escape(name)};"
            if any(re.search(declared, files.text(parent)) for parent in parents):
                return True
    return False


def _of_python(project: BaselineFiles, is_folder: bool) -> set[str]:
    """The packages and modules that a wheel has. Empty where they cannot be told."""
    table = project.toml("pyproject.toml").data
    if "build-system" not in table and "setup.py" not in project:
        return set()
    told = json.dumps([dig(table, *key.split(".")) for key in _PYTHON_KEYS], default=str)
    told += project.text("setup.py") + project.text("setup.cfg")
    name = re.sub(r"[-.]", "_", str(dig(table, "project", "name") or dig(table, "tool", "poetry", "name")))
    finds_all = re.search(r"\bfind(_\w+)?\b", told) and not re.search(
        r"""\binclude["']? *[=:]|\bsrc\b""", told
    )
    if (is_folder and finds_all) or re.search(r"\*\.py\b|glob\(", told):
        return set()
    stems = {name, name.lower(), *_SOURCE_ROOTS, *re.findall(r"\w+", told)}
    starts = tuple(re.findall(r"(\w+)\*", told))
    return {top for top in _tops(project, "*.py") - {"setup"} if top in stems or top.startswith(starts)}


def _of_node(project: BaselineFiles) -> set[str]:
    """Without `files` or `exports`, all of a package is shipped and can be imported."""
    table = json.loads(project.text("package.json"))
    told = json.dumps([table.get(key) for key in _NODE_KEYS])
    is_limited = table.keys() & {"files", "exports"} and not re.search(r'"(\.?/)?\*', told)
    named = {*re.findall(r"[\w-]+", told), *_SOURCE_ROOTS}
    return named & _tops(project, "*.[jt]s", "*.?[jt]s", "*.[jt]sx") if is_limited else set()


def _tops(project: BaselineFiles, *patterns: str) -> set[str]:
    """The folders at the project's top that hold such files, and the stems of such files there."""
    return {re.split("[/.]", path)[0] for path in project.anywhere(*patterns)}
