"""Each way to state a Python project's dependencies and tests, against the real index and conda-forge."""

import pytest

from tests.environments.test_parts import workflow

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

TESTS = {
    ".gitignore": ".venv\n__pycache__\n*.egg-info\n",
    "shop/__init__.py": "import idna\n",
    "tests/test_shop.py": "import shop\ndef test_has_its_dependency(): assert shop.idna\n",
}
PROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["idna"]\n'
GROUPS = '[dependency-groups]\ndev = ["pytest"]\n'
PIPFILE = {"Pipfile": '[packages]\nidna = "*"\n[dev-packages]\npytest = "*"\n'}
POETRY = (
    '[tool.poetry]\nname = "shop"\nversion = "1"\ndescription = ""\nauthors = []\n'
    '[tool.poetry.dependencies]\npython = "^3.11"\nidna = "*"\n'
    '[tool.poetry.group.dev.dependencies]\npytest = "*"\n'
)
PIXI = (
    '[workspace]\nchannels = ["conda-forge"]\n[dependencies]\npython = "3.12.*"\nidna = "*"\npytest = "*"\n'
)
HATCH = '[tool.hatch.envs.default]\ndependencies = ["pytest"]\nscripts = {test = "pytest"}\n'
NOX = "import nox\n@nox.session\ndef tests(s):\n    s.install('.', 'pytest')\n    s.run('pytest')\n"
LOCK = (
    "python3 -m venv ../l && ../l/bin/pip -q install pipenv && WORKON_HOME=$PWD/../envs ../l/bin/pipenv lock"
)


def ci(*commands):
    return workflow(*(f"run: {command}" for command in commands))


CASES = {
    "pipenv": (PIPFILE, None),
    "pipenv-in-ci": (
        PIPFILE | ci("pip install pipenv", "pipenv install -d", "pipenv run python -m pytest"),
        None,
    ),
    "pipenv-locked": (PIPFILE, LOCK),
    "poetry": ({"pyproject.toml": POETRY} | ci("poetry install", "poetry run pytest"), None),
    "pdm": ({"pyproject.toml": PROJECT + GROUPS} | ci("pdm install", "pdm run pytest"), None),
    "uv": (
        {"pyproject.toml": PROJECT + GROUPS}
        | ci("uv sync", "uv pip install six", "uv run python -c 'import six' && uv run pytest"),
        None,
    ),
    "pixi": ({"pixi.toml": PIXI}, None),
    "conda": ({"environment.yml": "dependencies: [python=3.12, pytest, {pip: [idna]}]"}, None),
    "hatch": ({"pyproject.toml": PROJECT + HATCH} | ci("pip install hatch", "hatch run test"), None),
    "tox": (
        {"pyproject.toml": PROJECT, "tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest"} | ci("tox"),
        None,
    ),
    "nox": ({"pyproject.toml": PROJECT, "noxfile.py": NOX} | ci("pip install nox", "nox -s tests"), None),
}


@pytest.mark.parametrize(("files", "locker"), CASES.values(), ids=CASES)
def test_the_project_is_installed_and_its_test_runs(checked, files, locker):
    assert checked(TESTS | files, locker)["tests"]["ran"] == 1
