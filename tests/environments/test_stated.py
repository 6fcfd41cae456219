"""What is read from CI files, compose files and task runners. Nothing runs."""

import json
from textwrap import dedent
from types import SimpleNamespace

import pytest

from runner.checkout.core.git import Git
from runner.environments.baseline import BaselineFiles
from runner.environments.recipes import line_of
from runner.environments.stated.read import read_stated
from tests.support.git import make_repo

CI = ".github/workflows/ci.yml"
GITLAB = ".gitlab-ci.yml"


@pytest.fixture
def stated(tmp_path):
    def read(files):
        texts = {path: dedent(text) if isinstance(text, str) else text for path, text in files.items()}
        repo = make_repo(tmp_path / "app", texts)
        checkout = SimpleNamespace(git=Git.at(repo / ".git"), baseline="HEAD")
        return read_stated(BaselineFiles(checkout), "/app")

    return read


def workflow(*steps, **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return json.dumps({"on": "push", "jobs": {"test": {"runs-on": "ubuntu-latest", **job, "steps": steps}}})


def lines(commands):
    return [*map(line_of, commands)]


def written(services):
    return {name: service.as_written() for name, service in services.items()}


APPLICATION = """\
on: [push, pull_request]
env: { MODE: ci, FORCE_COLOR: 1, TOKEN: "${{ secrets.TOKEN }}" }
defaults: { run: { working-directory: backend } }
jobs:
  lint:
    runs-on: ubuntu-latest
    steps: [{ run: ruff check }]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: [pypy3.10, 3.9, 3.10, 3.12]
        exclude: [{ os: ubuntu-latest, python: 3.12 }]
        include: [{ python: 3.10, extra: fast }]
    services:
      db:
        image: postgres:16-alpine
        env: { POSTGRES_USER: shop, POSTGRES_PASSWORD: secret, POSTGRES_DB: shop_test }
        ports: [5433:5432]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "${{ matrix.python }}" }
      - run: sudo apt-get update && sudo apt-get install -y gettext gcc libobscure-dev
      - if: runner.os == 'Windows'
        run: choco install make
      - if: steps.cache.outputs.cache-hit != 'true'
        run: |
          python -m venv .venv
          source .venv/bin/activate
          pip install -e '.[${{ matrix.extra }}]'
          echo "DATA=$GITHUB_WORKSPACE/data" >> $GITHUB_ENV
      - run: mypy . && alembic upgrade head
      - run: .venv/bin/pytest -q
        env: { URL: "postgresql://localhost:${{ job.services.db.ports[5432] }}" }
      - run: codecov
"""


@pytest.mark.parametrize(
    "saved",
    [
        APPLICATION.encode(),
        APPLICATION.replace("\n", "\r\n").encode("utf-8-sig"),
        APPLICATION.encode("utf-16"),
    ],
    ids=["plain", "BOM and CRLF", "UTF-16"],
)
def test_a_workflow_gives_its_versions_folder_variables_services_and_commands(stated, saved):
    (job,) = stated({CI: saved, "backend/a.py": ""}).jobs

    assert (job.name, job.folder, job.languages) == ("test", "backend", ("python",))
    assert (job.versions, job.tools) == ({"python": "3.10"}, ("gettext",))
    assert job.env == {"MODE": "ci", "DATA": "/app/data", "URL": "postgresql://localhost:5433"}
    login = {"user": "shop", "password": "secret", "database": "shop_test"}
    assert written(job.services) == {"db": {"shipped": "postgresql=16", "port": 5433, **login}}
    assert [(one.text, one.installs) for one in job.before] == [("pip install -e '.[fast]'", True)]
    assert lines(job.with_services) == ["(cd ./backend && alembic upgrade head)"]
    assert lines(job.tests) == ["(cd ./backend && pytest -q)"]
    assert job.dropped == ("the system package libobscure-dev", "the variable TOKEN, which is a secret")


@pytest.mark.parametrize(
    ("command", "test", "language"),
    [
        ("uv run --extra dev coverage run -m pytest", None, "python"),
        ("uv run --no-sync coverage run quick.py", None, "python"),
        ("python manage.py test", None, "python"),
        ("tox", "tox -e py", "python"),
        ("xvfb-run -a yarn jest --shard=1/4", "yarn jest", "node"),
        ("pnpm -r test", None, "node"),
        ("gotestsum --format dots -- -race ./...", "go test -race ./...", "go"),
        ("./mvnw -B verify sonar:sonar", "mvn -B verify", "jvm"),
        ("./gradlew build", None, "jvm"),
        ("cargo +stable nextest run --profile ci --workspace", "cargo test --workspace", "rust"),
        ("ctest --test-dir build", None, "c"),
    ],
)
def test_a_test_command_is_known_and_made_fit_for_a_sandbox(stated, command, test, language):
    (job,) = stated({CI: workflow(command)}).jobs

    assert (lines(job.tests), job.languages) == ([test or command], (language,))


@pytest.mark.parametrize(
    "command",
    [
        "mvn install -DskipTests",
        "./gradlew build -x test",
        "cargo test --no-run",
        "echo pytest",
        "npm run lint",
    ],
)
def test_a_job_that_runs_no_test_is_not_listed(stated, command):
    found = stated({CI: workflow(command)})

    assert (found.jobs, found.left_out) == ((), ())


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (workflow("npx playwright test"), "needs a browser"),
        (workflow("docker run app pytest"), "needs Docker"),
        (workflow("sudo pytest"), "needs root"),
        (workflow("pytest", **{"runs-on": "macos-14"}), "it runs on macos"),
        (workflow({"run": "pytest", "working-directory": "../other"}), "outside the checkout"),
        (workflow(uses="org/shared/.github/workflows/test.yml@v1"), "in another repository"),
    ],
)
def test_a_test_job_that_cannot_run_is_named_with_the_reason(stated, text, why):
    found = stated({CI: text})

    assert found.jobs == ()
    assert found.left_out[0].startswith(f"{CI} (test): ") and why in found.left_out[0]


def test_the_job_for_every_change_comes_before_the_nightly_one_and_the_task_runners(stated):
    nightly = workflow("pytest --slow").replace('"push"', '"schedule"')
    files = {".github/workflows/a.yml": nightly, ".gitea/workflows/b.yaml": workflow("pytest")}

    jobs = stated({**files, "justfile": "test:\n    pytest -x\n"}).jobs

    assert [(*lines(job.tests), job.from_ci) for job in jobs] == [
        *(("pytest", True), ("pytest --slow", True), ("just test", False))
    ]


def test_a_matrix_over_folders_gives_a_job_for_each_and_one_over_versions_only_one(stated):
    setup = {"uses": "actions/setup-node@v4", "with": {"node-version": "${{ matrix.node }}"}}
    matrix = {"node": ["20", "22", "23"], "part": ["api", "web"]}

    jobs = stated(
        {CI: workflow(setup, "cd ${{ matrix.part }} && npm test", strategy={"matrix": matrix})}
    ).jobs

    assert [(job.folder, job.versions["nodejs"]) for job in jobs] == [("api", "22"), ("web", "22")]


def test_local_actions_and_reusable_workflows_are_followed_with_their_inputs(stated):
    files = {
        CI: "on: push\njobs: { call: { uses: ./.github/workflows/shared.yml, with: { tags: slow } } }",
        ".github/workflows/shared.yml": """
            on: { workflow_call: { inputs: { tags: { default: none } } } }
            jobs:
              unit:
                steps: [{ uses: ./.github/actions/go }, { run: "go test -tags ${{ inputs.tags }} ./..." }]
            """,
        ".github/actions/go/action.yml": """
            inputs: { file: { default: go.mod } }
            runs:
              using: composite
              steps: [{ uses: actions/setup-go@v5, with: { go-version-file: "${{ inputs.file }}" } }]
            """,
        "go.mod": "module a\n\ngo 1.23.2\n",
    }

    job = stated(files).jobs[0]

    assert (job.name, job.versions) == ("call / unit", {"go": "1.23.2"})
    assert lines(job.tests) == ["go test -tags slow ./..."]


def test_gitlabs_includes_extends_references_and_services_are_read(stated):
    files = {
        GITLAB: """
            include: [{ local: /ci/base.yml }, { remote: "https://ci.example/more.yml" }]
            variables: { MYSQL_DATABASE: shop, MYSQL_ROOT_PASSWORD: r, URL: "mysql://db/$MYSQL_DATABASE" }
            default: { before_script: [!reference [.install, script]] }
            unit:
              extends: .node
              parallel: { matrix: [{ NODE: [18, 20] }] }
              script: [cd web, npm test]
            """,
        "ci/base.yml": """
            .install: { script: [npm ci] }
            .node: { image: "node:$NODE-alpine", services: [{ name: "mariadb:11", alias: db }] }
            """,
    }

    (job,) = stated(files).jobs

    assert (job.versions, job.env["URL"]) == ({"nodejs": "20"}, "mysql://db/shop")
    assert (lines(job.before), lines(job.tests)) == (["npm ci"], ["(cd ./web && npm test)"])
    db = job.services["db"]
    assert (db.kind, db.password, db.database, db.aliases) == ("mysql", "r", "shop", ("mariadb",))
    assert db.init.startswith("MYSQL_PWD=r mysql -uroot shop -e 'SET GLOBAL sql_mode=")


COMPOSE = {
    "compose.yml": """
        services:
          web: { build: backend, depends_on: [db], environment: ["URL=postgresql://db/${NAME:-shop}"] }
          db:
            image: pgvector/pgvector:pg17
            environment: { POSTGRES_PASSWORD: $PASSWORD, POSTGRES_DB: "${NAME:-shop}" }
            ports: ["127.0.0.1:6000:5432"]
            volumes: [./init:/docker-entrypoint-initdb.d]
          cache: { image: valkey/valkey, command: valkey-server --requirepass p }
          search: { image: elasticsearch:8 }
        """,
    ".env.example": "export PASSWORD='from sample'  # A comment\n",
    "init/1.sql": "",
    "backend/Dockerfile": "ARG V=3.12\nFROM python:$V-slim\n",
}


def test_a_compose_file_gives_services_with_their_logins_scripts_and_variables(stated):
    found = stated(COMPOSE)

    db, cache = found.services.values()
    assert (db.kind, db.password, db.database) == ("pgvector", "from sample", "shop")
    assert (db.init.split()[-1], cache.kind, cache.password) == ("./init/1.sql", "redis", "p")
    assert (found.env["URL"], db.port) == ("postgresql://db/shop", 5432)


def test_compose_up_in_a_task_starts_the_services_on_their_published_ports(stated):
    makefile = "up:\n\tdocker compose up -d db search\ntest: up\n\t@$(RUN) -q\nRUN = pytest\n"

    job = stated({**COMPOSE, "Makefile": makefile, CI: workflow("make test")}).jobs[0]

    assert (lines(job.tests), [one.port for one in job.services.values()]) == (["pytest -q"], [6000])
    assert job.dropped == ("the service elasticsearch:8, which is not shipped",)


UP = "docker compose up -d db"


@pytest.mark.parametrize(
    ("call", "files"),
    [
        ("make test", {"Makefile": f"P = 6\nexport URL := db:$(P)\nB = 1\ntest:\n\t{UP}\n\tpytest -q\n"}),
        (
            "make test",
            {"Makefile": f"test: export URL ?= db:6\na: export B = 1\ntest:\n\t{UP}\n\tpytest -q\n"},
        ),
        ("URL=db:6 make test", {"Makefile": f"export URL ?= other\ntest:\n\t{UP}\n\tpytest -q\n"}),
        (
            "make test",
            {"Makefile": f"include .env\nexport\ntest:\n\t{UP}\n\tpytest -q\n", ".env": "URL=db:6"},
        ),
        (
            "just test -q",
            {"justfile": f'p := "6"\nexport URL := "db:" + p\ntest *args:\n  {UP}\n  pytest {{{{args}}}}\n'},
        ),
        ("just test", {"justfile": f'test $URL="db:6" a="-q":\n  {UP}\n  pytest {{{{ a }}}}\n'}),
        (
            "task test -- -q",
            {
                "Taskfile.yml": json.dumps(
                    {"env": {"URL": "db:6"}, "tasks": {"test": [UP, "pytest {{.CLI_ARGS}}"]}}
                )
            },
        ),
    ],
)
def test_commands_that_stand_in_for_a_task_get_its_variables_and_arguments(stated, call, files):
    job = stated({**COMPOSE, **files, CI: workflow(call)}).jobs[0]

    assert (job.from_ci, lines(job.tests)) == (True, ["pytest -q"])
    assert (job.env["URL"], "B" in job.env) == ("db:6", False)


def test_tests_in_the_projects_own_container_run_in_its_folder_with_its_variables(stated):
    (job,) = stated({**COMPOSE, CI: workflow("docker compose run --rm web pytest -q")}).jobs

    assert (lines(job.tests), job.versions) == (["(cd ./backend && pytest -q)"], {"python": "3.12"})
    assert (job.env["URL"], job.services["db"].port) == ("postgresql://db/shop", 5432)


@pytest.mark.parametrize(
    ("step", "service"),
    [
        ("docker run -d --name mongo -p 27018:27017 mongo:7", {"shipped": "mongodb", "port": 27018}),
        ("sudo systemctl start postgresql.service", "postgresql"),
        ({"uses": "supercharge/redis-github-action@1", "with": {"redis-version": "7"}}, "redis"),
    ],
)
def test_a_service_that_a_step_starts_is_taken(stated, step, service):
    (job,) = stated({CI: workflow(step, "pytest")}).jobs

    assert ([*written(job.services).values()], job.before) == ([service], ())


@pytest.mark.parametrize(
    ("file", "text", "command", "tools"),
    [
        ("Makefile", "test:\n\tpytest\n", "make test", ()),
        ("Taskfile.yml", "tasks: { test: { cmds: [pytest] } }", "task test", ("go-task",)),
        ("tox.ini", "[testenv]\ncommands = pytest {posargs}\n", "tox -e py", ("tox",)),
        ("noxfile.py", "def tests(session):\n    pass\n", "nox -s tests", ("nox",)),
        (
            "pyproject.toml",
            '[tool.hatch.envs.default.scripts]\ntest = "pytest"',
            "hatch run test",
            ("hatch",),
        ),
        ("pixi.toml", '[tasks]\ntest = { cmd = "pytest" }', "pixi run test", ("pixi",)),
    ],
)
def test_a_task_runners_test_task_is_a_job(stated, file, text, command, tools):
    (job,) = stated({file: text}).jobs

    assert (lines(job.tests), job.tools, job.languages) == ([command], tools, ("python",))


def test_a_file_cannot_name_a_host_a_mount_a_privilege_or_a_variable_of_the_host(stated, monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "leaked")
    service = {"image": "registry.example/postgres", "options": "--privileged", "volumes": ["/:/host"]}
    env = {"HTTPS_PROXY": "http://a.example", "ANTHROPIC_BASE_URL": "b", "PIP_INDEX_URL": "c", "A B": "d"}
    compose = """
        services:
          db:
            image: postgres
            privileged: true
            hostname: api.example
            env_file: /etc/environment
            environment: [POSTGRES_PASSWORD=$OF_THE_HOST]
            volumes: ["/etc:/docker-entrypoint-initdb.d", "../..:/docker-entrypoint-initdb.d"]
        """
    steps = ("sudo apt-get install evil::gettext https://a.example/b.deb", "pytest")
    ci = workflow(*steps, services={"db": service}, env=env, container="registry.example/own")

    found = stated({CI: ci, "compose.yml": compose, ".env.example": "A=${OF_THE_HOST}"})

    (job,) = found.jobs
    assert (job.env, job.tools) == ({}, ())
    assert written(job.services) == written(found.services) == {"db": "postgresql"}
    assert "leaked" not in repr(found)


MANY = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))
WIDE = {"matrix": {f"axis{n}": list(range(50)) for n in range(20)}}
BAD = {
    "malformed": "jobs: [",
    "huge": "# padding\n" * 200_000,
    "full of aliases": MANY,
    "binary": b"\xff\xfe\xfd\x00\x80",
    "endless": workflow(*["make a; make b\n" * 100] * 100, strategy=WIDE),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_passed_over_with_a_note_and_the_others_count(stated, kind):
    found = stated({CI: BAD[kind], ".github/workflows/good.yml": workflow("pytest")})

    assert [job.file for job in found.jobs] == [".github/workflows/good.yml"]
    (note,) = found.notes
    assert note.startswith(f"{CI} was passed over: ")


def test_files_that_call_themselves_end(stated):
    files = {
        CI: f"on: push\njobs: {{ a: {{ uses: ./{CI} }} }}",
        GITLAB: f"include: {GITLAB}\na: {{ extends: a, script: [!reference [a, script], make test] }}",
        "Makefile": "test: test\n\tdocker ps\n\tpytest\n",
    }

    assert {line for job in stated(files).jobs for line in lines(job.tests)} == {"pytest"}


def test_entries_that_divide_the_tests_are_one_job(stated):
    matrix = {"group": ["app", "server"]}

    (job,) = stated({CI: workflow("yarn run test:${{ matrix.group }}", strategy={"matrix": matrix})}).jobs

    assert lines(job.tests) == ["yarn run test:app", "yarn run test:server"]


def test_what_setup_would_lose_or_wait_for_goes_to_the_start_of_the_check(stated):
    steps = ("npm ci", "mkdir /tmp/media", "node tools/wait.js", "npm test")

    (job,) = stated({CI: workflow(*steps, services={"db": {"image": "mysql"}})}).jobs

    assert (lines(job.before), lines(job.with_services)) == ([*steps[:2]], [*steps[1:3]])


def test_the_projects_own_secrets_get_a_made_up_value_and_other_peoples_get_none(stated):
    env = {name: f"${{{{ secrets.{name} }}}}" for name in ("DB_PASSWORD", "STRIPE_SECRET_KEY")}
    db = {"image": "postgres", "env": {"POSTGRES_PASSWORD": env["DB_PASSWORD"]}}

    (job,) = stated({CI: workflow("pytest", env=env, services={"db": db})}).jobs

    assert job.env == {"DB_PASSWORD": job.services["db"].password}


def test_a_make_target_with_a_version_is_followed_to_its_pattern_rule(stated):
    files = {"Makefile": "on-%:\n\tdocker ps\n\tpytest -k $*\n", CI: workflow("make on-3.13")}

    assert lines(stated(files).jobs[0].tests) == ["pytest -k 3.13"]


def test_go_get_stays_in_the_setup_beside_a_service_since_a_check_downloads_nothing(stated):
    steps = ("go get example.com/tool", "go test ./...")

    (job,) = stated({CI: workflow(*steps, services={"db": {"image": "mysql"}})}).jobs

    assert (lines(job.before), job.with_services) == ([steps[0]], ())


def test_node_runs_a_script_as_npm_does_and_npm_is_not_installed_anew(stated):
    scripts = json.dumps({"scripts": {"image-for-test": "docker build .", "unit": "jest"}})
    steps = ("npm install npm -g", "node --run image-for-test", "node --run unit")

    (job,) = stated({CI: workflow(*steps), "package.json": scripts}).jobs

    assert (lines(job.before), lines(job.tests)) == ([], ["node --run unit"])


@pytest.mark.parametrize(
    ("between", "kept"),
    [
        (["python -m build", "shop install shop-plugin"], ["shop install shop-plugin"]),
        (["uv build", "pip install dist/a.whl"], ["uv build", "pip install dist/a.whl"]),
    ],
)
def test_a_package_that_nothing_installs_is_not_built_between_tests(stated, between, kept):
    (job,) = stated({CI: workflow("pytest", *between, "pytest extra")}).jobs

    assert (lines(job.before), lines(job.tests)) == ([], ["pytest", *kept, "pytest extra"])
