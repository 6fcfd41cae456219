"""Whatever a change has to pass in CI is either in the check or named. Nothing runs."""

import json

import pytest

from tests.environments.test_failures import detected
from tests.environments.test_parts import PIP, WORKFLOW, job, workflow

NPM = {
    "package.json": json.dumps({"scripts": {"test": "jest", "ci": "jest --ci", "more": "jest integration"}})
}


@pytest.fixture
def first(tmp_path):
    return lambda files: detected(tmp_path, files)[1].suites[0].recipes[0]


def jobs(*commands):
    return {WORKFLOW: "on: push\njobs:\n" + "".join(job(f"test{at}", one) for at, one in enumerate(commands))}


@pytest.mark.parametrize(
    ("files", "main", "other"),
    [
        (PIP, "pytest tests", "pytest integration"),
        (PIP, "pytest", "pytest --doctest-modules"),
        (PIP, "python -m unittest", "python -m unittest integration.check_mul"),
        (NPM, "npm test", "npm run more"),
    ],
)
@pytest.mark.parametrize("in_a_matrix", [False, True])
def test_a_job_or_an_entry_with_further_tests_joins_the_check(first, files, main, other, in_a_matrix):
    matrix = workflow(
        "run: ${{ matrix.call }}", job=f"    strategy: {{matrix: {{call: [{main}, {other}]}}}}\n"
    )

    recipe = first(files | (matrix if in_a_matrix else jobs(main, other)))

    assert (recipe.checks, recipe.not_run) == ((main, other), ())


@pytest.mark.parametrize(
    ("files", "main", "other", "is_named"),
    [
        (PIP, "pytest", "pytest -W error", True),
        (PIP, "python -m pytest", "python -O -m pytest", True),
        (PIP, "pytest", "coverage run -m pytest -vv -n auto --cov-report xml --junitxml=a.xml", False),
        (NPM, "npm test", "npm run ci", False),
        ({"go.mod": "module a", "a_test.go": ""}, "go test ./...", "go test -race ./...", True),
        ({"go.mod": "module a", "a_test.go": ""}, "go test ./...", "go test -v -count=1 ./...", False),
        ({"Cargo.toml": ""}, "cargo test", "cargo test --all-features", True),
        ({"Cargo.toml": ""}, "cargo test", "cargo +beta test --all --locked", False),
    ],
)
def test_a_job_that_runs_the_tests_in_another_way_is_named(first, files, main, other, is_named):
    recipe = first(files | jobs(main, other))

    assert recipe.not_run == (f"the job {WORKFLOW} (test1) with `{other}`",) * is_named


@pytest.mark.parametrize("call", ["docker run --rm app pytest", "docker compose run --rm app pytest"])
def test_tests_that_need_docker_are_named(first, call):
    assert first(PIP | jobs("pytest", call)).not_run == (
        f"tests of {WORKFLOW} (test1), as `{call}` needs Docker",
    )


def test_a_job_for_another_system_is_not_named(first):
    (text,) = jobs("pytest", "pytest -m slow").values()

    assert first(PIP | {WORKFLOW: "windows".join(text.rsplit("ubuntu", 1))}).not_run == ()


def test_a_variable_that_is_exported_between_two_runs_is_only_the_seconds(first):
    recipe = first(PIP | workflow("run: pytest", "run: echo MODE=fast >> $GITHUB_ENV", "run: pytest"))

    assert (recipe.checks, "MODE" in recipe.env) == (("pytest", "(export MODE=fast && pytest)"), False)


def test_an_exported_variable_keeps_the_assignment_that_it_rests_on(first):
    steps = ('run: "KEY=$(cat key)\\necho KEY=$KEY >> $GITHUB_ENV"', "run: pytest")

    assert 'KEY=$(cat key)\nexport KEY="$KEY"\npytest' in first(PIP | workflow(*steps)).checks[0]


@pytest.mark.parametrize(
    ("step", "held"),
    [
        (
            'run: "out=$(python a.py)\\nif [ $out != 6 ]; then exit 1; fi"',
            "out=$(python a.py)\nif [ $out != 6 ]",
        ),
        ('run: test "$(./cli --sum)" = 6', 'test "$(./cli --sum)" = 6'),
        ("{shell: python, run: import a; print(a); assert a.b}", "assert a.b"),
    ],
)
def test_a_step_that_judges_an_output_is_in_the_check(first, step, held):
    assert held in first(PIP | workflow("run: pytest", step)).checks[-1]


@pytest.mark.parametrize(
    "step", ["{run: python bench.py, continue-on-error: true}", 'run: test -z "$(git status --porcelain)"']
)
def test_a_step_that_tests_nothing_of_the_code_is_not(first, step):
    assert first(PIP | workflow("run: pytest", step)).checks == ("pytest",)


def test_a_child_pipeline_of_the_repository_is_read(first):
    top = "unit: {script: pytest tests}\nchild: {trigger: {include: ci/more.yml}}\n"
    more = "more: {script: pytest integration}\nagain: {trigger: {include: ci/more.yml}}\n"

    assert "pytest integration" in first(PIP | {".gitlab-ci.yml": top, "ci/more.yml": more}).checks[1]


def test_joined_jobs_each_keep_to_their_own_variables(first):
    main = job("test", "pytest tests", "    env: {A: 1, SAME: 1}\n")
    other = job("more", "pytest integration", "    env: {B: 2, SAME: 1}\n")

    recipe = first(PIP | {WORKFLOW: f"on: push\njobs:\n{main}{other}"})

    assert recipe.checks == ("pytest tests", "(unset A && export B=2 && pytest integration)")
    assert (recipe.env["A"], "B" in recipe.env, recipe.not_run) == ("1", False, ())


def test_a_joined_job_adds_its_folders_to_the_path(first):
    other = job("more", "echo /opt/a >> $GITHUB_PATH") + "      - run: pytest integration\n"

    recipe = first(PIP | {WORKFLOW: f"on: push\njobs:\n{job('test', 'pytest')}{other}"})

    assert (recipe.checks, recipe.env["PATH"]) == (("pytest", "pytest integration"), "$PATH:/opt/a")


@pytest.mark.parametrize(
    ("name", "step", "is_named"),
    [
        ("other", "python scripts/verify.py", True),
        ("other", "bash scripts/verify.sh", True),
        ("other", "python -c 'import a; assert a.b'", True),
        ("other", "for f in examples/*.py; do python $f; done", True),
        ("other", "notify --all", False),
        ("publish", "python scripts/verify.py", False),
    ],
)
def test_a_job_that_only_runs_the_projects_own_code_is_named(first, name, step, is_named):
    files = PIP | {"scripts/verify.py": "", "scripts/verify.sh": "./a"}

    recipe = first(files | {WORKFLOW: f"on: push\njobs:\n{job('test', 'pytest')}{job(name, step)}"})

    assert recipe.not_run == (f"the step `{step}` of {WORKFLOW} (other)",) * is_named


def test_a_share_that_only_measures_the_same_tests_again_does_not_join(first):
    assert first(PIP | jobs("pytest -m fast", "pytest -m fast --cov=a")).checks == ("pytest -m fast",)


def test_assignments_that_rest_on_each_other_are_repeated_once_each(first):
    script = json.dumps("A=$(cat a$A)\n" * 60 + "B=$(cat b)\npytest $A")

    (check,) = first(PIP | workflow(f"run: {script}")).checks

    assert (check.count("A=$("), "B=" in check) == (60, False)
