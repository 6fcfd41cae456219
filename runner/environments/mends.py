"""What to change in a candidate whose failure plainly names its cause."""

import re
from dataclasses import replace

from runner.config.reserved import PROXY_PORT
from runner.environments.causes import diagnose
from runner.environments.detect import Suite
from runner.environments.picks import Pick
from runner.environments.pinned_tools import from_its_source
from runner.environments.python_version import IMAGES_PYTHON
from runner.environments.versions import package_name

# A module's name is no safe guess at a package's: anyone can publish one under the name of a project's own.
_FOR_TESTS = {
    **{
        name: name.replace("_", "-")
        for name in (
            *("pytest", "pytest_asyncio", "pytest_cov", "pytest_django", "pytest_mock", "coverage", "faker"),
            *("freezegun", "httpx", "hypothesis", "mock", "parameterized", "requests", "requests_mock"),
            *("responses", "respx", "six", "time_machine", "typing_extensions", "setuptools", "pytz"),
            "packaging",
        )
    },
    "factory": "factory-boy",
    "yaml": "pyyaml",
    "dotenv": "python-dotenv",
    "pkg_resources": "setuptools<81",
    "distutils": "setuptools",
}
_PLUGINS = {
    r"unrecognized arguments:.* --(no-)?cov": "pytest-cov",
    r"unrecognized arguments:.* (-n|--numprocesses|--dist)": "pytest-xdist",
    r"unrecognized arguments:.* --timeout": "pytest-timeout",
    r"unrecognized arguments:.* --(ds|reuse-db)": "pytest-django",
    r"fixture 'mocker' not found": "pytest-mock",
    r"async def functions are not natively supported": "pytest-asyncio",
    r"\bpytest: (command )?not found": "pytest",
    r"\bcoverage: (command )?not found": "coverage",
    r"requires the httpx package": "httpx",
}
_TOO_NEW = re.compile(
    r"No module named '(imp|cgi|asyncore)'|longintrepr\.h"
    r"|has no attribute '(ImpImporter|getargspec|SafeConfigParser)'"
    r"|'collections'.*(Mapping|Iterable|Callable)|(Mapping|Iterable|Callable)' from 'collections'"
)
_NO_BUILD = re.compile(
    r"Failed (to build|building wheel)|not supporting PEP 517|required to build wheel did not run"
    r"|requirements to build wheel did not run|metadata-generation-failed|legacy-install-failure"
)
# No ready-made wheel stands in for the project itself, or for a repository that cannot be cloned.
_HAS_NO_WHEEL = re.compile(r"(editable metadata|[Bb]uild(ing)? editable).* did not run|when git clone")
# What Hatchling, setuptools, Poetry and Flit say of an application.
_NO_PACKAGE = re.compile(
    r"Unable to determine which files to ship|Multiple top-level (packages|modules) discovered"
    r"|No file/folder found for (package|module)"
)
_TOO_OLD = re.compile(r"requires a different Python: \S+ not in '>|Requires-Python >=3\.1[2-9]")
_MINDS_THE_PROXY = re.compile(rf"(?i)(assert|expected|received).*127\.0\.0\.1:{PROXY_PORT}\b")
_OLDER = {"3.14": "3.12", "3.13": "3.11", "3.12": "3.11", "3.11": "3.9", "3.10": "3.9", "3.9": "3.8"}


def mended(suite: Suite, pick: Pick, output: str, requirements: str) -> Pick | None:
    """`requirements` is the text of the project's manifests."""
    recipe, cause = pick.recipe(suite), diagnose(output)
    if suite.language == "python" and _NO_PACKAGE.search(output):
        bare = replace(pick, is_package=False)
        return bare if bare.recipe(suite) != recipe else None
    if suite.language == "python" and recipe.setup:
        wanted = [package for sign, package in _PLUGINS.items() if re.search(sign, output)]
        modules = dict.fromkeys(re.findall(r"No module named '?(\w+)(?![\w.])", output))
        wanted += filter(None, (_FOR_TESTS.get(name) or _declared(name, requirements) for name in modules))
        if new := [package for package in dict.fromkeys(wanted) if package not in pick.packages]:
            return replace(pick, packages=(*pick.packages, *new))
    known = set(map(package_name, recipe.tools))
    if (
        cause
        and cause.kind != "python_version"
        and (tools := [one for one in cause.tools if package_name(one) not in known])
    ):
        return replace(
            pick, tools=(*pick.tools, *tools), links=pick.links or cause.kind in ("header", "library")
        )
    if cause and cause.kind == "terminal" and not pick.needs_terminal:
        return replace(pick, needs_terminal=True)
    name, other = _OTHER_VERSION.get(suite.language, ("", None))
    if other and (version := other(recipe.tools, output)):
        others = (one for one in pick.tools if package_name(one) != name)
        return replace(pick, tools=(f"{name}={version}", *others))
    return replace(pick, has_proxy=False) if pick.has_proxy and _MINDS_THE_PROXY.search(output) else None


def without_hints(suite: Suite, pick: Pick, error: str) -> Pick | None:
    """After an `error` of the tools. What CI or a failure only hints at must not cost a part its language."""
    recipe = pick.recipe(suite)
    hints = {*pick.tools, *(recipe.job.tools if recipe.job else ())}
    named = error.partition(" could not be installed")[0].split()
    lost = [one for one in recipe.tools if one in hints and from_its_source(one) in named]
    return replace(pick, without=(*pick.without, *lost)) if lost else None


def _declared(module: str, requirements: str) -> str | None:
    """A requirement of that name, with a version, that the project has in an extra or a further file."""
    name = re.sub("_", "[-_]", module)
    found = re.search(
        rf"""(?im)(?:^|["'])({name} ?[<>=~]=[\d.]+(?:, ?[<>=!]=?[\d.]+)*)(?:["']|\s*$)""", requirements
    )
    return found[1] if found else None


def _other_python(tools: tuple[str, ...], output: str) -> str | None:
    used = next((one.partition("=")[2] for one in tools if package_name(one) == "python"), IMAGES_PYTHON)
    if _TOO_NEW.search(output) or (_NO_BUILD.search(output) and not _HAS_NO_WHEEL.search(output)):
        return _OLDER.get(used)
    return "3.13" if _TOO_OLD.search(output) and used not in ("3.13", "3.14") else None


def _older_node(tools: tuple[str, ...], output: str) -> str | None:
    """Where its ready-made binary is out of reach, an old addon needs the headers of an older Node."""
    used = re.search(r"\bnodejs[=@](\d+)", " ".join(tools))
    if not (used and re.search(r"gyp ERR! (build error|not ok)", output)):
        return None
    return next((str(older) for older in (22, 18) if older < int(used[1])), None)


_OTHER_VERSION = {"python": ("python", _other_python), "node": ("nodejs", _older_node)}
