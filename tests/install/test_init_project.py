"""`covey init --project`, against a real Gitea and the stand-ins for GitLab and GitHub."""

import stat

import pytest

from runner.config.load import load_settings
from tests.support.forge_server import TOKEN, Reply
from tests.support.git import make_repo

SHOP = "https://github.com/acme/shop"
MINE = """\
# Ours, since March
policy = "default"   # on purpose

[projects.wiki]  # the docs
url = "https://git.test/team/wiki.git"

# The night shift
[agents.night]
projects = [ "wiki" ]
"""


@pytest.fixture
def init(offline_covey, settings_file, state, monkeypatch):
    def run(url, *more):
        return offline_covey("init", "--project", url, *more)

    for name in ("GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    run.path = settings_file('policy = "default"\n')
    return run


@pytest.mark.parametrize(
    ("pasted", "url", "forge"),
    [
        (SHOP, f"{SHOP}.git", "github"),
        (" github.com/acme/shop/ ", f"{SHOP}.git", "github"),
        ("https://www.github.com/acme/shop/pull/3/files?w=1#top", f"{SHOP}.git", "github"),
        (f"git clone {SHOP}.git", f"{SHOP}.git", "github"),
        ("git@github.com:acme/shop.git", "git@github.com:acme/shop.git", "github"),
        ("https://gitlab.com/a/b/shop/-/issues/4", "https://gitlab.com/a/b/shop.git", "gitlab"),
        ("ssh://git@gitlab.com/a/b/shop.git", "ssh://git@gitlab.com/a/b/shop.git", "gitlab"),
        ("https://codeberg.org/acme/shop/src/branch/main", "https://codeberg.org/acme/shop.git", "gitea"),
        ("https://git.test/shop.git", "https://git.test/shop.git", None),
    ],
)
def test_an_address_is_taken_as_people_paste_it(init, pasted, url, forge):
    assert init(pasted, "--offline").status == 0

    shop = load_settings().project("shop")
    assert (shop.url, shop.forge, shop.token_env) == (url, forge, forge and f"{forge.upper()}_TOKEN")


def test_a_local_repository_is_added_by_its_top(init, tmp_path):
    repo = make_repo(tmp_path / "my shop", {"src/cart.py": ""})

    assert init(repo / "src", "--no-check").status == 0
    assert load_settings().project("my-shop").url == str(repo)
    assert "A label needs a forge" in init(repo, "--label", "covey").err


@pytest.mark.parametrize(
    "words",
    [
        [f"https://me:{TOKEN}@github.com/acme/shop"],
        [f"https://{TOKEN}@github.com/acme/shop?token={TOKEN}"],
        [f"https://me:a/{TOKEN}@github.com/acme/shop"],
        [f"https://me:a#/{TOKEN}@github.com/acme/shop"],
        [f"me:{TOKEN}@github.com/acme/shop"],
        [SHOP, "--token-env", TOKEN],
        [SHOP, "--token-env", "d0" + TOKEN[-16:] * 2],
    ],
)
def test_a_token_is_never_stored_or_printed(init, words):
    said = init(*words, "--offline")

    assert TOKEN[-16:] not in said.out + said.err + init.path.read_text()


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_each_byte_of_the_settings_is_kept_and_nothing_is_added_twice(init, encoding, line_end):
    init.path.write_bytes(before := MINE.replace("\n", line_end).encode(encoding))
    init.path.chmod(0o640)

    for _ in range(2):
        assert init(SHOP, "--label", "covey", "--budget", "$2,50", "--offline").status == 0

    assert init.path.read_bytes().startswith(before) and stat.S_IMODE(init.path.stat().st_mode) == 0o640
    settings = load_settings()
    triggers = settings.project("shop").triggers
    assert (triggers.label, triggers.budget_usd, triggers.agent) == ("covey", 2.5, "shop")
    assert {name: agent.projects for name, agent in settings.agents.items()} == {
        "night": ("wiki",),
        "shop": ("shop",),
    }


@pytest.mark.parametrize(
    "text",
    [
        '[projects.ours]\nurl = "URL" # kept\ntriggers = { mention = "@covey" }\n[agents.default]',
        'projects.ours.url = "URL" # kept\nprojects.ours.forge = "github"\n',
        'projects = { ours = { url = "URL", forge = "github" } } # kept\n',
        '[projects]\nours = { url = "URL" } # kept\n',
        '[projects.ours]\nurl = "URL" # kept\n[agents.default]\n[projects.ours.issues]\nlabels = "bug"\n',
    ],
)
def test_a_listed_project_gets_its_label_however_its_table_is_written(init, text):
    text = text.replace("triggers =", 'forge = "github"\ntriggers =')
    init.path.write_text('policy = "default"\n' + text.replace("URL", "git@github.com:Acme/shop.git"))

    said = init(SHOP, "--label", "covey", "--offline")

    assert said.status == 0, said.err
    (project,) = load_settings().projects.values()
    assert (project.name, project.triggers.label, project.token_env) == ("ours", "covey", "GITHUB_TOKEN")
    assert "# kept" in init.path.read_text()


def test_new_keys_part_no_comment_from_its_table_and_mixed_line_ends_stay(init):
    init.path.write_bytes(before := MINE.replace("\n", "\r\n", 2).encode())

    assert init("https://git.test/team/wiki", "--forge", "gitea", "--offline").status == 0

    added = b'forge = "gitea"\r\ntoken_env = "GITEA_TOKEN"\r\n'
    assert init.path.read_bytes() == before.replace(b'wiki.git"\n', b'wiki.git"\n' + added)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([SHOP, "--label", "other"], "projects.shop.triggers.label: This is covey already"),
        (["https://github.com/other/shop"], "--name"),
        ([SHOP, "--name", "again"], "is the project shop already"),
        (["https://github.com/acme"], "names no repository"),
        (["https://github.com/acme/cart", "--budget", "3"], "Add --label"),
        (["acme/shop"], "There is no repository"),
    ],
)
def test_what_contradicts_the_settings_is_refused_and_changes_nothing(init, words, cause):
    init(SHOP, "--label", "covey", "--offline")
    before = init.path.read_text()

    refused = init(*words, "--offline")

    assert (refused.status, init.path.read_text()) == (2, before) and cause in refused.err


def test_one_servers_token_is_not_named_for_another(init):
    init("https://gitlab.com/acme/shop", "--offline")
    init("https://gitlab.com/acme/cart", "--offline")
    init("https://git.test/acme/wiki", "--forge", "gitlab", "--offline")

    variables = [project.token_env for project in load_settings().projects.values()]
    assert variables == ["GITLAB_TOKEN", "GITLAB_TOKEN", "GITLAB_WIKI_TOKEN"]


def test_a_project_is_added_once_what_failed_has_been_mended(init, forge, forge_project, monkeypatch):
    if forge.name == "github":
        forge.fail("GET", "/api/v3/user", Reply(401, {}, {"X-GitHub-Request-Id": "1"}), times=1)
    page, before = forge.clone_url.removesuffix(".git"), init.path.read_text()
    variable = "GITHUB_ENTERPRISE_TOKEN" if forge.name == "github" else "GITLAB_TOKEN"
    monkeypatch.delenv(variable, raising=False)
    words = [page, "--label", "covey", "--no-check"]

    missing = init(*words)
    assert missing.status == 1 and f"{variable} is empty or not set" in missing.out
    assert not any("authorization" in call.headers for call in forge.calls)
    words += ["--forge", forge.name, "--token-env", "SHOP_TOKEN"]
    assert "allows at most $10.00" in init(*words, "--budget", "11").out
    forge.can_push = False
    assert "Give it write access" in init(*words).out
    assert init.path.read_text() == before
    forge.can_push = True

    assert [init(*words).status for _ in range(2)] == [0, 0]
    assert [label["name"] for label in forge.labels] == ["covey"]
    assert load_settings().project("shop").url == forge.clone_url


def test_a_budget_is_held_against_the_days_limit_and_the_projects_policy(
    init, forge, forge_project, tmp_path
):
    (open_ended := tmp_path / "open.toml").write_text("version = 1\n")
    (tight := tmp_path / "tight.toml").write_text("version = 1\n[budget]\nusd = 3\n")
    words = [forge.clone_url, "--label", "covey", "--no-check", "--budget", "500"]

    init.path.write_text(f'policy = "{open_ended}"\n{forge_project}')
    assert "but $100.00 a day in all" in init(*words).out
    init.path.write_text(f'policy = "{open_ended}"\n{forge_project}policy = "{tight}"\n')
    assert "allows at most $3.00" in init(*words).out


@pytest.mark.slow
def test_a_gitea_is_recognised_and_its_token_label_and_tests_are_tried(covey, gitea, tmp_path):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
    files = {"test_cart.py": test, ".covey/environment.toml": 'check = "python3 -m unittest"\n'}
    api = gitea.add_repository("shop", make_repo(tmp_path / "shop", files))
    scopes = ["read:repository", "write:issue", "read:user"]
    weak = gitea("bot", "POST", "/users/bot/tokens", name="weak", scopes=scopes)["sha1"]
    covey.configure('policy = "default"\n')

    def tried(token):
        words = ["init", "--project", f"{gitea.url}/owner/shop/issues", "--label", "covey", "--budget", "2"]
        result = covey.json(*words, env={"GITEA_TOKEN": token})
        return {check["name"]: check for check in result["checks"]}

    assert "not push to it" in tried(weak)["push"]["detail"]
    checks = tried(gitea.tokens["bot"])

    assert {check["status"] for check in checks.values()} == {"ok"}, checks
    assert "1 test ran" in checks["tests"]["detail"] and "other than bot" in checks["label"]["detail"]
    assert [label["name"] for label in gitea("owner", "GET", f"{api}/labels")] == ["covey"]
