import subprocess
import sys
from pathlib import Path

import pytest

from runner.base.errors import UsageError
from runner.config.load import load_settings
from runner.config.locate import find_state
from runner.config.settings import BUILT_IN_SYSTEMS
from runner.policy.catalog import SYSTEMS

SHOP = '[projects.shop]\nurl = "https://git.example.com/shop.git"\n'
SECRET = "hunter2-hunter2"


def test_without_a_file_there_is_one_agent():
    settings = load_settings()
    assert (settings.config, settings.agent().name, settings.policy) == (None, "default", "default")


def test_the_environment_comes_before_the_file_unless_it_is_empty(settings_file, monkeypatch):
    settings_file(
        'image = "a"\npolicy = "foreign"\nbase_url = "http://file.test"\n[service]\nport = 1\ndrain = "1m"'
    )
    monkeypatch.setenv("COVEY_IMAGE", "b")
    monkeypatch.setenv("COVEY_POLICY", "")
    monkeypatch.setenv("COVEY_SERVICE__PORT", "2")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://env.test")
    settings = load_settings()
    assert (settings.image, settings.policy, settings.base_url) == ("b", "foreign", "http://env.test")
    assert (settings.service.port, settings.service.drain) == (2, 60)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", "http://env.test:3128"), ('proxy = "file.test:80"', "http://file.test:80"), ('proxy = ""', None)],
)
def test_the_usual_proxy_variable_holds_where_the_file_says_nothing(
    settings_file, monkeypatch, text, expected
):
    settings_file(text)
    monkeypatch.setenv("HTTPS_PROXY", "env.test:3128")
    proxy = load_settings().proxy
    assert (proxy and proxy.get_secret_value()) == expected


def test_paths_are_taken_from_the_files_folder(settings_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    settings_file(
        'policy = "team.toml"\nceiling = "trusted"\n'
        '[projects.a]\nurl = "repos/a"\nssh_key = "~/key"\n'
        '[projects.b]\nurl = "git@git.example.com:b.git"\n'
        '[agents.night]\nbrief = "night.md"\n'
        '[mcp.near]\ncommand = "bin/serve"\n[mcp.far]\ncommand = "serve"\n'
    )
    settings = load_settings()
    assert (settings.policy, settings.ceiling) == (f"{tmp_path}/team.toml", "trusted")
    assert [project.url for project in settings.projects.values()] == [
        f"{tmp_path}/repos/a",
        "git@git.example.com:b.git",
    ]
    assert settings.projects["a"].ssh_key == Path("/home/someone/key")
    assert settings.agent().brief == tmp_path / "night.md"
    assert [server.command for server in settings.mcp.values()] == [f"{tmp_path}/bin/serve", "serve"]


@pytest.mark.parametrize("load", [load_settings, find_state])
def test_a_named_file_must_exist(monkeypatch, tmp_path, load):
    monkeypatch.setenv("COVEY_CONFIG", str(tmp_path / "gone.toml"))
    with pytest.raises(UsageError, match=r"gone.toml does not exist"):
        load()


@pytest.mark.parametrize(("variable", "text"), [("", ""), ("", 'state_dir = "a"'), ("b", 'state_dir = "a"')])
def test_the_quick_way_finds_the_same_state_directory(
    settings_file, monkeypatch, tmp_path_factory, variable, text
):
    settings_file(text)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    monkeypatch.setenv("COVEY_STATE_DIR", variable)
    assert find_state() == load_settings().state


def test_the_quick_way_imports_no_pydantic():
    code = (
        "import sys, runner.config.locate as locate; locate.find_state(); sys.exit('pydantic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('polcy = "x"', ":1: polcy: Unknown key. Did you mean policy?"),
        ('_env_file = "x"', ":1: _env_file: Unknown key."),
        ('config = "x"', ":1: config: Unknown key."),
        ('state_dir = ""\nprices = " "', ":2: prices: Write a path"),
        (f'{SHOP}token-env = "A"', ":3: projects.shop.token-env: Unknown key. Did you mean token_env?"),
        (f'{SHOP}ceiling = "x"', ":3: projects.shop.ceiling: Unknown key. It belongs in the top"),
        (f'{SHOP}name = "other"', ":3: projects.shop.name: The name is the table's own"),
        (
            f'{SHOP}token_env = "A"\ntoken_file = "b"',
            ":4: projects.shop.token_file: A project has one token.",
        ),
        ('\n[projects.shop]\nforge = "gitlab"', ":2: projects.shop.url: This key is required."),
        ('[projects."../up"]\nurl = "x"', ":1: projects.../up: This name becomes a folder's."),
        ('[projects.a]\nurl = "ext::sh -c x"', ":2: projects.a.url: Write an https or ssh URL"),
        (
            f'{SHOP}[agents.a]\nprojects = [\n"shpo"]',
            ":5: agents.a.projects: There is no [projects.shpo]. Did you mean shop?",
        ),
        ('[agents.a]\nmcp = ["jira"]', ":2: agents.a.mcp: There is no [mcp.jira]."),
        (
            '[agents.a]\nheartbeats = [{ cron = "61 * * * *", task = "x" }]',
            ":2: agents.a.heartbeats.cron: Bad minute",
        ),
        (
            '[[agents.a.heartbeats]]\ncron = "* * * * *"\ntask = "x"\ntimezone = "Mars"',
            ":4: agents.a.heartbeats.timezone",
        ),
        ("[agents.a]\ndaily_usd = nan", ":2: agents.a.daily_usd:"),
        ('[mcp.GitHub]\ncommand = "x"', ":1: mcp.GitHub: A built-in system has this name."),
        ('[mcp.a]\ncommand = "x"\nurl = "http://x.test"', ":1: mcp.a: Give either"),
        (
            '[mcp.a]\ncommand = "x"\ntoken_env = "A"',
            ":3: mcp.a.token_env: This has an effect only with `url`.",
        ),
        (f'api_key = "{SECRET}"', ":1: api_key: Model credentials come from the environment only."),
        (f'ANTHROPIC_API_KEY = "{SECRET}"', "environment only"),
        (f'{SHOP}token = "{SECRET}"', ":3: projects.shop.token: Unknown key. Did you mean token_env?"),
        (f'{SHOP}token_env = "{SECRET}"', ":3: projects.shop.token_env: Write the name of a variable"),
        (
            f'[projects.a]\nurl = "https://u:{SECRET}@x.test/a"',
            ":2: projects.a.url: The URL holds a secret.",
        ),
        (f'[service]\nwebhook_url = "x.test/{SECRET}"', ":2: service.webhook_url: Write a whole URL"),
        (f"daemon_token = {SECRET}", ":1: Not valid TOML"),
    ],
)
def test_a_fault_is_named_with_its_line_and_without_secrets(settings_file, text, message):
    path = settings_file(text)
    with pytest.raises(UsageError) as raised:
        load_settings()
    assert str(raised.value).startswith(str(path))
    assert message in str(raised.value)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "name",
    ["COVEY_HISTORY_DEPTH", "COVEY_SERVICE__PORT", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "HTTPS_PROXY"],
)
def test_a_fault_in_a_variable_names_the_variable(monkeypatch, name):
    monkeypatch.setenv(name, f"{SECRET}\nmore")
    with pytest.raises(UsageError, match=f"^{name}: ") as raised:
        load_settings()
    assert SECRET not in str(raised.value)


def test_agents_are_found_by_name_with_their_projects(settings_file):
    settings_file(
        f'{SHOP}[agents.all]\n[agents.none]\nprojects = []\nheartbeats = [{{cron = "0 2 * * *", task = "x"}}]'
    )
    settings = load_settings()
    assert list(settings.projects_of(settings.agent("all"))) == ["shop"]
    assert settings.projects_of(settings.agent("none")) == {}
    assert settings.agent("none").heartbeats[0].name == "1"
    with pytest.raises(UsageError, match="several agents"):
        settings.agent()
    with pytest.raises(UsageError, match=r"Did you mean none\?"):
        settings.agent("nine")


def test_secrets_lists_all_that_the_host_holds_and_skips_what_is_missing(
    settings_file, tmp_path, monkeypatch
):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    for name, value in {
        "ANTHROPIC_API_KEY": "model-key\n",
        "A": "from-env",
        "JIRA_TOKEN": "passed-on",
    }.items():
        monkeypatch.setenv(name, value)
    settings_file(
        'proxy = "http://me:p%40ssword@proxy.test"\n'
        '[projects.a]\nurl = "a"\ntoken_env = "A"\n'
        '[projects.b]\nurl = "b"\ntoken_file = "token"\n'
        '[projects.c]\nurl = "c"\ntoken_env = "UNSET"\n'
        '[mcp.jira]\ncommand = "x"\npass_env = ["JIRA_TOKEN", "PATH"]\n'
        'env = { API_KEY = "literal", MODE = "verbose" }\n'
    )
    settings = load_settings()
    assert set(settings.secrets()) == {
        "model-key",
        "from-env",
        "from-file",
        "p@ssword",
        "p%40ssword",
        "passed-on",
        "literal",
    }
    with pytest.raises(UsageError, match="UNSET is empty or not set"):
        settings.projects["c"].token()


def test_mcp_servers_cannot_take_the_name_of_any_built_in_system():
    assert BUILT_IN_SYSTEMS == SYSTEMS


def test_an_mcp_server_keeps_the_name_gitea_until_a_project_is_on_one(
    settings_file, policy_file, offline_covey
):
    server = '[mcp.gitea]\ncommand = "x"\n'
    settings_file(server)
    asked = ("policy", "explain", "default", "gitea:create_pull_request", "--as", "outer")
    assert "no guard allows this tool" in offline_covey(*asked).out
    closed = policy_file('[[guard]]\naction = "gitea:*"\neffect = "deny"')
    assert offline_covey("policy", "explain", closed, "git:commit", "--as", "outer").out.startswith("allow")

    settings_file(f'{server}[projects.shop]\nurl = "https://git.test/a/b"\nforge = "forgejo"\n')
    with pytest.raises(UsageError, match="Call it gitea-mcp"):
        load_settings()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('triggers = { label = "agent" }', "Set the project's `forge`"),
        ('forge = "gitea"\ntriggers = { agent = "nihgt" }', "no agent nihgt"),
        ('forge = "gitea"\ntriggers = { mention = "hey you" }', "one word"),
        ('forge = "github"\napp_id = 5', "app_id and app_key"),
        ('forge = "gitlab"\napp_id = 5\napp_key = "key.pem"', 'goes with `forge = "github"`'),
    ],
)
def test_triggers_and_apps_that_cannot_work_are_refused_with_their_line(settings_file, keys, cause):
    settings_file(f'[projects.shop]\nurl = "https://git.test/a/b"\n{keys}\n')
    with pytest.raises(UsageError, match=rf"covey.toml:[34].*{cause}"):
        load_settings()
