"""The main job on published source packages, as a new user would run it: `covey init`, and no more.

One line is broken. The host's check fails, an outer run and a sub-run mend the line, the check names the
fixed tests, and exactly that file is pushed. Only the model is scripted.
"""

from dataclasses import dataclass

import pytest
import trustme

from runner.config.load import load_settings
from runner.config.locate import config_path
from runner.demo.script import action, bash, call, say
from tests.support.environment_fixtures import FILE, sh
from tests.support.git import git, make_repo, write_files
from tests.support.origin import http_origin
from tests.support.published import from_crates, from_debian, from_pypi, unpack
from tests.support.shop_fixtures import outcomes

APP = "/home/agent/repos/app-main"


@dataclass
class Package:
    fetch: object
    name: str
    version: str
    file: str
    sound: str
    broken: str
    declared: str = ""


PSYCOPG2 = """
setup = "python3 -m venv ~/venv && ~/venv/bin/pip install --use-pep517 -e ."
check = "~/venv/bin/python -m unittest tests.test_extras_dictcursor tests.test_cursor"
env = { PSYCOPG2_TESTDB = "postgres", PYTHONDONTWRITEBYTECODE = "1" }
services = { db = "postgresql" }
"""
RQ = """
tools = ["python=3.13", "uv"]
setup = "uv venv && uv pip install -e . pytest psutil 'redis==5.*'"
check = ".venv/bin/pytest -q tests/test_queue.py"
services = { queue = "redis" }
"""
SMALL = Package(
    from_pypi, "itsdangerous", "2.2.0", "src/itsdangerous/encoding.py", '.rstrip(b"=")', '.rstrip(b"-")'
)
LARGER = [
    Package(
        from_pypi, "cachetools", "5.5.2", "src/cachetools/__init__.py", "key, last=False", "key, last=True"
    ),
    Package(
        from_crates,
        "semver",
        "1.0.23",
        "src/eval.rs",
        "Op::Tilde => matches_tilde",
        "Op::Tilde => matches_caret",
    ),
    Package(from_crates, "hexyl", "0.15.0", "src/lib.rs", "Null => '⋄'", "Null => '*'"),
    Package(
        from_debian,
        "jansson",
        "2.14-2",
        "src/value.c",
        "json_to_array(json)->entries;",
        "json_to_array(json)->size;",
    ),
    Package(
        from_pypi, "psycopg2", "2.9.10", "lib/extras.py", "(g(self._index[n]) for n", "(g(0) for n", PSYCOPG2
    ),
    Package(from_pypi, "rq", "2.3.3", "rq/queue.py", "return self.count == 0", "return self.count != 0", RQ),
]


@pytest.mark.parametrize(
    "package",
    [
        pytest.param(SMALL, marks=pytest.mark.more),
        *(pytest.param(one, marks=[pytest.mark.long, pytest.mark.timeout(1200)]) for one in LARGER),
    ],
    ids=lambda package: package.name,
)
def test_a_broken_line_is_found_by_the_check_mended_and_pushed(covey, model, tmp_path, package):
    covey.seconds = 600
    assert covey("init").returncode == 0
    (tmp_path / "download").mkdir()
    archive = package.fetch(tmp_path / "download", package.name, package.version)
    source = unpack(archive, tmp_path / "source")
    sound = (source / package.file).read_text()
    assert (sound.count(package.sound), sound.count(package.broken)) == (1, 0)
    declared = {FILE: package.declared} if package.declared else {}
    make_repo(source, {package.file: sound.replace(package.sound, package.broken), **declared})
    git(tmp_path, "clone", "--bare", source, remote := tmp_path / "app.git")
    write_files("/", {config_path(): f'{config_path().read_text()}\n[projects.app]\nurl = "{remote}"\n'})
    check = covey.json("env", "app")["check"]
    model.on(
        "MEND",
        call("Read", file_path=f"{APP}/{package.file}"),
        call("Edit", file_path=f"{APP}/{package.file}", old_string=package.broken, new_string=package.sound),
        bash(f"({check}) 2>&1 | tail -20; echo status ${{PIPESTATUS[0]}}"),
        say("Mended."),
    )
    model.on(
        "OUTER",
        action("git:checkout", project="app"),
        action("dev:check", cwd=APP),
        action("dev:agent", cwd=APP, task="MEND"),
        action("git:commit", checkout_path=APP, branch="mended", message="Mend it"),
        say("Pushed."),
    )

    done = covey.json("run", "OUTER")

    assert (done["status"], done["notices"]) == ("done", [])
    before, work, pushed = (outcome["data"] for outcome in outcomes(model, "OUTER")[1:])
    assert (before["verdict"], before["error"]) == ("failed", None), before
    assert model.seen("MEND")[-1].last_result.endswith("status 0"), model.seen("MEND")[-1].last_result
    for after in (work["check"], pushed["check"]):
        assert after["verdict"] == "passed", after
        assert after["tests"]["fixed"] == before["tests"]["still_failing"] != []
        assert after["tree"] == git(remote, "rev-parse", "mended^{tree}")
    assert git(remote, "diff", "--name-only", "main", "mended") == package.file
    assert git(remote, "show", f"mended:{package.file}") == sound.strip()


@pytest.mark.more
def test_postgresql_and_redis_are_ready_and_new_for_each_run(covey, tmp_path):
    assert covey("init").returncode == 0
    repo = make_repo(tmp_path / "app", {FILE: 'services = { db = "postgresql", cache = "redis" }'})
    checkout = covey.json("checkout", repo)["path"]
    script = "psql -Atc 'create table t (a int)'; redis-cli incr n; "
    script += (
        "python3 -c 'import ctypes.util as u, ctypes; ctypes.CDLL(u.find_library(\"pq\")).PQlibVersion()'"
    )

    assert [sh(covey, checkout, script) for _ in range(2)] == ["CREATE TABLE\n1\n"] * 2


@pytest.mark.long
def test_maven_fetches_a_parent_from_an_allowed_https_host(covey, tmp_path):
    assert covey("init").returncode == 0
    settings, authority = load_settings(), trustme.CA()
    trusted = settings.ca_file.read_bytes() if settings.ca_file else b""
    (covey.home / "ca.pem").write_bytes(trusted + authority.cert_pem.bytes())
    pom = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    name = "<groupId>t</groupId><artifactId>p</artifactId><version>1</version>"
    write_files(tmp_path, {"m2/t/p/1/p-1.pom": pom.format(f"{name}<packaging>pom</packaging>")})
    where = (
        "<repositories><repository><id>central</id><url>https://m2.test/</url></repository></repositories>"
    )
    child = pom.format(f"<parent>{name}</parent><artifactId>c</artifactId>{where}")
    repo = make_repo(tmp_path / "app", {"pom.xml": child, FILE: 'setup = "true"\ncheck = "mvn -B validate"'})
    with http_origin(tmp_path / "m2", authority.issue_cert("m2.test")) as server:
        rule = f'{{ host = "m2.test", to = "127.0.0.1:{server.port}" }}'
        policy = covey.policy(f'extends = "{settings.policy}"\nsub.egress = [{rule}]')

        result = covey.json(
            "check", repo, "--policy", policy, env={"COVEY_CA_FILE": str(covey.home / "ca.pem")}
        )

    assert result["passed"] and "Downloaded from central: https://m2.test/" in result["output"], result
