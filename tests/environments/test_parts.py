"""Which parts and candidates a repository's files give. Nothing runs."""

import json
import re

import pytest

from tests.environments.test_failures import detected
from tests.support.environment_fixtures import FILE
from tests.support.git import make_repo

pytestmark = pytest.mark.slow

PACKAGE = '[project]\nname = "a"\nversion = "1"\n'
TESTED = {"tests/test_a.py": ""}
PIP = {"requirements.txt": "", **TESTED}
NODE = json.dumps({"scripts": {"test": "jest"}})
WORKFLOW = ".github/workflows/ci.yml"


def workflow(*steps, job=""):
    lines = "".join(f"      - {step}\n" for step in steps)
    return {WORKFLOW: f"on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n{job}    steps:\n{lines}"}


def poetry(python, lock="", more=""):
    table = f'[tool.poetry]\nname = "shop"\n{more}[tool.poetry.dependencies]\npython = "{python}"\n'
    return {"pyproject.toml": table, "poetry.lock": lock}


@pytest.fixture
def env(tmp_path, offline_covey):
    return lambda files: offline_covey("env", make_repo(tmp_path / "app", files), "--json").json


def test_gos_setup_compiles_with_the_flags_of_the_task_that_ci_calls(env):
    files = {"go.mod": "module a", "a_test.go": "", "Makefile": "test:\n\tgo test --race ./...\n"}

    assert "go test -race -exec=true" in env(files | workflow("run: make test"))["setup"]


def test_gos_setup_compiles_with_the_variables_that_ci_gives_its_tests(env):
    found = env({"go.mod": "module a", "a_test.go": ""} | workflow("run: CGO_ENABLED=0 N=2 go test ./..."))

    assert "(CGO_ENABLED=0 go test -exec=true" in found["setup"]


@pytest.mark.parametrize(
    "step", ["go install example.test/gen@v1", "make install-tools", "cargo install gen", "npm i -g gen"]
)
def test_a_program_that_cannot_be_installed_does_not_cost_the_other_steps_of_ci(env, step):
    files = {"go.mod": "module a", "a_test.go": "", "Makefile": "install-tools:\n\tgo install a.test/b@v1\n"}

    (part,) = env(files | workflow("run: touch page", f"run: {step}", "run: go test ./..."))["parts"]

    first, second = (one["setup"] for one in part["candidates"][:2])
    assert second.endswith("touch page") and first == f"{second} && {step}"


def test_a_job_that_calls_the_package_manager_of_another_part_gets_its_version(tmp_path):
    files = {"go.mod": "module a", "a_test.go": "", "ui/package.json": NODE}
    files |= {"ui/yarn.lock": "# yarn lockfile v1"} | workflow("run: (cd ui && yarn)", "run: go test ./...")

    go = next(one for one in detected(tmp_path, files)[1].suites if one.language == "go")

    assert "yarn@1" in go.recipes[0].tools


def test_mavens_wrapper_gives_way_to_the_maven_of_the_tools(env):
    found = env({"pom.xml": "<project/>"} | workflow("run: chmod +x ./mvnw", "run: ./mvnw -B verify"))

    assert found["check"] == "mvn -B verify"
    assert found["setup"].endswith("chmod +x ./mvnw")


def test_each_folder_is_a_part_with_its_own_virtual_environment(env):
    files = {f"{folder}/{name}": "" for folder in ("services/api", "worker") for name in PIP}
    files |= {"web/package.json": NODE, "examples/a/package.json": NODE, "tests/data/package.json": NODE}

    found = env(files | {"tools/package.json": "{}"})

    assert {part["name"] for part in found["parts"]} == {
        "Python in services/api",
        "Python in worker",
        "Node in web",
    }
    first = found["env"]["VIRTUAL_ENV"]
    assert "services-api" in first and "export VIRTUAL_ENV=/home/agent/.venv-worker" in found["check"]


def test_a_project_leaves_the_tests_of_one_inside_it_to_that_one(env):
    check = env({"pyproject.toml": PACKAGE, **TESTED, "sdk/pyproject.toml": PACKAGE, "sdk/test_b.py": ""})[
        "check"
    ]

    assert "python -m pytest --ignore=sdk" in check and "(cd ./sdk && python -m pytest)" in check


def test_the_members_of_a_uv_workspace_share_one_setup(env):
    top = '[tool.uv.workspace]\nmembers = ["libs/*"]\n[dependency-groups]\ndev = ["pytest"]'

    found = env(
        {"uv.lock": "", "pyproject.toml": top, "libs/a/pyproject.toml": PACKAGE, "libs/a/test_a.py": ""}
    )

    assert (found["setup"], found["check"]) == (
        "uv sync --frozen --all-packages",
        "(cd ./libs/a && python -m pytest)",
    )


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (poetry("~3.11"), "python=3.11"),
        (poetry(">=3.8 <3.11 || ^2.7"), "python=3.10"),
        (poetry("^3.9", "a-1.0-cp310-cp310-manylinux1.whl a-1.0-cp39-cp39-manylinux1.whl"), "python=3.10"),
        ({"setup.py": 'setup(python_requires=">=3.12")'}, "python=3.13"),
        ({"setup.py": "", "setup.cfg": "[options]\npython_requires = >=3.6.*, <3.10\n"}, "python=3.9"),
        ({"Pipfile": '[requires]\npython_version = "3.9"', "Pipfile.lock": ""}, "python=3.9"),
        (PIP | {"Dockerfile": "FROM python:3.9-slim AS base"}, "python=3.9"),
        (
            PIP | workflow("{uses: actions/setup-python@v5, with: {python-version: '3.10'}}", "run: pytest"),
            "python=3.10",
        ),
        ({".python-version": "3.12", **{f"api/{name}": "" for name in PIP}}, "python=3.12"),
        ({".config/mise.toml": '[tools]\ngo = "1.23.2"'}, "go=1.23"),
        ({".nvmrc": "lts/iron"}, "nodejs=20"),
        ({".devcontainer.json": '{"image": "x.test/python:3.1.5-3.14"}'}, "python=3.14"),
        ({".devcontainer.json": '{"image": "x.test/javascript-node:4.0.13-24"}'}, "nodejs=24"),
        ({".devcontainer.json": '{"image": "x.test/go:2.1-1.26", "features": {"x/go:1": {}}}'}, "go=1.26"),
        (
            {".devcontainer.json": '{"image": "x.test/rust:1.0.9-bookworm", "features": {"x/node:1": "18"}}'},
            "nodejs=18",
        ),
        (
            {"environment.yml": "dependencies:\n- python=3.10\n- bioconda::numpy >=1.2\n- zlib=1.2=h5_0"},
            "python=3.10 numpy>=1.2 zlib=1.2",
        ),
        (
            {
                "pixi.toml": '[dependencies]\npython = "3.12.*"\nme = {path = "."}\n'
                '[feature.test.dependencies]\npytest = "*"'
            },
            "python=3.12.* pytest",
        ),
        ({FILE: 'tools = ["cmake", "gtest"]'}, "cmake gtest c-compiler cxx-compiler"),
    ],
)
def test_the_tools_are(env, files, wanted):
    assert [tool for tool in env(files)["tools"] if tool not in ("poetry", "pipenv")] == wanted.split()


@pytest.mark.parametrize(
    ("files", "ending"),
    [
        (poetry("^3.9"), "poetry install --no-interaction --no-root"),
        (poetry("^3.9") | {"shop/__init__.py": ""}, "poetry install --no-interaction"),
        (
            {
                "pyproject.toml": f"{PACKAGE}optional-dependencies.db = []\n"
                '[tool.hatch.envs.default]\nfeatures = ["db"]\ndependencies = ["httpx"]'
            },
            "pip install -e '.[db]' httpx",
        ),
        (
            {
                "setup.py": "",
                "r.txt": "",
                "tox.ini": "[testenv]\ndeps =\n  -r{toxinidir}/r.txt\n  mock\n  py27: six",
            },
            "-e . -r r.txt mock",
        ),
        (
            {
                "setup.py": "",
                "noxfile.py": 'def tests(s):\n    s.install("-e", ".", "respx")\n'
                'def lint(s):\n    s.install("ruff")',
            },
            "-e . respx",
        ),
        (
            {"uv.lock": "", "pyproject.toml": f"{PACKAGE}optional-dependencies = {{a = [], b = []}}"}
            | TESTED
            | workflow("run: uv sync --extra b", "run: uv run pytest"),
            "uv sync --frozen --extra b",
        ),
    ],
)
def test_the_setup_ends_with(env, files, ending):
    assert env(files)["setup"].endswith(ending)


def test_django_gets_its_settings_for_tests(env):
    files = {"requirements.txt": "pytest-django", "manage.py": "", "shop/settings/test.py": "DATABASES = {}"}

    found = env(files | TESTED)

    assert (found["check"], found["env"]["DJANGO_SETTINGS_MODULE"]) == (
        "python -m pytest",
        "shop.settings.test",
    )


def test_rust_tests_the_whole_workspace_with_the_features_of_ci(env):
    check = env(
        {"Cargo.toml": "[workspace]"} | workflow("run: cargo test", "run: cargo test --features 'a b'")
    )["check"]

    assert (
        "cargo test --workspace --no-fail-fast" in check
        and "--workspace --features a,b --no-fail-fast" in check
    )


def test_a_job_for_one_member_leaves_the_others_tested(env):
    files = {f"{name}/{file}": "" for name in "ab" for file in ("go.mod", "a_test.go")}

    check = env(files | workflow("{run: go test -race ./..., working-directory: a}"))["check"]

    assert check.count("cd ./a ") == check.count("cd ./b ") == 1 and "-race" in check


def test_ci_comes_first_and_the_plain_guess_stays_a_candidate(env):
    services = "    env: {MODE: ci}\n    services: {db: {image: 'postgres:16', ports: ['5432:5432']}}\n"

    found = env(PIP | workflow("run: pytest -x tests", job=services))

    (part,) = found["parts"]
    assert (found["check"], found["env"]["MODE"], [*found["services"]]) == ("pytest -x tests", "ci", ["db"])
    assert (part["chosen"], part["candidates"][-1]["check"], part["candidates"][-1]["services"]) == (
        None,
        "python -m pytest",
        [],
    )


def test_a_devcontainer_only_adds_to_the_setup(env):
    found = env(PIP | {".devcontainer.json": '{"postCreateCommand": "pipenv install"}'})

    assert "pip install -r requirements.txt pytest && (pipenv install || echo" in found["setup"]
    assert found["tools"] == ["pipenv"]


def test_a_task_runner_alone_gives_a_check(env):
    found = env({"justfile": "test:\n    ./run\n"})

    assert (found["tools"], found["check"]) == (["just"], "just test")


def test_a_declared_setup_leaves_the_detected_programs_on_the_path(env):
    found = env(
        {"uv.lock": "pytest", "pyproject.toml": PACKAGE, FILE: 'setup = "uv sync --all-extras"', **TESTED}
    )

    assert (found["path"], found["check"]) == (["/home/agent/repos/app-main/.venv/bin"], "python -m pytest")


def test_a_project_that_declares_both_commands_gets_nothing_from_ci(env):
    services = "    env: {MODE: ci}\n    services: {db: {image: redis, ports: ['6379:6379']}}\n"

    found = env(PIP | workflow("run: pytest", job=services) | {FILE: 'setup = "a"\ncheck = "b"'})

    assert (found["services"], found["parts"], "MODE" in found["env"]) == ({}, [], False)


def test_a_part_whose_tests_need_a_browser_is_left_out_without_a_try(env):
    top = json.dumps({"workspaces": ["web"], "scripts": {"test": "npm run -w web test"}})
    web = json.dumps({"scripts": {"test": "npx playwright test"}})

    found = env(PIP | {"package.json": top, "web/package.json": web})

    assert (found["check"], found["left_out"]) == ("python -m pytest", {"Node": "Its tests need a browser."})


def job(name, command, more=""):
    return f"  {name}:\n    runs-on: ubuntu-latest\n{more}    steps:\n      - run: {command}\n"


@pytest.mark.parametrize(
    ("other", "added", "not_run"),
    [
        (job("cli", "./scripts/smoke.sh"), "./scripts/smoke.sh", ()),
        (job("doc", "python -m doctest README.md"), "python -m doctest README.md", ()),
        (job("cover", "pytest --cov"), None, ()),
        (
            job("fast", "pytest", "    env: {BACKEND: fast}\n"),
            None,
            (f"the job {WORKFLOW} (fast) with BACKEND=fast",),
        ),
        (
            job("db", "pytest", "    services: {db: postgres}\n"),
            None,
            (f"the job {WORKFLOW} (db) with the service postgresql",),
        ),
        (job("pure", "PURE=1 pytest -x"), None, (f"the job {WORKFLOW} (pure) with PURE=1",)),
        (job("colors", "pytest -v", "    env: {FORCE_COLOR: 1}\n"), None, ()),
        (job("again", "pytest"), None, ()),
    ],
)
def test_another_job_is_run_or_named_unless_it_has_the_same_tests(tmp_path, other, added, not_run):
    files = PIP | {
        "scripts/smoke.sh": "./cli --sum\n",
        WORKFLOW: f"on: push\njobs:\n{job('test', 'pytest')}{other}",
    }

    (suite,) = detected(tmp_path, files)[1].suites

    first, plain = suite.recipes[0], next(one for one in suite.recipes if one.checks == ("python -m pytest",))
    assert (first.checks, first.not_run) == (("pytest", *filter(None, [added])), not_run)
    assert plain.not_run == ((f"the step `{added}` of {WORKFLOW}",) if added else not_run)


@pytest.mark.parametrize(
    ("other", "named"),
    [("./smoke.sh", "`./smoke.sh`"), ("cd sub && ./smoke.sh --all", "`./smoke.sh --all` in sub")],
)
def test_a_step_that_is_left_out_is_named_though_one_that_runs_looks_like_it(tmp_path, other, named):
    first = job("test", "pytest") + "      - run: ./smoke.sh --all\n"
    native = job("native", "make native") + f"      - run: {other}\n"
    files = PIP | {"Makefile": "native:\n\tnuitka a.py\n", "smoke.sh": "./a\n", "sub/smoke.sh": "./b\n"}

    (suite,) = detected(tmp_path, files | {WORKFLOW: f"on: push\njobs:\n{first}{native}"})[1].suites

    assert suite.recipes[0].checks == ("pytest", "./smoke.sh --all")
    assert suite.recipes[0].not_run == (f"the step {named} of {WORKFLOW}",)


def test_a_script_that_only_writes_a_file_is_part_of_the_setup_and_its_origin_is_ci(env):
    files = TESTED | {"prepare.sh": "echo 'DEBUG = 1' >> settings.py\n", "tell.sh": "echo hello\n"}

    found = env(files | workflow("run: ./prepare.sh", "run: ./tell.sh", "run: python3 -m unittest"))

    assert (found["setup"], found["sources"]["setup"]) == ("./prepare.sh", f"detected from {WORKFLOW}")


def test_a_job_with_a_build_of_its_own_is_only_named(tmp_path):
    native = job("native", "make native") + "      - run: ./scripts/smoke.sh\n"
    files = PIP | {"Makefile": "native:\n\tnuitka a.py\n", "scripts/smoke.sh": "./a.bin\n"}

    suite = detected(tmp_path, files | {WORKFLOW: f"on: push\njobs:\n{job('test', 'pytest')}{native}"})[
        1
    ].suites[0]

    assert suite.recipes[0].checks == ("pytest",)
    assert suite.recipes[0].not_run == (f"the step `./scripts/smoke.sh` of {WORKFLOW}",)


def test_a_service_stays_for_a_candidate_without_the_steps_that_use_it(env):
    steps = ('run: "cat <<EOF >/etc/pool.ini\\na\\nEOF"', "run: pool -d", "run: pytest")
    (part,) = env(PIP | workflow(*steps, job="    services: {db: {image: postgres}}\n"))["parts"]

    assert part["candidates"][0]["check"] == "(pool -d && pytest)"
    assert "/etc" not in part["candidates"][0]["setup"]
    assert ("python -m pytest", ["db"]) in [(one["check"], one["services"]) for one in part["candidates"]]


@pytest.mark.parametrize(
    ("more", "start"), [({}, "autoreconf -i"), ({"autogen.sh": ""}, "NOCONFIGURE=1 bash autogen.sh")]
)
def test_autotools_start_with_the_projects_own_script_where_it_has_one(env, more, start):
    assert env({"configure.ac": "", "a.c": ""} | more)["check"] == f"{start} && ./configure && make check"


@pytest.mark.parametrize(
    ("matrix", "step", "named"),
    [
        ("{db: [a, b]}", "{run: pytest, env: {DB: '${{ matrix.db }}'}}", "DB=b"),
        ("{fast: [0, 1]}", "{run: pytest, env: {FAST: '${{ matrix.fast }}'}}", "FAST=1"),
        ("{db: [a, b]}", "run: DB=${{ matrix.db }} pytest", "DB=b"),
        ("{v: ['3.12', '3.13']}", "{run: pytest, env: {PYTHON: '${{ matrix.v }}'}}", None),
        ("{v: ['4.2', '5.0']}", "{run: pytest, env: {DJANGO: '${{ matrix.v }}'}}", None),
        ("{v: [py312, py313]}", "{run: pytest, env: {TOXENV: '${{ matrix.v }}'}}", None),
    ],
)
def test_another_entry_of_a_matrix_is_named_unless_only_versions_differ(tmp_path, matrix, step, named):
    files = PIP | workflow(step, job=f"    strategy: {{matrix: {matrix}}}\n")

    (suite,) = detected(tmp_path, files)[1].suites

    assert suite.recipes[0].not_run == ((f"the job {WORKFLOW} (test) with {named}",) if named else ())


def test_an_entry_of_a_matrix_with_another_service_is_named(tmp_path):
    matrix = "    strategy: {matrix: {db: [postgres, mysql]}}\n    services: {db: '${{ matrix.db }}'}\n"

    (suite,) = detected(tmp_path, PIP | workflow("run: pytest", job=matrix))[1].suites

    assert suite.recipes[0].not_run == (f"the job {WORKFLOW} (test) with the service mysql",)


@pytest.mark.parametrize("script", ["node scripts/test-range.js", "./test-range.sh"])
def test_a_job_of_scripts_joins_the_job_with_the_runner_whichever_comes_first(tmp_path, script):
    jobs = f"on: push\njobs:\n{job('test-range', script)}{job('test-all', 'npm test')}"

    (suite,) = detected(tmp_path, {"package.json": NODE, "test-range.sh": "./a", WORKFLOW: jobs})[1].suites

    assert [one.checks for one in suite.recipes[:2]] == [("npm test", script), ("npm test",)]


def test_the_server_of_a_joined_job_starts_after_the_tests_of_the_first(tmp_path):
    smoke = job("smoke", "./serve.sh &") + "      - run: ./smoke.sh\n"
    jobs = f"on: push\njobs:\n{job('test', 'pytest')}{smoke}"

    (suite,) = detected(tmp_path, PIP | {"serve.sh": "./a", "smoke.sh": "./b", WORKFLOW: jobs})[1].suites

    first, server, script = suite.recipes[0].checks
    assert (first, "./serve.sh &" in server, script) == ("pytest", True, "./smoke.sh")


@pytest.mark.parametrize("call", ["gulp test", "gulp coverage", "grunt test:unit"])
def test_a_task_that_is_code_counts_as_a_test_by_its_name(env, call):
    assert env(PIP | workflow("run: gulp lint", f"run: {call}"))["check"] == call


def test_the_plainest_workflow_comes_first(env):
    texts = {name: workflow(f"run: pytest {name}")[WORKFLOW] for name in ("test-old-sqlite", "test")}

    found = env(PIP | {f".github/workflows/{name}.yml": text for name, text in texts.items()})

    assert found["check"] == "pytest test"


def test_pytest_with_a_browser_is_left_out(env):
    found = env(PIP | workflow("run: pytest", "run: pytest tests/ui --browser firefox"))

    assert (found["check"], "needs a browser" in found["notes"][0]) == ("pytest", True)


def test_a_local_action_finds_its_own_script(env):
    action = 'runs: {using: composite, steps: [{shell: bash, run: bash "$GITHUB_ACTION_PATH/build.sh"}]}'
    files = {".github/a/action.yml": action, ".github/a/build.sh": "make"}

    setup = env(PIP | files | workflow("uses: ./.github/a", "run: pytest"))["setup"]

    assert re.search(r"export GITHUB_ACTION_PATH=/home/agent/repos/\S+/\.github/a && bash", setup)


def test_uv_without_a_lock_file_fills_the_one_environment_that_is_on_the_path(env):
    files = TESTED | {"pyproject.toml": PACKAGE} | workflow("run: uv sync", "run: uv run pytest")

    found = env(files)["env"]

    assert found["UV_PROJECT_ENVIRONMENT"] == found["VIRTUAL_ENV"]


def test_a_configure_script_may_choose_among_makefiles(env):
    files = {"configure": "cp Makefile.linux Makefile", "Makefile.linux": "check:\n\t./a\n", "a.c": ""}

    assert env(files)["check"].endswith("./configure && make && make check")


def test_a_step_that_runs_after_other_assignments_too_is_named_once_as_a_variant(tmp_path):
    jobs = "".join(job(name, f'"export N=$(./{name})\\n./test-cli.sh"') for name in "abc")

    (suite,) = detected(tmp_path, PIP | {"test-cli.sh": "./a", WORKFLOW: f"on: push\njobs:\n{jobs}"})[
        1
    ].suites

    assert suite.recipes[0].not_run == (f"other variants of the step `./test-cli.sh` of {WORKFLOW}",)
