import re
import tomllib
from pathlib import Path

import jsonschema
import pytest

from runner.base.errors import UsageError
from runner.base.state import shipped
from runner.policy.load import load_policy, shipped_names
from runner.policy.schema import policy_schema
from runner.policy.tables import Policy

DOCUMENTED = re.findall(
    r"```toml\n(version = 1.*?)```", (Path(__file__).parents[2] / "docs/policies.md").read_text(), re.DOTALL
)


def test_the_shipped_policies_are_what_their_names_say():
    default, foreign, trusted = map(load_policy, shipped_names())
    assert (default.sub.home, default.budget.usd, default.sub.turns(None), default.sub.turns(500)) == (
        "private",
        10,
        60,
        200,
    )
    assert (trusted.sub.home, trusted.sub.harness) == ("shared", "full")
    assert (foreign.sub.harness, foreign.guard[-1].action) == ("instructions", "dev:agent")
    assert not any(policy.sub.egress or policy.outer.egress for policy in (default, foreign, trusted))


@pytest.mark.parametrize(
    "entry",
    [
        '"X.Test"',
        '"x.test."',
        '" x.test "',
        '"https://x.test/"',
        '"HTTP://X.TEST"',
        '{ host = "x.test", ports = [80, 443], why = "a note" }',
        '"x.test:443", "https://x.test:80/"',
        '"x.test", "x.test"',
    ],
)
def test_spellings_of_a_host_have_one_digest(policy_file, entry):
    clean = load_policy(policy_file('sub.egress = ["x.test"]\nsub.limits.memory = "4g"', "clean"))
    other = load_policy(
        policy_file(f'\n[sub]\nlimits = {{ memory = "4 GiB", cpus = 2 }}\negress = [{entry}]')
    )
    assert other.digest == clean.digest


def test_any_change_of_meaning_changes_the_digest(policy_file):
    texts = [
        "",
        "budget.usd = 1",
        'sub.egress = ["x.test"]',
        'outer.egress = ["x.test"]',
        'sub.egress = [{ host = "x.test", private = true }, "x.test"]',
        'sub.env.A = "1"',
        'guard = [{ action = "git:*", effect = "deny" }]',
        'guard = [{ action = "git:*", effect = "deny", when.ref = "a" }]',
    ]
    assert len({load_policy(policy_file(text)).digest for text in texts}) == len(texts)


def test_extends_adds_rules_and_replaces_values(policy_file):
    base = policy_file(
        'extends = "default"\nouter.limits.timeout = "1h"\n'
        '[sub]\negress = ["a.test"]\nenv = { A = 1, B = true }',
        "base",
    )
    child = policy_file(
        'extends = "base.toml"\nguard = []\nouter.limits.pids = 9\n[sub]\negress = [\n"b.test"]\nenv.A = "2"'
    )
    policy = load_policy(child)
    assert [(rule.host, rule.origin) for rule in policy.sub.egress] == [
        ("a.test", f"{base}:5"),
        ("b.test", f"{child}:7"),
    ]
    assert policy.guard == load_policy("default").guard
    assert (policy.sub.env, policy.outer.limits.timeout, policy.budget.usd) == (
        {"A": "2", "B": "true"},
        3600,
        10,
    )
    assert (policy.origins["sub.env.A"], policy.origins["sub.env.B"]) == (f"{child}:8", f"{base}:6")
    assert Policy.model_validate_json(policy.model_dump_json()) == policy == load_policy(policy.name)


def test_one_limit_leaves_the_outer_runs_other_defaults(policy_file):
    assert load_policy(policy_file("outer.limits.pids = 9")).outer.limits.timeout == 8 * 3600


def test_a_file_in_the_working_directory_does_not_pass_for_a_shipped_policy(tmp_path, monkeypatch):
    (tmp_path / "foreign").write_text("version = 1")
    monkeypatch.chdir(tmp_path)
    assert (load_policy("foreign").sub.harness, load_policy("./foreign").sub.harness) == (
        "instructions",
        "full",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sub]\negres = []", ":3: sub.egres: Unknown key. Did you mean egress?"),
        ('extend = "default"', ":2: extend: Unknown key. Did you mean extends?"),
        ('[budget]\nextends = "default"', ":3: budget.extends: Unknown key. It belongs in the top"),
        ('[outer]\nharness = "none"', ":3: outer.harness: Unknown key. It belongs in [sub]."),
        ('[[guard]]\nacton = "a:b"\neffect = "deny"', ":3: guard.acton: Unknown key. Did you mean action?"),
        ('[guard]\naction = "a:b"', ":2: guard: Write a list"),
        ('name = "default"', ":2: name: Unknown key."),
        ('chosen_by = "x"', ":2: chosen_by: Unknown key."),
        ('sub.egress = [{ host = "a.test", origin = "x:1" }]', ":2: sub.egress.origin: Unknown key."),
        ('guard = [{ action = "a:b", effect = "deny", imposed = true }]', ":2: guard.imposed: Unknown key."),
        ("sub.max_turns = 201", ":2: sub.max_turns: This must be less than or equal to 200."),
        ("sub.max_turns = true", "Write a number"),
        ("budget.usd = inf", ":2: budget.usd:"),
        ("budget.usd = -1", ":2: budget.usd:"),
        ('budget.usd = "$10"', "Write a plain number"),
        ("sub.limits.memory = 4", 'Give a unit, as in "4g"'),
        ('sub.harness = "off"', "'full', 'instructions' or 'none'"),
        ("sub.env.PYTHON = 3.10", "Write this as text"),
        ('sub.egress = [\n"a.test",\n"https://a.test/docs"]', ":4: sub.egress: A rule covers a whole host"),
        ('sub.egress = ["10.0.0.0/8"]', "range of addresses"),
        ('sub.egress = ["*"]', "a wildcard is a whole first part"),
        ('sub.egress = ["a*.test"]', "a wildcard is a whole first part"),
        ('sub.egress = [".a.test"]', 'write "*.a.test"'),
        ('sub.egress = ["a.test, b.test"]', "one host an entry"),
        ('sub.egress = ["https://me:pw@a.test"]', "no user name or password"),
        ('sub.egress = [{ host = "a.test:1", ports = [2] }]', "`ports` differs"),
        ('sub.egress = [{ host = "a.test", ports = [] }]', "sub.egress.ports:"),
        ('sub.egress = [{ host = "a.test", to = "127.0.0.1:0" }]', "sub.egress.to:"),
        ('guard = [{ action = "commit", effect = "deny" }]', "can match no action"),
        ('guard = [{ action = "a:b", effect = "deny", when.paths = "*.{yml,yaml}" }]', "knows only * and ?"),
        ('guard = [{ action = "a:b", effect = "deny", when.paths = [] }]', "matches nothing"),
        ('extends = "foriegn"', ":2: extends: There is no policy file"),
        ('extends = "policy.toml"', ":2: extends: policy.toml leads back to this file."),
        *(
            (f'[sub.env]\nA = "1"\n{name} = "x"', f":4: sub.env.{name}: The runner owns this variable")
            for name in ("HOME", "Https_Proxy", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR", "COVEY_WS_URL")
        ),
    ],
)
def test_a_fault_is_named_with_its_line(policy_file, text, message):
    path = policy_file(text)
    with pytest.raises(UsageError) as raised:
        load_policy(path)
    assert str(raised.value).startswith(f"{path}:")
    assert message in str(raised.value)


@pytest.mark.parametrize("text", ["", "version = 2", 'version = "1"', "[sub]"])
def test_the_version_is_required(tmp_path, text):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(UsageError, match=r"p.toml:1: version: .*`version = 1`"):
        load_policy(tmp_path / "p.toml")


def test_a_mistyped_name_suggests_the_shipped_one():
    with pytest.raises(UsageError, match=r"Did you mean foreign\?"):
        load_policy("foriegn")


def test_the_schema_and_the_loader_accept_the_shipped_and_documented_policies(tmp_path):
    schema = policy_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    assert DOCUMENTED
    for text in [*DOCUMENTED, *(path.read_text() for path in shipped("policies").glob("*.toml"))]:
        jsonschema.validate(tomllib.loads(text), schema)
        (tmp_path / "p.toml").write_text(text)
        load_policy(tmp_path / "p.toml")


@pytest.mark.parametrize(
    "text", ['name = "x"', "sub.egres = []", "sub.max_turns = 201", "sub.limits.pids = 0"]
)
def test_the_schema_refuses_what_the_loader_does(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(f"version = 1\n{text}"), policy_schema())
