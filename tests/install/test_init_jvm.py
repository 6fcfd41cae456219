"""The real Maven reads only settings that the test wrote, and is kept offline."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from runner.base.errors import UsageError
from runner.install.init import draft, policy_text, settings_text
from runner.install.jvm_tools import ask_maven
from runner.policy.tables import EgressRule
from runner.wall.client_setup import ClientSetup
from runner.wall.maven_mirrors import MAVEN_RC, MIRRORS, add_maven
from runner.wall.spec import FILES_DIR

PASSWORD = "hunter2-hunter2"


@pytest.fixture
def ask(tmp_path, monkeypatch):
    if not shutil.which("mvn"):
        pytest.skip("needs Maven")
    monkeypatch.setenv("MAVEN_OPTS", f"-Duser.home={tmp_path} -XX:TieredStopAtLevel=1")
    (tmp_path / ".m2").mkdir()

    def ask(settings):
        (tmp_path / ".m2/settings.xml").write_text(
            f'<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">{settings}</settings>'
        )
        return draft([("maven", ask_maven("mvn"))], None)

    return ask


@pytest.mark.more
def test_maven_without_settings_names_central_and_no_mirror(ask):
    found = ask("")

    assert [(rule.ports, rule.why) for rule in found.egress.values()] == [((443,), "maven index")]
    assert found.env == {}


@pytest.mark.slow
def test_mavens_mirrors_replace_central_and_their_logins_are_not_copied(ask, monkeypatch):
    monkeypatch.setenv("MIRROR_HOST", "all.test")
    found = ask(f"""
        <mirrors>
          <mirror><id>all</id><mirrorOf>*, !own</mirrorOf><url>https://${{env.MIRROR_HOST}}/m2</url></mirror>
          <mirror><id>one</id><mirrorOf>own</mirrorOf><url>https://one.test/</url></mirror>
        </mirrors>
        <servers>
          <server><id>all</id><username>me</username><password>${{env.MIRROR_TOKEN}}</password></server>
          <server><id>one</id><configuration><httpHeaders>
            <property><name>Private-Token</name><value>{PASSWORD}</value></property>
          </httpHeaders></configuration></server>
          <server><id>deploy</id><username>me</username><password>{PASSWORD}</password></server>
        </servers>""")

    assert [host for host, _ in found.egress] == ["all.test", "one.test"]
    assert found.env == {MIRRORS: "*,!own=https://all.test/m2 own=https://one.test/"}
    assert {host: (one.token_env, one.user, one.header) for host, one in found.credentials.items()} == {
        "all.test": ("MIRROR_TOKEN", "me", None),
        "one.test": ("ONE_TEST_TOKEN", None, "private-token"),
    }
    assert PASSWORD not in policy_text(found) + settings_text(found) + "".join(found.notes)


@pytest.mark.more
def test_an_active_profile_that_replaces_central_is_a_mirror(ask):
    def profile(name, *repositories):
        listed = "".join(
            f"<repository><id>{one}</id><url>https://{one}.{name}.test/</url></repository>"
            for one in repositories
        )
        return f"<profile><id>{name}</id><repositories>{listed}</repositories></profile>"

    found = ask(
        f"<profiles>{profile('off', 'central')}{profile('on', 'central', 'extra')}</profiles>"
        "<activeProfiles><activeProfile>on</activeProfile></activeProfiles>"
    )

    assert [host for host, _ in found.egress if host.endswith(".test")] == [
        "central.on.test",
        "extra.on.test",
    ]
    assert found.env == {MIRRORS: "central=https://central.on.test/"}
    assert any("repository extra must name it" in note for note in found.notes)


def for_maven(stated, rules=()):
    add_maven(setup := ClientSetup({MIRRORS: stated}), rules)
    return setup.files


@pytest.mark.parametrize(
    ("stated", "mirror", "for_gradle"),
    [
        (
            "*=https://a.test/ central=https://b.test/?a&b",
            "central=https://b.test/?a&b",
            ["https://b.test/?a&b"],
        ),
        (
            "*,!central=https://a.test/ external:*=https://b.test/",
            "central=https://b.test/",
            ["https://b.test/"],
        ),
        ("other,*,!central=https://a.test/", "other=https://a.test/", []),
    ],
)
def test_a_mirror_replaces_central_and_no_repository_that_it_does_not_name(stated, mirror, for_gradle):
    files = for_maven(stated)

    mirrors = ElementTree.fromstring(files[f"{FILES_DIR}/maven-settings.xml"]).iter("mirror")
    assert [f"{one.findtext('mirrorOf')}={one.findtext('url')}" for one in mirrors] == [mirror]
    assert [
        text.decode().split("'")[1] for name, text in files.items() if name.endswith(".gradle")
    ] == for_gradle


@pytest.mark.parametrize(
    ("central", "words", "said"),
    [
        ("https://own.test/m2", ["test"], f"-gs {FILES_DIR}/maven-settings-own-central.xml test"),
        ("https://public.test/m2", ["test"], f"-gs {FILES_DIR}/maven-settings.xml test"),
        ("https://public.test/m2", ["-gs", "own.xml"], "-gs own.xml"),
    ],
)
def test_a_projects_own_central_and_own_global_settings_stay(tmp_path, central, words, said):
    (tmp_path / "pom.xml").write_text(
        f"<repository>\r\n <id>central</id>\n <url>{central}</url></repository>"
    )
    script = for_maven("*=https://a.test/", [EgressRule(host="own.test")])[MAVEN_RC].decode()

    done = subprocess.run(
        ["sh", "-c", f'{script}echo "$@"', "mvn", *words], cwd=tmp_path, capture_output=True
    )

    assert (done.stdout.decode().strip(), done.stderr) == (said, b"")


@pytest.mark.parametrize("stated", ["https://a.test/", "*=file:///m2", "*=https://a.test/'"])
def test_a_malformed_mirror_is_refused(stated):
    with pytest.raises(UsageError, match="PATTERN=URL"):
        for_maven(stated)
