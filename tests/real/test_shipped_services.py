"""Each shipped service from conda-forge, with the login that a project states, and a real client."""

import pytest

from tests.support.environment_fixtures import FILE, sh
from tests.support.git import make_repo

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

LOGIN = """user = "shop", password = "it's \\\\ $ecret", database = "shop-test" """
PASSWORD = """export P='it'"'"'s \\ $ecret'; """
MONGO = (
    "import os, pymongo; "
    "client = pymongo.MongoClient('db', username='shop', password=os.environ['P'], authSource='shop-test'); "
    "print(client['shop-test'].t.insert_one({'_id': 7}).inserted_id)"
)
CASES = {
    "postgresql": (
        f'{LOGIN}, init = "psql -qf seed.sql"',
        "psql -h db -U shop -d shop-test -Atc 'select a from t'",
    ),
    "pgvector": (LOGIN, "psql -qAtc 'create extension vector' -c \"select '[7]'::vector <-> '[0]'\""),
    "postgis": (LOGIN, "psql -Atc 'select st_x(st_point(7, 1))'"),
    "mysql=8.0": (
        f'{LOGIN}, root_password = "r", timeout = "3m", init = "mysql -uroot -pr shop-test <seed.sql"',
        "MYSQL_PWD=wrong mysql -h db -u shop -e 'select 1' || "
        "MYSQL_PWD=$P mysql -h db -u shop shop-test -Ne 'table t'",
    ),
    "mysql": ('timeout = "3m"', "mysql -h db -u root -Ne 'select 7'"),
    "mongodb": (LOGIN, f'pip install -q pymongo >&2; python3 -c "{MONGO}"'),
    "redis": (
        'password = "p", aliases = "cache"',
        "redis-cli -h cache incr n >&2; redis-cli -h db -a p incrby n 7",
    ),
}


@pytest.mark.parametrize("shipped", CASES)
def test_a_shipped_service_answers_by_its_name_with_the_stated_login(covey, tmp_path, shipped):
    keys, script = CASES[shipped]
    assert covey("init").returncode == 0
    seed = "create table t (a int); insert into t values (7);"
    repo = make_repo(
        tmp_path / "app", {FILE: f'services.db = {{ shipped = "{shipped}", {keys} }}', "seed.sql": seed}
    )

    assert sh(covey, repo, PASSWORD + script) == "7\n"


def test_a_shell_where_a_run_has_worked_starts_a_shipped_service_without_its_init(covey, tmp_path):
    assert covey("init").returncode == 0
    service = 'services.db = { shipped = "postgresql", user = "shop", init = "touch ~/ran" }'
    checkout = covey.json("checkout", make_repo(tmp_path / "app", {FILE: service}))["path"]
    assert covey("exec", "--repo", checkout, "--", "sh", "-c", "rm ~/ran").returncode == 0

    shell = covey("shell", checkout, input="echo $(psql -Atc 'select user') $(ls ~/ran || echo no).; exit\n")

    assert "shop no." in shell.stdout and "the init of the service db" in shell.stderr
