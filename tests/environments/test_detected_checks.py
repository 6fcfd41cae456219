"""A detected check leaves no tests out. It runs here on the host, with the real programs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environment_fixtures import FILE
from tests.support.git import make_repo, write_files

pytestmark = pytest.mark.slow

PACKAGE = '[project]\nname = "a"\nversion = "1"\n'
PLACEHOLDER = 'echo "Error: no test specified" && exit 1'
# Each test leaves its name in the file $RAN, and fails if $BROKEN is that name.
MARK = {"mark": '#!/bin/sh\necho "$1" >>"$RAN"; test "$1" != "$BROKEN"\n'}


def package(workspaces=None, **scripts):
    scripts = {name.replace("_", ":"): text for name, text in scripts.items()}
    return json.dumps({"workspaces": workspaces or [], "scripts": scripts})


def unit(name):
    test = f"def test(self): assert not os.system('mark {name}')"
    return f"import os, unittest\nclass Test(unittest.TestCase):\n    {test}\n"


def module(folder, name):
    run = f'if exec.Command("mark", "{name}").Run() != nil {{ t.Fail() }}'
    test = f'package a\nimport ("os/exec"; "testing")\nfunc TestA(t *testing.T) {{ {run} }}\n'
    return {f"{folder}go.mod": f"module {name}\ngo 1.18\n", f"{folder}a_test.go": test}


def crate(folder, name, more=""):
    run = f'std::process::Command::new("mark").arg("{name}").status().unwrap().success()'
    return {
        f"{folder}Cargo.toml": f'[package]\nname = "{name}"\nversion = "0.1.0"\n{more}',
        f"{folder}src/lib.rs": f"#[test]\nfn a() {{ assert!({run}); }}\n",
    }


def needs(program, files, names):
    missing = pytest.mark.skipif(not shutil.which(program), reason=f"This host has no {program}.")
    return pytest.param(files, names, marks=[pytest.mark.more, missing])


@pytest.fixture
def detected(tmp_path, offline_covey):
    return lambda files: offline_covey("env", make_repo(tmp_path / "app", files), "--json").json


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (
            {
                "requirements.txt": "",
                "shop/tests/test_a.py": unit("python"),
                "package.json": package(test="mark node"),
                "Makefile": "all test: \n\tmark make\n",
                "test/data": "",
            },
            "make node python",
        ),
        (
            {
                "uv.lock": "",
                "pyproject.toml": PACKAGE,
                "tests/test_a.py": unit("a"),
                "tests/deep/b_test.py": unit("b"),
                "src/shop/__init__.py": "",
                "src/shop/test_c.py": unit("c"),
                "examples/test_d.py": unit("d"),
            },
            "a b c",
        ),
        ({"tests/test_a.py": unit("a"), "test_b.py": unit("b")}, "a b"),
        ({"Makefile": "test:\n\tmark make\n", "tools/test_a.py": unit("a")}, "make"),
        needs("sh", {"test_a.py": "import os\ndef test(): assert not os.system('mark a')"}, "a"),
        needs("sh", {"pyproject.toml": PACKAGE, "tests.py": unit("a"), "tests/test_b.py": unit("b")}, "a b"),
        needs(
            "npm",
            {
                "package.json": package(["./packages/*", "apps/**", "!apps/old"], test=PLACEHOLDER),
                "packages/a b/package.json": package(test="mark a", test_unit="mark b"),
                "packages/c/package.json": package(test="mark watching", test_ci="mark c"),
                "packages/c/fixture/package.json": package(test="mark fixture"),
                "packages/none/package.json": package(test=PLACEHOLDER),
                "apps/web/d/package.json": package(test="npm run test:unit", test_unit="mark d"),
                "apps/old/package.json": package(test="mark old"),
            },
            "a b c d",
        ),
        needs(
            "npm",
            {
                "package.json": package(["p/*"], test="npm test --workspaces --if-present"),
                "p/a/package.json": package(test="mark a"),
                "p/b/package.json": package(test_unit="mark b"),
            },
            "a b",
        ),
        needs(
            "go",
            module("", "a")
            | module("worker/", "b")
            | module("testdata/x/", "data")
            | {"tools/go.mod": "module tools\n", "tools/tools.go": "//go:build tools\n\npackage tools\n"},
            "a b",
        ),
        needs(
            "go",
            {"go.work": "go 1.18\nuse (\n\t./a // b\n)\n"} | module("a/", "a") | module("b/", "b"),
            "a b",
        ),
        needs(
            "go", module("api/", "a") | module("examples/x/", "x") | {"Makefile": "test:\n\tmark b"}, "a b"
        ),
        needs("cargo", crate("", "a", '[workspace]\nmembers = ["b"]') | crate("b/", "b"), "a b"),
    ],
)
def test_every_suite_runs_once_and_any_of_them_fails_the_check(detected, tmp_path, files, names):
    check, ran = detected(files)["check"], tmp_path / "ran"
    write_files(tmp_path / "bin", MARK)
    (tmp_path / "bin/mark").chmod(0o755)
    path = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])

    for broken in ("", *names.split()):
        ran.write_text("")
        env = {
            **os.environ,
            "PATH": path,
            "RAN": str(ran),
            "BROKEN": broken,
            "npm_config_update_notifier": "false",
        }
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", check], cwd=tmp_path / "app", env=env)
        assert (sorted(ran.read_text().split()), bool(done.returncode)) == (names.split(), bool(broken))


PYTHON = {"pyproject.toml": PACKAGE, "tests/test_a.py": ""}


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"package.json": package(test=PLACEHOLDER)}, None),
        ({"package.json": package(test="echo none; exit 0")}, None),
        ({"package.json": package(test="echo start && jest")}, "npm test"),
        ({"package.json": package(test="true", test_unit="jest")}, "npm run test:unit"),
        (
            {
                "package.json": "{}",
                "pnpm-lock.yaml": "",
                "pnpm-workspace.yaml": "packages:\n  - '{apps,libs}/*' # all\n  - '!libs/b'\nother:\n  - c\n",
                **{f"{folder}/package.json": package(test="jest") for folder in ("libs/a", "examples/c")},
            },
            "(cd ./libs/a && pnpm test)",
        ),
        ({"pom.xml": "", "a/pom.xml": "<artifactId>maven-failsafe-plugin</artifactId>"}, "mvn -B verify"),
        ({"pom.xml": "", "src/test/java/ShopIT.java": ""}, "mvn -B verify"),
        ({"build.gradle": "integrationTest(JvmTestSuite)"}, "gradle --no-daemon check"),
        ({"Makefile": ".PHONY: all \\\n  test\ntest:\n\ttrue\n"}, "make test"),
        ({"Makefile": "test := 1\n"}, None),
        (PYTHON | {"Makefile": "test: ## Test\n\t@pytest -q\n\nlint:\n\truff\n"}, "python -m pytest"),
        (PYTHON | {"Makefile": "check:\n\truff\n"}, "python -m pytest"),
        (PYTHON | {"CMakeLists.txt": "project(a)"}, "python -m pytest"),
        (PYTHON | {"package.json": "{"}, "python -m pytest"),
    ],
)
def test_the_check_is(detected, files, check):
    assert detected(files)["check"] == check


@pytest.mark.parametrize(
    ("files", "part"),
    [
        ({"Makefile": "test: lib\n\tpytest\n"}, "make -B test"),
        ({"Makefile": "test:\n\tpytest\n\n\t./c-tests\n"}, "make -B test"),
        ({"Makefile": "check:\n\t./c-tests\n", "src/a.c": ""}, "make -B check"),
        ({"CMakeLists.txt": "include(CTest)"}, "ctest"),
        ({"meson.build": "", "configure.ac": ""}, "make check"),
        ({"meson.build": "", "t/meson.build": "test('a', a)"}, "meson test"),
    ],
)
def test_a_build_file_with_tests_of_its_own_joins_the_check(detected, files, part):
    check = detected(PYTHON | files)["check"]
    assert "python -m pytest" in check and part in check


def test_each_language_with_tests_is_set_up(detected):
    found = detected({"requirements.txt": "", "test_a.py": "", "package.json": package(test="jest")})
    assert (
        "npm install" in found["setup"] and "pip install" in found["setup"] and "VIRTUAL_ENV" in found["env"]
    )


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("", "1"),
        ('setup = "uv sync --all-groups"\ncheck = "uv run pytest"', "1"),
        ('setup = "true # no uv sync"', None),
        ('check = "uv run --group slow pytest"', None),
        ('setup = "true"\nenv.UV_NO_SYNC = "yes"', "yes"),
    ],
)
def test_uv_is_told_not_to_sync_only_where_setup_has_synced(detected, declared, value):
    assert (
        detected({"uv.lock": "", "pyproject.toml": PACKAGE, FILE: declared})["env"].get("UV_NO_SYNC") == value
    )
