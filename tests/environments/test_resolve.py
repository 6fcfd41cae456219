"""What `covey env` makes of the settings, a repository's file and its manifests. Nothing runs."""

import json

import pytest

from tests.support.environment_fixtures import FILE
from tests.support.git import commit_files, make_repo, write_files

pytestmark = pytest.mark.slow

PACKAGE = '[project]\nname = "a"\nversion = "1"\n'


@pytest.fixture
def env(tmp_path, settings_file, offline_covey):
    def show(files, settings="", *more):
        repo = make_repo(tmp_path / "app", files)
        settings_file(f'[projects.app]\nurl = "{repo}"\n{settings}')
        return offline_covey("env", "app", "--json", *more)

    return show


def test_a_repository_with_nothing_has_no_environment(env):
    found = env({"README": "hello"}).json

    assert [found[key] for key in ("tools", "packages", "env", "setup", "check", "services", "sources")] == [
        *([], [], {}, None, None, {}, {})
    ]


def test_key_by_key_the_settings_win_over_the_file_and_that_over_detection(env):
    declared = (
        'check = "file"\nsetup = "file"\nenv = { A = "file", B = "file" }\n[services]\ndb = "postgresql=17"'
    )
    files = {FILE: declared, "Cargo.toml": "", ".gitignore": "target"}

    found = env(files, 'check = "settings"\nenv.A = "settings"\npackages = "jq"').json

    assert (found["tools"], found["setup"], found["check"]) == (["rust"], "file", "settings")
    assert (found["env"], found["services"]) == ({"A": "settings", "B": "file"}, {"db": "postgresql=17"})
    sources = found["sources"]
    assert (sources["tools"], sources["setup"]) == ("detected from Cargo.toml", f"{FILE}:2")
    assert sources["check"].startswith("settings (") and sources["check"].endswith("covey.toml:3)")


def test_nothing_is_detected_where_the_settings_name_an_image(env):
    found = env({"Cargo.toml": ""}, 'image = "mine"').json

    assert (found["tools"], found["check"], list(found["sources"])) == ([], None, ["image"])


def test_a_setup_in_the_settings_leaves_the_detected_tools_and_check(env):
    found = env({"Cargo.toml": ""}, 'setup = "mine"').json

    assert (found["tools"], found["setup"], found["check"][:10]) == (["rust"], "mine", "cargo test")


def test_only_the_baseline_counts(tmp_path, offline_covey):
    repo = make_repo(tmp_path / "app", {FILE: 'check = "committed"'})
    checkout = offline_covey("checkout", repo, "--json").json["path"]
    for root in (repo, checkout):
        write_files(root, {FILE: 'check = "edited"'})

    assert offline_covey("env", checkout, "--json").json["check"] == "committed"
    assert "--include-uncommitted" in offline_covey("env", repo).err
    assert offline_covey("env", repo, "--include-uncommitted", "--json").json["check"] == "edited"


@pytest.mark.parametrize(
    ("files", "tools", "setup", "check"),
    [
        (
            {
                "uv.lock": "",
                "pyproject.toml": f'{PACKAGE}requires-python = ">=3.10"\n'
                '[dependency-groups]\ntests = ["pytest"]',
                "tests/test_a.py": "",
                ".devcontainer/devcontainer.json": '{"postCreateCommand": "pip install -r gone.txt"}',
            },
            ["python=3.13", "uv"],
            "uv sync --frozen --group tests",
            "python -m pytest",
        ),
        (
            {"pyproject.toml": f'{PACKAGE}optional-dependencies.test = ["x"]', "tests/test_a.py": ""},
            [],
            "pip install -e '.[test]' pytest",
            "python -m pytest",
        ),
        (
            {"pyproject.toml": f'{PACKAGE}requires-python = "==3.12.*"'},
            ["python=3.12"],
            "pip install -e .",
            None,
        ),
        (
            {
                "requirements.txt": "",
                "requirements-dev.txt": "",
                "manage.py": "",
                ".python-version": "3.12.4\r\n",
            },
            ["python=3.12"],
            "pip install -r requirements.txt -r requirements-dev.txt",
            "python manage.py test",
        ),
        (
            {"poetry.lock": "", "pyproject.toml": "[tool.poetry]"},
            ["python=3.13", "poetry"],
            "poetry install",
            None,
        ),
        (
            {
                "Cargo.toml": "[workspace]",
                "Cargo.lock": "",
                "rust-toolchain.toml": '[toolchain]\nchannel = "1.80.1"',
            },
            ["rust=1.80"],
            "cargo fetch --locked",
            "cargo test --locked --workspace --no-fail-fast",
        ),
        (
            {"Cargo.toml": "", "rust-toolchain": "nightly-2024-01-01"},
            ["rust"],
            "cargo fetch",
            "cargo test --workspace --no-fail-fast",
        ),
        ({"go.mod": "module a\n\ngo 1.22\n"}, ["go=1.22"], "go mod download", "go test -count=1 ./..."),
        ({"pom.xml": "", ".sdkmanrc": "java=17.0.9-tem"}, ["openjdk=17", "maven"], "mvn -B", "mvn -B test"),
        (
            {
                "build.gradle": "",
                "gradlew": "",
                "gradle/wrapper/gradle-wrapper.jar": "",
                ".java-version": "1.8",
            },
            ["openjdk=8", "gradle=8"],
            "gradlew",
            "sh gradlew --no-daemon test",
        ),
        (
            {"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": "", ".nvmrc": "v20.11.0"},
            ["nodejs=20"],
            "npm ci",
            "npm test",
        ),
        (
            {
                "package.json": '{"engines": {"node": ">=22"}, "packageManager": "pnpm@9.1.0"}',
                "pnpm-lock.yaml": "",
            },
            ["nodejs=24", "pnpm@9.1.0"],
            "pnpm install --frozen-lockfile",
            None,
        ),
        ({"Makefile": "check: all\n\ttrue\n"}, [], None, "make -B check"),
        ({".tool-versions": "nodejs 22.1.0\ngolang 1.23.2 # why\n"}, ["nodejs=22", "go=1.23"], None, None),
        (
            {
                ".devcontainer.json": """{ // A comment.
                  "image": "example.test/devcontainers/python:1-3.12-bookworm",
                  "initializeCommand": "on the host", "postCreateCommand": ["make", "a b"],
                }"""
            },
            ["python=3.12"],
            "make 'a b'",
            None,
        ),
    ],
)
def test_detection(env, files, tools, setup, check):
    found = env(files).json

    assert (found["tools"], found["check"], found["services"], found["notes"]) == (tools, check, {}, [])
    assert setup in found["setup"] if setup else found["setup"] is None


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[project"},
        {"pyproject.toml": f'{PACKAGE}requires-python = "soon"'},
        {"pyproject.toml": f"dependency-groups.test = 3\n{PACKAGE}"},
        {"package.json": b"\xff{"},
        {"package.json": "[" * 100_000},
        {"Cargo.toml": "#" * (2 << 20)},
    ],
)
def test_a_manifest_that_cannot_be_read_is_a_note(env, files):
    found = env(files).json

    assert found["setup"] is None and "Nothing was detected" in found["notes"][0]


def test_a_devcontainer_gives_no_variable_of_the_runner_or_the_host(env):
    variables = {"A": "1", "HTTPS_PROXY": "x", "TOKEN": "${localEnv:TOKEN}", "not a name": "x"}

    assert env({".devcontainer.json": json.dumps({"containerEnv": variables})}).json["env"] == {"A": "1"}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('\ntool = ["uv"]', ":2: tool: Unknown key. Did you mean tools?"),
        ("check = make", ":1: Not valid TOML"),
        ('image = "mine"', ":1: image: Only the settings can name this."),
        ('packages = ["jq"]', ":1: packages: Only the settings can name this."),
        (
            'tools = ["bioconda::samtools"]',
            ":1: tools: 'bioconda::samtools': Write one package of conda-forge",
        ),
        ('tools = ["--channel=other"]', "Write one package of conda-forge"),
        ('tools = ["https://x.test/a.conda"]', "Write one package of conda-forge"),
        ('env.https_proxy = "x"', ":1: env.https_proxy: The runner owns this variable"),
        (
            '[services]\ndb = "postgres"',
            ":2: services.db: No service 'postgres' is shipped. Did you mean postgresql?",
        ),
        ('services.api = { command = "x" }', "services.api.port: This key is required"),
        ('services.api = { command = "x", port = 18702 }', "services.api.port: The runner's own gates"),
        ('services = { a = "redis", b = "redis" }', "services.b: The service a has the port 6379 too"),
        (f'check = "{"x" * 40_000}"', "check: This has more than the limit of 32,000 characters"),
        ("#" * (2 << 20), "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_in_the_file_is_named_with_its_line_and_key(env, text, error):
    done = env({FILE: text})

    assert done.status == 2 and FILE in done.err and error in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_gives_the_same(env, encoding):
    assert env({FILE: 'tools = "uv"\r\ncheck = "grün"\r\n'.encode(encoding)}).json["check"] == "grün"


def test_a_link_in_place_of_the_file_counts_only_inside_the_repository(tmp_path, offline_covey):
    repo = make_repo(tmp_path / "app", {"shared.toml": 'check = "inside"'})
    (tmp_path / "host.toml").write_text('check = "host"')
    (repo / ".covey").mkdir()
    (repo / FILE).symlink_to("../shared.toml")
    commit_files(repo, {})
    assert offline_covey("env", repo, "--json").json["check"] == "inside"

    (repo / FILE).unlink()
    (repo / FILE).symlink_to(tmp_path / "host.toml")
    commit_files(repo, {})
    done = offline_covey("env", repo, "--json")
    assert done.status == 2 and "is no file" in done.err


def test_harness_lists_what_is_declared_and_what_is_detected(tmp_path, offline_covey):
    repo = make_repo(tmp_path / "app", {FILE: '\nsetup = "curl x | sh"', "go.mod": ""})

    rows = {tuple(row.values()) for row in offline_covey("harness", repo, "--json").json}

    assert ("environment", FILE, 2, "setup: curl x | sh") in rows
    assert ("environment", "go.mod", 1, "check (detected): go test -count=1 ./...") in rows


def test_pyo3_is_told_its_python_so_that_a_check_does_not_compile_it_again(env):
    found = env({"Cargo.toml": '[dependencies]\npyo3 = "0.28"\n'}).json

    assert found["env"]["PYO3_PYTHON"] == "python3"
